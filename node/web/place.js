// The reader's place: the scroll position and the focus.
//
// Back and Forward return to the place that was left. Turning the pages of a list keeps it. Any
// other link starts at the top, with the focus on the heading.

import { CONTROLS, byId } from "./dom.js";

/** The place at which each entry of the tab's history was left, by the entry's name. */
const places = new Map();
let currentEntry = null;
/** Whether the current entry's page is not on show yet. */
let isOnTheWay = true;
/** Where the link that was used last leads, if it is one step among several, as in a pager. */
let stepTarget = null;

history.scrollRestoration = "manual";
document.addEventListener("click", (event) => {
  stepTarget = event.target.closest("[data-steps] a[href]")?.href;
});
// Loading the page again empties `places`, and keeps the entry's state.
addEventListener("beforeunload", () => {
  history.replaceState({ ...history.state, place: placeNow() }, "");
});

/** Notes the place on the page that is on show. It is called when the address has changed. */
export function leave() {
  if (!isOnTheWay) places.set(currentEntry, placeNow());
  isOnTheWay = true;
  if (!history.state?.entry) history.replaceState({ entry: `${Date.now()} ${Math.random()}` }, "");
  currentEntry = history.state.entry;
}

/** Runs `draw`, which shows the page that the address names, and puts the reader in place. */
export function arrive(draw) {
  if (!isOnTheWay) return draw();
  isOnTheWay = false;
  const saved = places.get(currentEntry) ?? history.state?.place;
  if (saved) {
    draw();
    scrollTo(0, saved.scroll);
    focusOn(findControl(saved.focus));
  } else if (stepTarget === location.href) {
    // The page is patched, so the link that was followed still has the focus.
    draw();
    if (document.activeElement.matches(":focus-visible")) {
      document.activeElement.scrollIntoView({ block: "nearest" });
    }
  } else {
    byId("view").replaceChildren();
    draw();
    scrollTo(0, 0);
    if (places.size > 0) focusOn(null);
  }
  stepTarget = null;
}

function focusOn(control) {
  // The reader is going through the tabs, or has a search to put right.
  const isInHeader = document.activeElement.matches("nav a, #search input:valid");
  if (!control && isInHeader) return;
  (control ?? byId("view").querySelector("h1"))?.focus({ preventScroll: true });
}

function placeNow() {
  const focused = document.activeElement;
  const name = nameOf(focused);
  return { scroll: scrollY, focus: { name, rank: controlsNamed(name).indexOf(focused) } };
}

function findControl({ name, rank }) {
  return controlsNamed(name)[rank];
}

function controlsNamed(name) {
  return [...byId("view").querySelectorAll(CONTROLS)].filter((each) => nameOf(each) === name);
}

/** A name by which a control can be found again, though rows have come and gone around it. */
function nameOf(control) {
  const row = control.closest("tr")?.dataset.key;
  return `${row} ${control.dataset.key ?? control.getAttribute("href")}`;
}
