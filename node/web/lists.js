// Lists that change while they are read.
//
// What a row says is always current. While the reader points at a list or tabs through it, only the
// order of its rows is held: new rows wait, a row that has left gives up its figures and keeps its
// place, and a note says so.

import { byId, h } from "./dom.js";
import { count, whole } from "./format.js";
import { empty } from "./widgets.js";

/** On a touch screen, `:hover` sticks to whatever was touched last. */
const CAN_HOVER = matchMedia("(hover: hover)").matches;

function isPointedAt(body) {
  return CAN_HOVER && body.matches(":hover");
}

function isInUse(body) {
  return isPointedAt(body) || body.querySelector(":focus-visible") !== null;
}

/** The rows that are on show in the list of this name, if it is in use. */
function heldRows(name) {
  const view = byId("view");
  // What is on show belongs to the page that the reader is leaving.
  if (view.hasAttribute("aria-busy")) return [];
  const body = view.querySelector(`[data-key="list ${name}"] tbody`);
  return body && isInUse(body) ? [...body.rows] : [];
}

/** The keys of the rows that a list holds, so that its view can ask the node about them. */
export function heldKeys(name) {
  return heldRows(name).map((row) => row.dataset.key);
}

/** Whether a list is held that the reader has let go of. */
export function isAnyListReleased() {
  const bodies = document.querySelectorAll(".list:has(.held) tbody");
  return [...bodies].some((body) => !isInUse(body));
}

/** Runs `change`. If that moves the list under the pointer, the window scrolls along with it. */
export function keepUnderPointer(change) {
  const body = [...document.querySelectorAll(".list tbody")].find(isPointedAt);
  const before = body?.getBoundingClientRect().top;
  change();
  if (body?.isConnected) scrollBy(0, body.getBoundingClientRect().top - before);
}

/**
 * A table with a row for each item.
 *
 * - `name` is unique on its page, and `key` gives what names an item for good.
 * - `columns` are `{title, cell, style}`. The first names the row, and holds no figure but a
 *   `.rank`. `style` may have `number` to align it to the right, `prose` to let it wrap, and `lead`
 *   to put it on the first line on a phone.
 * - `ifNone` is shown in place of an empty table.
 * - `others` are current items from beyond this page, for held rows that have been pushed off it.
 * - `ifGone` is shown in a held row whose item is not there any more.
 */
export function list(items, options) {
  const { name, key, columns, ifNone } = options;
  const held = heldRows(name);
  if (items.length === 0 && held.length === 0) return empty(ifNone);
  const keys = items.map(key);
  const isAsHeld =
    held.length === keys.length && held.every((row, at) => row.dataset.key === keys[at]);
  const isHeld = held.length > 0 && !isAsHeld;
  const rows = isHeld
    ? rowsInHeldOrder(held, items, options)
    : items.map((item) => row(item, options));
  const head = columns.map(({ title, style }) => h("th", { class: style, scope: "col" }, title));
  return h(
    "div",
    { class: "list", "data-key": `list ${name}` },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)),
    isHeld && heldNote(held, keys),
  );
}

function row(item, { key, columns }) {
  const cells = columns.map(({ title, cell, style }) =>
    h("td", { class: style, "data-key": title }, cell(item)),
  );
  return h("tr", { "data-key": key(item) }, cells);
}

function rowsInHeldOrder(held, items, options) {
  const { key, columns, others = [], ifGone = "No longer in this list" } = options;
  const current = new Map([...others, ...items].map((item) => [key(item), item]));
  return held.map((old) => {
    const item = current.get(old.dataset.key);
    if (item) return row(item, options);
    const remark = h("td", { class: "lead muted", colspan: columns.length - 1 }, ifGone);
    const name = old.cells[0].cloneNode(true);
    name.querySelector(".rank")?.replaceChildren();
    return h("tr", { class: "gone", "data-key": old.dataset.key }, name, remark);
  });
}

function heldNote(held, keys) {
  const shown = new Set(held.map((each) => each.dataset.key));
  const waiting = keys.filter((key) => !shown.has(key)).length;
  return h(
    "p",
    { class: "held" },
    "Rows keep their order while you are in this list.",
    waiting > 0 && h("b", {}, ` ${count(waiting, "new row")} to come.`),
  );
}

/** Links back and on, each `{text, href}`. One without `href` keeps its place, and so the focus. */
export function pager(back, on) {
  if (!back.href && !on.href) return null;
  return h("div", { class: "pager", "data-steps": "" }, step("back", back), step("on", on));
}

function step(key, { text, href }) {
  if (href) return h("a", { href, "data-key": key }, text);
  return h("a", { role: "link", "aria-disabled": "true", tabindex: -1, "data-key": key }, text);
}

/** The offset that the address asks for. */
export function offsetIn(query) {
  return Number(query.get("offset") ?? 0);
}

/** `offset` if the list has rows there, and otherwise where its last page starts. */
export function offsetWithRows(offset, total, size) {
  if (offset < total) return offset;
  return Math.max(Math.ceil(total / size) - 1, 0) * size;
}

/**
 * Gets the page at `offset` with `getPage`. If the list has shrunk and has no rows there, it gets
 * the last page that has some. `totalOf` reads the length of the whole list from a reply.
 */
export async function pageWithRows({ offset, size, getPage, totalOf }) {
  let page = { offset, size };
  for (;;) {
    const reply = await getPage(page.offset);
    page = { ...page, reply, total: totalOf(reply) };
    const lower = offsetWithRows(page.offset, page.total, size);
    if (lower === page.offset) return page;
    page.offset = lower;
  }
}

/** As in `101 to 150 of 150`. */
export function range({ offset, size, total }) {
  if (total === 0) return "none";
  return `${whole(offset + 1)} to ${whole(Math.min(offset + size, total))} of ${whole(total)}`;
}

/** The pager of a list that is paged by `offset`, at the address `here`. */
export function offsetPager({ offset, size, total }, here, backText, onText) {
  return pager(
    { text: `← ${backText}`, href: offset > 0 && `${here}?offset=${Math.max(offset - size, 0)}` },
    { text: `${onText} →`, href: offset + size < total && `${here}?offset=${offset + size}` },
  );
}
