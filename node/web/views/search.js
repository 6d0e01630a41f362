// Finds out what a piece of text names, and goes there.

import { ApiError, find, get } from "../api.js";

export async function search({ query }) {
  const here = location.hash;
  const page = await locate((query.get("text") ?? "").trim());
  // In place of the search, so that Back skips it.
  if (location.hash === here) location.replace(`#/${page}`);
  return [];
}

async function locate(text) {
  const hash = text.toLowerCase().replace(/^0x/, "");
  if (/^[0-9a-f]{64}$/.test(hash)) {
    if (await find(["blocks", hash], { limit: 1 })) return `block/${hash}`;
    if (await find(["transactions", hash])) return `tx/${hash}`;
    throw new ApiError(404, `This node knows no block or transaction ${hash}.`);
  }
  if (/^#?(\d{1,15}|\d{1,3}(,\d{3}){1,4})$/.test(text)) {
    return `block/${(await get(["blocks", text.replace(/\D/g, "")], { limit: 1 })).height}`;
  }
  if (/^tzpu1/i.test(text)) return `address/${(await get(["accounts", text])).address}`;
  throw new ApiError(
    404,
    `“${text}” is not a height, a hash of 64 hex digits, or an address that starts with tzpu1.`,
  );
}
