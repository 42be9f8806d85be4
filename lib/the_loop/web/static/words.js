// Numbers, times and names as people read them.

import { h } from "./dom.js";

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const usd = (amount = 0) => amount.toLocaleString("en", { style: "currency", currency: "USD" });
export const shortRef = (ref) => ref.slice(ref.indexOf(":") + 1);
export const nameOf = ({ name, base, url }) => name ?? (base ? url.replace(/^\w+:\/\//, "") : "This instance");

// The toolkit's own sentences put what to type between backticks.
export const words = (text) => h("span", {}, text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part)));

export const badge = ({ next, state, trouble, turnRunning }) =>
  h("span", { class: `badge ${trouble ? "trouble" : next}${turnRunning ? " live" : ""}` }, state.replaceAll("`", ""));

export function ago(time) {
  if (!time) return "";
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}
