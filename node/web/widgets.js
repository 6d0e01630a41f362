// The pieces that pages are made of.

import { h } from "./dom.js";
import { UNKNOWN, brief, nounFor, sentence, shorten } from "./format.js";

/** The colour of each state. Any other is grey. */
const TONES = {
  good: ["synced", "confirmed", "final", "accepted", "mining", "received", "reward"],
  warn: [
    "syncing",
    "waiting",
    "pending",
    "queued",
    "starting",
    "paused",
    "not_verified",
    "no_work",
    "replaced",
  ],
  bad: [
    "offline",
    "not_answering",
    "orphaned",
    "failed",
    "stopped",
    "silent",
    "off_the_best_chain",
  ],
};

function toneOf(state) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "muted";
}

export function badge(state, tone = toneOf(state)) {
  return h("span", { class: `badge ${tone}` }, state.replaceAll("_", " "));
}

/** A link to the page of a `block`, a `tx` or an `address`. */
export function link(page, id, text = shorten(id)) {
  const href = `#/${page}/${encodeURIComponent(id)}`;
  return h("a", { class: text.length > 40 ? "mono full" : "mono", href, title: id }, text);
}

/** Text to be copied whole. */
export function full(text) {
  return h("span", { class: "mono full" }, text);
}

/** A command or a flag. Lines break between its words, and not after the dashes of a flag. */
export function code(text) {
  const words = text.split(" ").map((word, index) => [index > 0 && " ", h("span", {}, word)]);
  return h("code", {}, words);
}

/** One of the node's messages, in which commands stand between backticks. */
export function nodeMessage(message) {
  const parts = sentence(message).split("`");
  return parts.map((part, index) => (index % 2 === 1 ? code(part) : part));
}

/** The title takes the focus when a link has led to its page. */
export function heading(title, ...rest) {
  return h("div", { class: "heading" }, h("h1", { tabindex: -1 }, title), rest);
}

export function card(title, aside, ...body) {
  const top = h("div", { class: "top" }, h("h2", {}, title), aside);
  return h("section", { class: "card", "data-key": title }, top, body);
}

/** A page that has only something to say. */
export function messagePage(title, ...text) {
  return [heading(title), h("div", { class: "card" }, empty(text))];
}

export function columns(...cards) {
  return h("div", { class: "columns" }, cards);
}

export function notice(tone, ...body) {
  return h("div", { class: `notice ${tone}` }, body);
}

export function note(...text) {
  return h("span", { class: "muted" }, text);
}

/** A second line in a table's cell. */
export function under(...text) {
  return h("small", { class: "muted" }, text);
}

/** A line at the foot of a card. */
export function remark(...text) {
  return h("p", { class: "remark" }, text);
}

export function empty(...text) {
  return h("p", { class: "empty" }, text);
}

export function tiles(...all) {
  return h("dl", { class: "stats" }, all);
}

export function tile(name, value, detail) {
  return h(
    "div",
    { class: "stat", "data-key": name },
    h("dt", {}, name),
    h("dd", {}, h("b", {}, value), h("small", {}, detail)),
  );
}

/** A tile for a number of attempts, which may be null. `per` is `a second` or `a block`. */
export function attemptsTile(name, number, per) {
  const figure = number === null ? UNKNOWN : brief(number);
  return tile(name, figure, `${nounFor(figure, "attempt")} ${per}`);
}

/** Rows, each `[name, value]`. One with no value is left out. */
export function facts(...rows) {
  const row = ([name, value]) =>
    h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "facts" }, rows.filter(([, value]) => value).map(row));
}
