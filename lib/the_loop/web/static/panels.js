// The side panel: one item, or one instance's scope.

import { h, link } from "./dom.js";
import { ago, badge, count, nameOf, plural, shortRef, usd, words } from "./words.js";

const MODES = {
  open: "Takes any item that is started.",
  addressed: "Takes new items only when a comment names it.",
  locked: "Takes no new items, but for those declared.",
};

const panel = (key, heading, error, actions, ...body) =>
  h("aside", { key, id: "panel", class: "card", tabindex: -1, "aria-labelledby": "panel-title" },
    h("div", { class: "line" },
      h("h2", { id: "panel-title" }, heading),
      h("button", { class: "close", "aria-label": "Close", onclick: actions.close }, "×")),
    error && h("p", { class: "problem", role: "alert" }, words(error)),
    body);

const part = (heading, body) => h("section", { key: heading }, h("h3", {}, heading), body);
const when = (at) => h("time", { class: "quiet", datetime: at, title: new Date(at).toLocaleString() }, ago(at));

export function itemPanel(it, actions) {
  const { detail } = it, row = detail?.status.item ?? it.row;
  const tokens = (row.usage.inputTokens ?? 0) + (row.usage.outputTokens ?? 0);
  const control = (command) => h("button", { key: command === "stop" ? "stop" : "toggle", class: command, onclick: () => actions.control(it, command) }, command);
  return panel(row.ref, h("bdi", {}, row.title || shortRef(row.ref)), it.refusal || it.detailError, actions,
    h("p", { class: "quiet" },
      link(row.url, shortRef(row.ref)), row.pullRequest && h("span", {}, " · ", link(row.pullRequest, "pull request")),
      ` · ${usd(row.usage.usd)} · ${plural(row.turns, "turn")}`, tokens > 0 && ` · ${plural(tokens, "token")}`),
    h("p", {}, badge(row)),
    h("p", {}, words(row.advice)),
    h("div", { class: "controls" }, commands(detail?.record).map(control)),
    detail?.steps.length > 0 && part("Workflow", h("ol", { class: "steps" }, detail.steps.map(step))),
    // The box is a reversed column, so it follows new output unless the reader has scrolled up.
    detail?.output && part(row.turnRunning ? "Live output" : "Last turn’s output",
      h("div", { class: "output", tabindex: 0, role: "region", "aria-label": "Output" }, h("pre", {}, detail.output))),
    detail?.status.comments.length > 0 && part("Comments", h("ol", { class: "timeline" }, detail.status.comments.toReversed().map(comment))),
    detail?.timeline.length > 0 && part("Timeline", h("ol", { class: "timeline" }, detail.timeline.toReversed().map(moment))));
}

function commands(record) {
  const last = record?.control?.command;
  if (!last || record.ended || last === "stop" || last === "cleanup") return [];
  return [last === "pause" ? "resume" : "pause", "stop"];
}

const step = ({ node, human, state }) =>
  h("li", { class: human ? `${state} human` : state, "aria-current": state === "current" && "step", title: human ? `${state}; a person decides` : state }, node);

const moment = ({ at, level, text }) => h("li", { class: level }, when(at), words(text));

const comment = ({ id, at, author, url, excerpt, fate, why }) =>
  h("li", { key: id }, when(at),
    h("div", {}, link(url, author ?? "a check"), " ", h("span", { class: "badge", title: why }, fate), h("div", {}, h("bdi", {}, excerpt))));

export function scopePanel(it, actions) {
  const { scope } = it, change = (what) => actions.scope(it, what);
  async function onsubmit(event) {
    event.preventDefault();
    if (await change({ add: [event.target.ref.value.trim()] })) event.target.reset();
  }
  const mode = ([name, meaning]) =>
    h("button", { "aria-pressed": String(scope.mode === name), onclick: () => change({ mode: name }) },
      h("strong", {}, name), h("div", { class: "quiet" }, meaning));
  const declared = (ref) =>
    h("li", { key: ref, class: "line" }, ref, h("button", { "aria-label": `Remove ${ref}`, onclick: () => change({ remove: [ref] }) }, "Remove"));
  return panel("scope", `Scope of ${nameOf(it.instance)}`, it.refusal || scope?.warning, actions, scope && [
    h("p", { class: "quiet" }, `Items that it manages: ${count(scope.managed.length)}. Changes are written to its config file.`),
    part("Mode", h("div", { class: "modes" }, Object.entries(MODES).map(mode))),
    part("Declared items", [
      h("ul", { class: "declared" }, scope.workItems.map(declared)),
      h("form", { class: "line", onsubmit },
        h("input", { name: "ref", required: true, placeholder: "github:octo/repo#15", "aria-label": "Item to declare" }),
        h("button", {}, "Add"))]),
  ]);
}
