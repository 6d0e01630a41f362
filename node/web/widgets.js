// The pieces that pages are made of.

import { h } from "./dom.js";
import { shorten } from "./format.js";

/** The colour of each state that the API names. */
const TONES = {
  good: ["synced", "confirmed", "accepted", "mining", "received", "reward"],
  warn: ["syncing", "waiting", "pending", "queued", "starting", "paused"],
  bad: ["offline", "orphaned", "failed", "stopped", "silent", "off_the_best_chain"],
};

export function badge(state) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "muted";
  return h("span", { class: `badge ${tone}` }, state.replaceAll("_", " "));
}

/** A link to the page of a `block`, a `tx` or an `address`. */
export function link(page, id, text = shorten(id)) {
  return h(
    "a",
    { class: "mono full", href: `#/${page}/${encodeURIComponent(id)}`, title: id },
    text,
  );
}

/** Text to be copied whole. */
export function full(text) {
  return h("span", { class: "mono full" }, text);
}

export function heading(title, ...rest) {
  return h("div", { class: "heading" }, h("h1", {}, title), rest);
}

export function card(title, aside, ...body) {
  return h(
    "section",
    { class: "card" },
    h("div", { class: "top" }, h("h2", {}, title), aside),
    body,
  );
}

export function columns(...cards) {
  return h("div", { class: "columns" }, cards);
}

export function note(text) {
  return h("span", { class: "muted" }, text);
}

export function empty(...text) {
  return h("p", { class: "empty" }, text);
}

/** Tiles, each `[name, value, remark]`. */
export function stats(...tiles) {
  const tile = ([name, value, remark]) =>
    h(
      "div",
      { class: "stat" },
      h("dt", {}, name),
      h("dd", {}, h("b", {}, value), h("small", {}, remark)),
    );
  return h("dl", { class: "stats" }, tiles.map(tile));
}

/** Rows, each `[name, value]`. One with no value is left out. */
export function facts(...rows) {
  const row = ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "facts" }, rows.map(row));
}

/**
 * A row for each item. A column is `[title, cell, classes]`: `number` aligns it to the right,
 * `wide` hides it on a phone and `prose` lets it wrap.
 */
export function table(items, ifNone, layout) {
  if (items.length === 0) return empty(ifNone);
  const head = layout.map(([title, , classes]) => h("th", { class: classes, scope: "col" }, title));
  const row = (item) =>
    h(
      "tr",
      {},
      layout.map(([, cell, classes]) => h("td", { class: classes }, cell(item))),
    );
  const content = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, items.map(row)));
  return h("div", { class: "scroll" }, content);
}

/** Links back and on, each `[text, address]` or false. */
export function pager(back, on) {
  const side = (step) => (step ? h("a", { href: step[1] }, step[0]) : h("span", {}));
  return (back || on) && h("div", { class: "pager" }, side(back), side(on));
}
