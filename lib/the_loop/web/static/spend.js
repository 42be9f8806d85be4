// The plot of what the last 30 days cost.

import { h } from "./dom.js";
import { nameOf, plural, usd } from "./words.js";

const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };

export function spend(state, actions) {
  const counted = state.instances.filter((it) => it.spend.value && !it.board.error);
  const missing = state.instances.filter((it) => !counted.includes(it));
  if (!counted.length) return h("figure", { class: "card spend quiet" }, "The spend is not known.");
  const byDay = new Map();
  for (const { day, usd, tokens, turns } of counted.flatMap((it) => it.spend.value.days)) {
    const sum = byDay.get(day) ?? { day, usd: 0, tokens: 0, turns: 0 };
    byDay.set(day, { day, usd: sum.usd + usd, tokens: sum.tokens + tokens, turns: sum.turns + turns });
  }
  const days = [...byDay.keys()].sort().slice(-30).map((day) => byDay.get(day)), last = days.length - 1;
  const total = (name) => days.reduce((sum, day) => sum + day[name], 0);
  // Some agents report tokens and no price.
  const [unit, say] = total("usd") || !total("tokens") ? ["usd", usd] : ["tokens", (n) => plural(n, "token")];
  const peak = Math.max(...days.map((day) => day[unit])), picked = state.day ?? last;
  const date = ({ day }) => new Date(`${day}T12:00`).toLocaleDateString([], { month: "short", day: "numeric" });
  const reading = `${picked === last ? "Today" : date(days[picked])}: ${say(days[picked][unit])}, ${plural(days[picked].turns, "turn")}`;
  const pick = (index) => actions.pickDay(Math.max(0, Math.min(last, index)));
  function point(event) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    pick(Math.floor(((event.clientX - left) / width) * days.length));
  }
  const slider = {
    role: "slider", tabindex: 0, "aria-label": "Spend by day", "aria-valuemin": 0, "aria-valuemax": last,
    "aria-valuenow": picked, "aria-valuetext": reading,
    onpointerdown: point, onpointermove: point, onkeydown: ({ key }) => void pick(picked + (ARROWS[key] ?? 0)),
  };
  return h("figure", { class: "card spend" },
    h("figcaption", {},
      h("strong", {}, say(total(unit))), h("span", { class: "quiet" }, ` in 30 days · ${plural(total("turns"), "turn")}`),
      missing.length > 0 && h("span", { class: "quiet warning" }, ` · without ${missing.map(nameOf).join(", ")}`)),
    h("div", { class: "bars", ...slider },
      days.map((day, index) => h("div", { class: index === picked && "picked", "--share": peak && day[unit] / peak }))),
    h("div", { class: "line quiet axis" }, h("span", {}, date(days[0])), h("span", {}, reading)));
}
