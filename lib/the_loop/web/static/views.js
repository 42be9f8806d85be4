// The page, as a function of the state.

import { h } from "./dom.js";
import { itemPanel, scopePanel } from "./panels.js";
import { ago, badge, count, nameOf, plural, shortRef, usd, words } from "./words.js";

const GROUPS = { person: "Waiting for a person", agent: "With the agent", nobody: "At rest" };
const MOST_PROBLEMS = 5, FEW_REQUESTS = 1000;

export function page(state, actions) {
  if (state.locked) return signIn(state, actions);
  const panel = state.chosen ? itemPanel(state.chosen, actions) : state.editing && scopePanel(state.editing, actions);
  const oninput = (event) => actions.search(event.target.value);
  return h("div", { key: "page", class: panel ? "page split" : "page" },
    h("main", {},
      h("header", {},
        title,
        h("input", { id: "search", type: "search", maxlength: 200, placeholder: "Filter items", "aria-label": "Filter items", oninput })),
      state.notice && h("p", { class: "problem", role: "alert" }, words(state.notice)),
      h("div", { class: "summary" },
        h("ul", { class: "card instances", "aria-label": "Instances" }, state.instances.map((each) => instance(each, actions))),
        spend(state.instances)),
      h("div", {}, problems(state.instances)),
      groups(state, actions)),
    panel);
}

const title = h("h1", {}, h("img", { src: "static/icon.svg", alt: "" }), "the-loop");

function signIn(state, actions) {
  const onsubmit = (event) => (event.preventDefault(), actions.signIn(event.target.token.value));
  return h("form", { class: "card sign-in", onsubmit },
    title,
    h("p", {}, words("Open the link that `the-loop serve` printed, or paste the token from `local/web-token` under the state root.")),
    h("div", { class: "line" },
      h("input", { name: "token", type: "password", autocomplete: "off", "aria-label": "Token", required: true, autofocus: true }),
      h("button", {}, "Open")),
    state.notice && h("p", { class: "problem", role: "alert" }, "That token was not accepted."));
}

function instance(it, actions) {
  const status = it.board?.status, id = `scope ${it.base}`;
  const health = it.boardError ? "down" : !status ? "loading" : status.healthy ? "healthy" : "unhealthy";
  const facts = status && [
    status.mode,
    status.lastCycleAt ? `polled ${ago(status.lastCycleAt)}` : "never polled",
    (status.rateLimit?.remaining ?? FEW_REQUESTS) < FEW_REQUESTS && `${count(status.rateLimit.remaining)} requests left`,
  ];
  return h("li", {},
    h("div", {},
      h("strong", {}, nameOf(it)), " ", h("span", { class: `badge ${health}` }, health),
      h("div", { class: "quiet" }, facts?.filter(Boolean).join(" · ") ?? it.url)),
    status && h("button", { id, "aria-label": `Scope of ${nameOf(it)}`, onclick: () => actions.edit(it, id) }, "Scope"));
}

function problems(instances) {
  return instances.map((it) => {
    const all = it.boardError ? [it.boardError] : (it.board?.status.problems ?? []);
    const shown = all.slice(0, MOST_PROBLEMS);
    if (all.length > shown.length) shown.push(`\`the-loop status\` lists ${count(all.length - shown.length)} more.`);
    const whose = instances.length > 1 && h("strong", {}, `${nameOf(it)}: `);
    return shown.map((text) => h("p", { class: "problem" }, whose, words(text)));
  });
}

function spend(instances) {
  const byDay = new Map();
  for (const { day, usd, tokens, turns } of instances.flatMap((it) => it.spend?.days ?? [])) {
    const sum = byDay.get(day) ?? { day, usd: 0, tokens: 0, turns: 0 };
    byDay.set(day, { day, usd: sum.usd + usd, tokens: sum.tokens + tokens, turns: sum.turns + turns });
  }
  const days = [...byDay.keys()].sort().slice(-30).map((day) => byDay.get(day));
  const total = (name) => days.reduce((sum, day) => sum + day[name], 0);
  // Some agents report tokens and no price.
  const [unit, say] = total("usd") || !total("tokens") ? ["usd", usd] : ["tokens", (n) => plural(n, "token")];
  const peak = Math.max(0, ...days.map((day) => day[unit]));
  const date = ({ day }) => new Date(`${day}T12:00`).toLocaleDateString([], { month: "short", day: "numeric" });
  const label = (day) => `${date(day)}: ${say(day[unit])}, ${plural(day.turns, "turn")}`;
  return h("figure", { class: "card spend" },
    h("figcaption", {},
      h("strong", {}, say(total(unit))), h("span", { class: "quiet" }, ` in 30 days · ${plural(total("turns"), "turn")}`)),
    h("div", { class: "bars", role: "img", "aria-label": `Spend by day. ${days.filter((day) => day.turns).map(label).join("; ")}` },
      days.map((day) => h("div", { title: label(day), "--share": peak && day[unit] / peak }))),
    days.length > 0 && h("div", { class: "line quiet axis" },
      h("span", {}, date(days[0])), h("span", {}, peak ? `highest day ${say(peak)}` : ""), h("span", {}, "today")));
}

function groups(state, actions) {
  const up = state.instances.filter((it) => it.board);
  const sections = Object.entries(GROUPS).map(([who, heading]) => {
    const rows = up.flatMap((it) => it.board.status.items.filter((row) => row.next === who).map((row) => [it, row]));
    rows.sort(([, a], [, b]) => Date.parse(b.lastActivity ?? 0) - Date.parse(a.lastActivity ?? 0));
    const total = up.reduce((sum, it) => sum + (it.board.matching[who] ?? 0), 0);
    return total > 0 && h("section", { key: who, class: who, "aria-label": heading },
      h("h2", {}, heading, " ", h("span", { class: "quiet" }, count(total))),
      h("ul", { class: "card rows" }, rows.map(([it, row]) => item(it, row, state, actions))),
      total > rows.length && h("button", { class: "more", onclick: actions.more }, `Show more (${count(total - rows.length)} left)`));
  });
  if (sections.some(Boolean) || !up.length) return sections;
  return h("div", { class: "card empty" },
    h("h2", {}, state.text ? "No item matches" : "No items yet"),
    !state.text && h("p", { class: "quiet" }, "Give an issue the loop’s label, and it shows here after the next cycle."));
}

function item(instance, row, state, actions) {
  const id = `item ${instance.base}${row.ref}`;
  const chosen = state.chosen?.instance === instance && state.chosen.row.ref === row.ref;
  const facts = [
    shortRef(row.ref),
    state.instances.length > 1 && nameOf(instance),
    !row.state.includes(row.phase) && row.phase,
    row.notice,
    row.pending && `${count(row.pending)} pending`,
  ];
  return h("li", { key: id },
    h("button", { id, class: "row", "aria-current": chosen && "true", onclick: () => actions.choose(instance, row, id) },
      h("bdi", { class: "title" }, row.title || shortRef(row.ref)),
      badge(row),
      h("span", { class: "quiet facts" }, facts.filter(Boolean).join(" · ")),
      h("span", { class: "quiet end" }, [row.usage.usd && usd(row.usage.usd), ago(row.lastActivity)].filter(Boolean).join(" · "))));
}
