// How far the node can vouch for a balance, a block or a payment. Every view says it this way.

import { h } from "./dom.js";
import { whole } from "./format.js";
import { badge } from "./widgets.js";

/** What must be said beside any balance. It is null when the balance is current and verified. */
export function balanceCaution(status) {
  const caution = (text) => h("span", { class: "warn" }, text);
  if (!status.fully_verified) return caution("not verified yet");
  if (status.sync !== "synced") return caution(`as of block ${whole(status.height)}, not synced`);
  return null;
}

/** The badge of a block or a payment that is on the best chain. */
export function confirmedBadge(status, isUnderPin) {
  if (!status.fully_verified) return badge("not_verified");
  return badge(isUnderPin ? "final" : "confirmed");
}

/** Whether the node lacks the payments of the best chain's block at this height. */
export function isPruned(status, height) {
  return height > 0 && height < status.earliest_body;
}

/** Whether the best chain's block at this height is at or below a pin. */
export function isFinal(status, height) {
  return status.final_height !== null && height <= status.final_height;
}
