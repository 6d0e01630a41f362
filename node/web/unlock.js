// The form that asks for the node's token.

import { hasToken, setToken } from "./api.js";
import { byId } from "./dom.js";

const form = byId("unlock");
const field = form.querySelector("input");
/** Whether the page itself cannot be shown without a token. */
let isLocked = false;
/** What the reader asked to be done, if that waits for a token. */
let waitingAction = null;

export function setLocked(locked) {
  isLocked = locked;
  byId("view").hidden = locked;
  showForm();
}

/** Asks for the token above the page, and then runs `action`. */
export function askForToken(action) {
  waitingAction = action;
  showForm();
}

export function forgetWaitingAction() {
  waitingAction = null;
}

/** Calls `then` whenever a token has been given. */
export function onToken(then) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(field.value.trim());
    form.reset();
    const action = waitingAction;
    waitingAction = null;
    action?.();
    then();
  });
}

function showForm() {
  const wasHidden = form.hidden;
  form.hidden = !isLocked && waitingAction === null;
  byId("refused").hidden = !hasToken();
  if (wasHidden && !form.hidden) field.focus();
}
