// Shows the page that the address names, and keeps it up to date.
//
// A figure is either current or marked as stale. Each refresh redraws all of them. One that fails or
// is overdue greys them, and says how old they are.

import { get, watch } from "./api.js";
import { setClock } from "./clock.js";
import { byId, update } from "./dom.js";
import { hideStatus, isMarkedStale, markCurrent, markStale, showStatus } from "./frame.js";
import { isAnyListReleased, keepUnderPointer } from "./lists.js";
import { arrive, leave } from "./place.js";
import { route } from "./route.js";
import { forgetWaitingAction, onToken, setLocked } from "./unlock.js";
import { render } from "./views/index.js";
import { messagePage } from "./widgets.js";

/**
 * With no news, a refresh comes `restMs` after the last, since ages and rates still move. News
 * brings one after `newsMs`. An explorer may have thousands of pages open, so they ask less often,
 * and each waits for a time of its own, to let the node pass a new block on first.
 */
const OWN_PACE = { restMs: 3000, newsMs: 750, events: {} };
const EXPLORER_PACE = {
  restMs: 10_000,
  newsMs: 1000 + Math.random() * 2000,
  events: { only: "tip,reorganisation" },
};
const TICK_MS = 250;
/** How long the status may take, and then the view's own requests, before the page is stale. */
const STATUS_PATIENCE_MS = 2500;
const VIEW_PATIENCE_MS = 5000;
/** A page whose refresh begins this late has been hidden or asleep. */
const OUTDATED_MS = 5000;

const view = byId("view");
/** Counts refreshes, so that a slow one cannot overwrite a later one. */
let latestTurn = 0;
/** Waits either for the next refresh, or for the present one to be overdue. */
let timer = null;
/** When the first event since the last refresh arrived. */
let newsAtMs = null;
/** What `/v1/site` says. It changes only when the node restarts. */
let site = null;
let pace = OWN_PACE;
let stream = null;
/** The page on show: its address, and when it was drawn by the browser's clock and by the node's. */
let shown = null;
/** Whether the last refresh that ended has left a failure on show. */
let hasFailed = false;

async function refresh() {
  latestTurn += 1;
  const turn = latestTurn;
  clearTimeout(timer);
  newsAtMs = null;
  if (document.hidden) {
    // A hidden tab would hold one of the few connections that a browser gives each host.
    stream?.abort();
    return;
  }
  if (shown && Date.now() - shown.browserMs > pace.restMs + OUTDATED_MS && !isMarkedStale()) {
    markStale({ state: "checking" });
  }
  let status = null;
  try {
    timer = setTimeout(showOverdue, STATUS_PATIENCE_MS, "not_answering");
    status = await getStatus();
    if (turn !== latestTurn) return;
    setClock(status);
    keepUnderPointer(() => showStatus(status));
    clearTimeout(timer);
    timer = setTimeout(showOverdue, VIEW_PATIENCE_MS, null);
    const page = await render(status);
    if (turn !== latestTurn) return;
    keepUnderPointer(() => show(page, status));
    openStream();
  } catch (error) {
    if (turn !== latestTurn) return;
    showFailure(error, status);
  }
  clearTimeout(timer);
  rest(0);
}

/** The node's status, with `explorer` and `faucet_url`. */
async function getStatus() {
  site ??= await get(["site"]);
  pace = site.explorer ? EXPLORER_PACE : OWN_PACE;
  return { ...site, ...(await get(["status"])) };
}

function rest(waitedMs) {
  const hasNews = newsAtMs !== null && performance.now() - newsAtMs >= pace.newsMs;
  const isReleased = waitedMs > 0 && !isMarkedStale() && isAnyListReleased();
  if (waitedMs >= pace.restMs || hasNews || isReleased) refresh();
  else timer = setTimeout(rest, TICK_MS, waitedMs + TICK_MS);
}

function openStream() {
  if (stream) return;
  stream = new AbortController();
  const noteNews = () => {
    newsAtMs ??= performance.now();
  };
  // However the stream ends, the next refresh that succeeds opens another.
  const noteEnd = () => {
    stream = null;
    site = null;
  };
  watch(pace.events, stream.signal, noteNews).then(noteEnd, noteEnd);
}

function show(page, status) {
  hasFailed = false;
  setLocked(false);
  markCurrent();
  arrive(() => draw(page, `ZPU ${status.chain}`));
  shown = { address: location.hash, browserMs: Date.now(), nodeMs: status.time_ms };
}

function draw(page, siteName) {
  update(view, page);
  view.removeAttribute("aria-busy");
  document.title = [view.querySelector("h1")?.textContent, siteName].filter(Boolean).join(" · ");
}

function showOverdue(state) {
  // A failure that is on show says more.
  if (hasFailed) return;
  markStale({ state, message: "The node is slow to answer.", sinceMs: shown?.nodeMs });
}

function showFailure(error, status) {
  // A visitor may see the status, and is refused only the private pages.
  const isLocked = error.status === 401 || (error.status === 403 && status !== null);
  hasFailed = !isLocked;
  setLocked(isLocked);
  if (isLocked) {
    if (!status) hideStatus();
    markCurrent();
    shown = null;
    return;
  }
  if (error.status === undefined) console.error(error);
  // The last page may stay while it is the one that was asked for.
  if (shown?.address !== location.hash) {
    const title = error.status === 0 ? "The node is unreachable" : "The node cannot show this page";
    draw(messagePage(title, "It will appear as soon as the node answers."), "ZPU");
    shown = null;
  }
  let state = null;
  if (error.status === 0) state = "offline";
  else if (!status) state = "not_answering";
  markStale({ state, message: error.message, sinceMs: shown?.nodeMs });
}

function navigate() {
  leave();
  forgetWaitingAction();
  const { name } = route();
  for (const tab of document.querySelectorAll("nav a")) {
    if (tab.hash === `#/${name}`) tab.setAttribute("aria-current", "page");
    else tab.removeAttribute("aria-current");
  }
  // What was typed stays until it has led somewhere, so that a slip can be put right.
  if (name !== "search") byId("search").reset();
  view.setAttribute("aria-busy", "true");
  refresh();
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = event.target.querySelector("input").value.trim();
  location.hash = `#/search?${new URLSearchParams({ text })}`;
});
onToken(refresh);
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
