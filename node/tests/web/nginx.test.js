// The manual's lines for nginx, in a real one. No browser is needed.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import { startNode, startProxy } from "./support.js";

/** A header, a count, and 16,384 transactions. */
const LARGEST_BLOCK = 164 + 4 + 16_384 * 153;

/** The lines of a page's first `location`, without its `proxy_pass`. */
async function printedLines(page) {
  const text = await readFile(new URL(`../../../docs/${page}`, import.meta.url), "utf8");
  const [, lines] = text.match(/location \S+ \{([^}]*)\}/);
  return lines.replace(/proxy_pass [^;]*;/, "");
}

function byAddress(proxy) {
  const url = new URL(proxy.api);
  url.hostname = "127.0.0.1";
  return url.href;
}

test("the lines of api.md let the largest block through, and a stock nginx does not", async (t) => {
  const node = await startNode(t, ["--bootstrap", "--api-public"]);
  const upload = async (base, size) => {
    const body = JSON.stringify({ raw: "00".repeat(size) });
    const headers = { "content-type": "application/json" };
    return fetch(`${base}/v1/blocks`, { method: "POST", headers, body });
  };
  const stock = byAddress(await startProxy(t, node, ""));
  assert.equal((await upload(stock, LARGEST_BLOCK)).status, 413);

  // Only the node can say that these bytes are no block.
  const printed = byAddress(await startProxy(t, node, await printedLines("api.md")));
  assert.equal((await (await upload(printed, LARGEST_BLOCK)).json()).error.code, "malformed");
  const larger = await upload(printed, LARGEST_BLOCK + 1024);
  assert.deepEqual([larger.status, (await larger.json()).error.code], [413, "bad_request"]);
});
