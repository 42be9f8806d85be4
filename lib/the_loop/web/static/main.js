// The page's state, its URLs, and what its controls do.

import { Poll, access, call, shareToken } from "./api.js";
import { render } from "./dom.js";
import { listingsOf, ownerOf } from "./owners.js";
import { page, signIn } from "./views.js";

const PAGE = 25;
const BUSY_MILLISECONDS = 600; // so that a second press does not hit the control that replaces the first
const state = { instances: [], listings: new Map(), text: sessionStorage.filter ?? "", limit: PAGE, panel: null, day: null };
const focus = (id) => document.getElementById(id)?.focus();
const refreshBoards = () => state.instances.forEach((each) => each.board.refresh());

function show() {
  render(document.getElementById("app"), access.refused ? signIn(actions) : page(state, actions));
  document.title = [state.panel?.poll.value?.status?.item.title, "the-loop"].filter(Boolean).join(" · ");
}

function watch(url, number, all) {
  const it = { number, url, base: number ? `instances/${number - 1}/` : "", index: [] };
  const load = () => call(`${it.base}overview`, { text: state.text, limit: state.limit, index: all.length > 1 });
  it.board = new Poll(3, load, (board) => {
    if (board) Object.assign(it, { name: board.status.instance, index: board.index });
    state.listings = listingsOf(state.instances);
    show();
  });
  it.spend = new Poll(30, () => call(`${it.base}spend`), show);
  return it;
}

// `serve` may be restarted with other instances.
function setInstances(answer) {
  const urls = answer && [location.origin, ...answer.urls];
  if (urls && String(urls) !== String(state.instances.map((it) => it.url))) {
    for (const { board, spend } of state.instances) board.stop(), spend.stop();
    Object.assign(state, { instances: urls.map(watch), listings: new Map() });
    state.panel?.poll.refresh();
  }
  show();
}

// An address is `#item=github:octo/repo/15` or `#scope=0`. `&on=1` shows an item as that instance has it.
function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has("token")) {
    sessionStorage.token = address.get("token");
    address.delete("token");
    history.replaceState(null, "", urlOf(address));
    state.server?.refresh();
  }
  const closed = state.panel, ref = address.get("item")?.replace(/\/(\d+)$/, "#$1");
  closed?.poll.stop();
  state.panel = ref ? itemPanel(ref, address.get("on")) : address.has("scope") ? scopePanel(address.get("scope")) : null;
  show();
  focus(state.panel ? "panel" : closed?.opener);
}

const urlOf = (address) =>
  String(address) ? `#${String(address).replaceAll("%3A", ":").replaceAll("%2F", "/")}` : location.pathname;

function go(address) {
  const url = new URL(urlOf(new URLSearchParams(address)), location.href);
  if (url.href === location.href) return focus("panel");
  history.pushState(null, "", url);
  readAddress();
}

function itemPanel(ref, on) {
  const it = { ref, opener: `item ${ref}` };
  async function load() {
    const instance = state.instances[on] ?? ownerOf(state, it.ref);
    if (!instance) return undefined;
    const detail = await call(`${instance.base}work-item`, { ref: it.ref });
    it.ref = detail.status.item.ref; // in full; and a pull request stands for its item
    return { ...detail, instance };
  }
  return Object.assign(it, { poll: new Poll(1, load, show) });
}

function scopePanel(number) {
  async function load() {
    const instance = state.instances[number];
    if (!instance && state.instances.length) throw new Error("There is no such instance.");
    return instance && { ...(await call(`${instance.base}instance`)), instance };
  }
  return { opener: `scope ${number}`, poll: new Poll(3, load, show) };
}

// One change at a time, to the instance that the panel shows. True if it was accepted.
async function change(panel, path, body, method) {
  if (panel.busy) return false;
  const { instance } = panel.poll.value, cooldown = new Promise((done) => setTimeout(done, BUSY_MILLISECONDS));
  Object.assign(panel, { busy: true, refusal: "" });
  show();
  panel.refusal = await call(instance.base + path, body, method).then(() => "", (error) => error.message);
  instance.board.refresh();
  await cooldown;
  await panel.poll.refresh();
  panel.busy = false;
  show();
  if (document.activeElement === document.body) focus("panel");
  return !panel.refusal;
}

let typing;

const actions = {
  signIn(token) {
    sessionStorage.token = token.trim();
    state.server.refresh();
  },
  search(text) {
    Object.assign(state, { text, limit: PAGE });
    sessionStorage.filter = text;
    clearTimeout(typing);
    typing = setTimeout(refreshBoards, 200);
  },
  more() {
    state.limit = Math.min(state.limit * 4, 10_000);
    refreshBoards();
  },
  pickDay(day) {
    state.day = day;
    show();
  },
  open: (ref, instance) => go({ item: ref.replace("#", "/"), ...(instance && { on: instance.number }) }),
  edit: (instance) => go({ scope: instance.number }),
  close: () => go({}),
  control(panel, command, more) {
    if (command === "stop" && !panel.busy && !confirm(`Stop ${panel.ref}? A running turn ends, and the checkout is kept.`)) return;
    change(panel, "control", { ref: panel.ref, command, ...more }, "POST");
  },
  scope: (panel, body) => change(panel, "scope", body, "PATCH"),
};

addEventListener("popstate", readAddress);
addEventListener("visibilitychange", () => document.hidden || (refreshBoards(), state.panel?.poll.refresh()));
// The second click of a double click may land on a button that the first has put there.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault(), event.stopPropagation();
}, true);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") actions.close();
  if (event.key === "Enter" && event.repeat) event.preventDefault();
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    focus("search");
  }
});
readAddress();
state.server = new Poll(3, () => call("instances"), setInstances);
shareToken(actions.signIn);
