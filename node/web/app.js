// Shows the page that the address names, and keeps it up to date.

import { get, hasToken, setToken, watch } from "./api.js";
import { h, update } from "./dom.js";
import { route } from "./route.js";
import { address } from "./views/address.js";
import { block, blocks } from "./views/blocks.js";
import { mining } from "./views/mining.js";
import { overview } from "./views/overview.js";
import { peers } from "./views/peers.js";
import { raw } from "./views/raw.js";
import { search } from "./views/search.js";
import { mempool, transaction } from "./views/transactions.js";
import { sentence } from "./format.js";
import { badge, empty, heading } from "./widgets.js";

/** Each takes `{status, id, query}`, and gives the page's elements. */
const VIEWS = new Map(
  Object.entries({
    "": overview,
    address,
    block,
    blocks,
    mempool,
    mining,
    peers,
    raw,
    search,
    tx: transaction,
  }),
);
/** Events bring a refresh no sooner than this after the last; with none, ages and rates still move. */
const SOONEST_MS = 1000;
const LATEST_MS = 3000;

const element = (id) => document.getElementById(id);
/** Counts refreshes, so that a slow one cannot overwrite a later one. */
let turn = 0;
let timer = null;
let hurry = false;
let stream = null;
/** The address whose page is on show. */
let shown = null;

async function content(status) {
  const { name, id, query, isDamaged } = route();
  if (isDamaged) return problem("Nothing found", "This link is damaged or cut short.");
  try {
    if (!VIEWS.has(name)) return problem("Nothing found", "There is no such page.");
    return await VIEWS.get(name)({ status, id, query });
  } catch (error) {
    if (error.status !== 400 && error.status !== 404) throw error;
    return problem("Nothing found", sentence(error.message));
  }
}

function problem(title, text) {
  return [heading(title), h("div", { class: "card" }, empty(text))];
}

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  hurry = false;
  // A hidden tab would hold one of the few connections that a browser gives each host.
  if (document.hidden) return stream?.abort();
  let status, page, failure;
  try {
    status = await get(["status"]);
    page = await content(status);
  } catch (error) {
    failure = error;
  }
  if (mine !== turn) return;
  // A visitor may see the status, and is refused only the private pages.
  const locked = failure?.status === 401 || (failure?.status === 403 && status !== undefined);
  element("unlock").hidden = !locked;
  element("refused").hidden = !hasToken();
  element("view").hidden = locked;
  element("trouble").hidden = !failure || locked;
  if (locked && !status) return update(element("state"));
  if (locked) return;
  if (failure) showFailure(failure);
  else show(status, page);
  rest(0);
}

function rest(waitedMs) {
  if (waitedMs >= (hurry ? SOONEST_MS : LATEST_MS)) refresh();
  else timer = setTimeout(rest, SOONEST_MS / 4, waitedMs + SOONEST_MS / 4);
}

function show(status, page) {
  update(element("state"), h("span", { class: "badge muted" }, status.chain), badge(status.sync));
  update(element("version"), `zpu-node ${status.version}`);
  const warning = ({ code, message }) =>
    h("p", { class: "notice warn", "data-code": code }, sentence(message));
  update(element("warnings"), status.warnings.map(warning));
  for (const link of document.querySelectorAll("footer a")) {
    link.href = hasToken() ? `#/raw/${link.dataset.path}` : link.dataset.path;
  }
  showPage(page, `ZPU ${status.chain}`);
  if (stream) return;
  stream = new AbortController();
  // However the stream ends, the next refresh that succeeds opens another.
  const ended = () => (stream = null);
  watch(stream.signal, () => (hurry = true)).then(ended, ended);
}

function showPage(page, site) {
  const view = element("view");
  if (shown !== location.hash) view.replaceChildren();
  shown = location.hash;
  update(view, page);
  view.removeAttribute("aria-busy");
  document.title = [view.querySelector("h1")?.textContent, site].filter(Boolean).join(" · ");
}

function showFailure(error) {
  if (error.status === undefined) console.error(error);
  if (error.status === 0) update(element("state"), badge("offline"));
  update(element("trouble"), `${error.message} This page keeps trying.`);
  // The last page may stay while it is the one that was asked for.
  if (shown === location.hash) return;
  const title = error.status === 0 ? "The node is unreachable" : "The node cannot show this page";
  showPage(problem(title, "It will appear as soon as the node answers."), "ZPU");
}

function navigate() {
  for (const tab of document.querySelectorAll("nav a")) {
    if (tab.hash === `#/${route().name}`) tab.setAttribute("aria-current", "page");
    else tab.removeAttribute("aria-current");
  }
  // What was typed stays until it has led somewhere, so that a slip can be put right.
  if (route().name !== "search") element("search").reset();
  element("view").setAttribute("aria-busy", "true");
  scrollTo(0, 0);
  refresh();
}

function onSubmit(id, action) {
  element(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action(event.target.querySelector("input").value.trim());
  });
}

onSubmit("search", (text) => (location.hash = `#/search?${new URLSearchParams({ text })}`));
onSubmit("unlock", (text) => {
  setToken(text);
  element("unlock").reset();
  refresh();
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
