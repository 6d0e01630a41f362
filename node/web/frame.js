// What surrounds every view: the node's state, its notices, and whether the page is current.

import { hasToken } from "./api.js";
import { byId, h, update } from "./dom.js";
import { count, sentence, span, utc, whole } from "./format.js";
import { badge, nodeMessage, notice } from "./widgets.js";

export function showStatus(status) {
  const isUnverified = status.sync === "synced" && !status.fully_verified;
  const chain = h("span", { class: "badge muted" }, status.chain);
  update(byId("state"), chain, badge(isUnverified ? "not_verified" : status.sync));
  update(byId("version"), `zpu-node ${status.version}`);
  update(byId("warnings"), status.warnings.map(warning));
  update(byId("progress"), progressNotices(status));
  for (const link of document.querySelectorAll("[data-private]")) {
    link.hidden = status.explorer;
  }
  for (const link of document.querySelectorAll("footer a")) {
    link.href = hasToken() ? `#/raw/${link.dataset.path}` : link.dataset.path;
  }
}

/** Takes away all that the status said. */
export function hideStatus() {
  for (const id of ["state", "warnings", "progress"]) update(byId(id));
}

export function isMarkedStale() {
  return document.body.classList.contains("stale");
}

export function markCurrent() {
  document.body.classList.remove("stale");
  byId("trouble").hidden = true;
}

/**
 * Greys every figure. `state` takes the place of the node's, and `message` says what is wrong.
 * `sinceMs` is the node's time when the figures were drawn, if there are any.
 */
export function markStale({ state, message, sinceMs }) {
  document.body.classList.add("stale");
  if (state) update(byId("state"), badge(state));
  if (!message) return;
  const age = sinceMs ? ` What is shown is from ${utc(sinceMs)}, and may have changed.` : "";
  update(byId("trouble"), `${sentence(message)}${age} This page keeps trying.`);
  byId("trouble").hidden = false;
}

function warning({ code, message }) {
  return h("p", { class: "notice warn", "data-code": code }, nodeMessage(message));
}

function progressNotices(status) {
  // The first stages of a join are all there is to say about syncing.
  const isJoining = status.phase && status.height === 0;
  return [waitingNotice(status), phaseNotice(status), !isJoining && syncNotice(status)];
}

/** The node knows why nothing arrives, and what to do about it. */
function waitingNotice({ no_peers: noPeers, waiting_for: waitingFor, sync, explorer }) {
  if (sync === "synced") return null;
  const cause = noPeers ?? waitingFor;
  if (!cause) return null;
  // The advice is for the node's operator.
  if (explorer) return notice("warn", "This explorer gets no new blocks, so it may be behind.");
  return h("p", { class: "notice warn", "data-code": cause.code }, nodeMessage(cause.message));
}

function phaseNotice({ phase, fully_verified: isVerified }) {
  const caution = !isVerified && " Balances are not verified yet.";
  if (!phase) {
    return caution && notice("warn", "This node has joined from a snapshot.", caution);
  }
  const { stage, stages, description, done, total } = phase;
  return notice(
    "warn",
    stage && h("b", {}, `Stage ${stage} of ${stages}. `),
    `This node is ${description}: ${whole(done)} of ${whole(total)}${timeLeft(phase.seconds_left)}.`,
    caution,
    progress(done, total),
  );
}

function syncNotice(status) {
  const { sync, height, sync_target_height: target } = status;
  if (sync !== "syncing") return null;
  if (target === null || target <= height) {
    return notice("warn", `Syncing, at block ${whole(height)}.`);
  }
  const toGo = `${count(target - height, "block")} to go, of ${whole(target)}`;
  return notice(
    "warn",
    `Syncing: ${toGo}${timeLeft(status.sync_seconds_left)}.`,
    progress(height, target),
  );
}

/** The node gives a time only while its rate is steady. */
function timeLeft(seconds) {
  return Number.isFinite(seconds) ? `, about ${span(seconds)} left` : "";
}

function progress(done, total) {
  return h("progress", { value: done, max: Math.max(total, 1), "aria-label": "Progress" });
}
