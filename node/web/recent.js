// The latest blocks of the best chain. They are kept between refreshes, so that a page that is left
// open asks only for the new ones.

import { get } from "./api.js";

/** Newest first. */
let kept = [];

/** The latest `limit` blocks, newest first. Only their headers are sure to be current. */
export async function recentBlocks(status, limit) {
  const known = kept;
  const isComplete = known.length >= Math.min(limit, status.height + 1);
  if (isComplete && known[0].hash === status.best_hash) return known;

  let blocks = null;
  const added = isComplete ? status.height - known[0].height : 0;
  if (added > 0 && added < limit) {
    const newer = (await get(["blocks"], { from: status.height, limit: added })).blocks;
    if (newer.at(-1).parent === known[0].hash) blocks = [...newer, ...known].slice(0, limit);
  }
  blocks ??= (await get(["blocks"], { limit })).blocks;
  kept = blocks;
  return blocks;
}
