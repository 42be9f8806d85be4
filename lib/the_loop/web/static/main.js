// What the page knows, how it asks for more, and what its controls do.

import { render } from "./dom.js";
import { page } from "./views.js";

const PAGE = 25;
const state = { instances: [], text: "", limit: PAGE, chosen: null, editing: null, notice: "" };
const show = () => render(document.getElementById("app"), page(state, actions));

async function call(path, question = {}, method = "GET") {
  const reads = method === "GET";
  const response = await fetch(`api/v1/${path}${reads ? `?${new URLSearchParams(question)}` : ""}`, {
    method,
    headers: { Authorization: `Bearer ${encodeURI(sessionStorage.token ?? "")}` },
    body: reads ? undefined : JSON.stringify(question),
    signal: AbortSignal.timeout(60_000),
  }).catch(() => Promise.reject(new Error("`the-loop serve` does not answer.")));
  state.locked = response.status === 401;
  const answer = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  if (!response.ok || answer.error) throw new Error(answer.error);
  return answer;
}

// Keeps holder[name] fresh, and returns a function that refreshes it at once. Slow answers slow the pace.
function follow(holder, name, seconds, ask, isWanted = () => true) {
  let timer, latest;
  async function refresh(forced = true) {
    clearTimeout(timer);
    if (!isWanted()) return;
    const mine = (latest = {}), began = performance.now();
    if (forced || !(document.hidden || state.locked)) {
      const [answer, error] = await ask().then((it) => [it], (it) => [undefined, it.message]);
      if (mine !== latest) return;
      Object.assign(holder, { [name]: answer, [`${name}Error`]: error });
      show();
    }
    timer = setTimeout(refresh, Math.max(seconds * 1000, 3 * (performance.now() - began)), false);
  }
  refresh();
  return refresh;
}

function watch(base, url) {
  const it = { base, url }, isWanted = () => state.instances.includes(it);
  state.instances.push(it);
  const overview = async () => {
    const board = await call(`${base}overview`, { text: state.text, limit: state.limit });
    it.name = board.status.instance;
    return board;
  };
  it.refresh = follow(it, "board", 3, overview, isWanted);
  follow(it, "spend", 30, () => call(`${base}spend`), isWanted);
}

async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.token = token;
    history.replaceState(null, "", location.pathname);
  }
  Object.assign(state, { instances: [], chosen: null, editing: null, notice: "" });
  try {
    const { urls } = await call("instances");
    state.instances = [];
    watch("", location.origin);
    urls.forEach((url, number) => watch(`instances/${number}/`, url));
  } catch (error) {
    state.notice = state.locked && !sessionStorage.token ? "" : error.message;
  }
  show();
}

const focus = (id) => document.getElementById(id)?.focus();
const refreshBoards = () => state.instances.forEach((each) => each.refresh());
let typing;

const actions = {
  signIn(token) {
    sessionStorage.token = token.trim();
    start();
  },
  search(text) {
    Object.assign(state, { text, limit: PAGE });
    clearTimeout(typing);
    typing = setTimeout(refreshBoards, 200);
  },
  more() {
    state.limit = Math.min(state.limit * 4, 10_000);
    refreshBoards();
  },
  choose(instance, row, from) {
    const it = { instance, row, from };
    Object.assign(state, { chosen: it, editing: null });
    const ask = () => call(`${instance.base}work-item`, { ref: row.ref });
    it.refresh = follow(it, "detail", 1, ask, () => state.chosen === it);
    show();
    focus("panel");
  },
  async edit(instance, from) {
    const it = { instance, from };
    Object.assign(state, { chosen: null, editing: it });
    show();
    focus("panel");
    await actions.scope(it);
  },
  close() {
    const from = (state.chosen ?? state.editing)?.from;
    Object.assign(state, { chosen: null, editing: null });
    show();
    focus(from);
  },
  async control(it, command) {
    if (command === "stop" && !confirm(`Stop ${it.row.ref}? A running turn ends, and the checkout is kept.`)) return;
    await attempt(it, () => call(`${it.instance.base}control`, { ref: it.row.ref, command }, "POST"));
    await it.refresh();
    if (document.activeElement === document.body) focus("panel");
  },
  scope: (it, change) =>
    attempt(it, async () => {
      const { base } = it.instance;
      it.scope = await (change ? call(`${base}scope`, change, "PATCH") : call(`${base}instance`));
    }),
};

async function attempt(panel, work) {
  panel.refusal = await work().then(() => "", (error) => error.message);
  panel.instance.refresh();
  show();
  return !panel.refusal;
}

addEventListener("hashchange", start);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") actions.close();
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    focus("search");
  }
});
start();
