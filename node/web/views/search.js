// Finds out what a piece of text names, and goes there.

import { ApiError, get } from "../api.js";
import { sentence } from "../format.js";

/** Characters that a chat or a document adds, and that cannot be seen. */
const INVISIBLE = /\p{Cf}/gu;
/** Quotes, brackets and the punctuation of a sentence, before or after the text. */
const WRAPPING = /^[\s"'`‘’‚“”„«»‹›<([{*]+|[\s"'`‘’“”«»‹›>)\]}*.,;:!?]+$/gu;
/** Digits, which may be in groups of three with any of the usual marks between them. */
const HEIGHT = /^#?\s*(\d{1,15}|\d{1,3}([\s,.'’_]\d{3}){1,4})$/u;
/** What is longer names nothing, however it is wrapped. */
const LONGEST = 1000;

export async function search({ query }) {
  const here = location.hash;
  const page = await locate((query.get("text") ?? "").slice(0, LONGEST).trim());
  // In place of the search, so that Back skips it.
  if (location.hash === here) location.replace(`#/${page}`);
  return [];
}

async function locate(typed) {
  const text = typed.normalize("NFKC").replace(INVISIBLE, "").replace(WRAPPING, "");
  // A long name may have been broken across lines.
  const name = text.replace(/\s/g, "").toLowerCase();
  const hash = name.replace(/^0x/, "");
  if (/^[0-9a-f]{64}$/.test(hash)) return locateHash(hash);
  if (HEIGHT.test(text)) return locateBlock(Number(text.replace(/\D/g, "")));
  if (name.startsWith("tzpu1")) return `address/${(await get(["accounts", name])).address}`;
  throw new ApiError(
    404,
    `“${typed}” is not a height, a hash of 64 hex digits, or an address that starts with tzpu1.`,
  );
}

async function locateBlock(id) {
  try {
    await get(["blocks", id], { limit: 1 });
  } catch (error) {
    // A pruned block has a page too.
    if (error.status !== 410) throw error;
  }
  return `block/${id}`;
}

async function locateHash(hash) {
  try {
    return await locateBlock(hash);
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  try {
    await get(["transactions", hash]);
  } catch (error) {
    if (error.status !== 404) throw error;
    // The page of a replaced transaction leads on to its replacement.
    if (!error.detail.replaced_by) {
      throw new ApiError(404, `${sentence(error.message)} No block has this hash either.`);
    }
  }
  return `tx/${hash}`;
}
