// The manual's lines for nginx, in a real one. No browser is needed.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { get } from "node:http";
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
  const largest = await upload(printed, LARGEST_BLOCK);
  assert.deepEqual([largest.status, (await largest.json()).error.code], [400, "bad_version"]);
  const larger = await upload(printed, LARGEST_BLOCK + 1024);
  assert.deepEqual([larger.status, (await larger.json()).error.code], [413, "bad_request"]);
});

test("behind the lines of explorer.md, each visitor has a rate of its own", async (t) => {
  const flags = ["--explorer=127.0.0.1:0", "--trusted-proxy=127.0.0.1", "--explorer-rate-limit=1"];
  const node = await startNode(t, ["--bootstrap", ...flags]);
  const lines = await printedLines("explorer.md");
  const base = byAddress(await startProxy(t, { api: node.explorer }, lines));
  const visit = async (localAddress, claimed, path) => {
    const headers = { "x-forwarded-for": claimed };
    const [reply] = await once(get(base + path, { localAddress, headers }), "response");
    reply.resume();
    return reply.statusCode;
  };
  const statuses = [];
  for (let number = 1; number <= 40; number += 1) {
    statuses.push(await visit("127.0.0.2", `192.0.2.${number}`, "/v1/status"));
  }
  assert.ok(statuses[0] === 200 && statuses.includes(429), `${statuses}`);
  assert.equal(await visit("127.0.0.3", "127.0.0.2", "/v1/status"), 200);
  assert.equal(await visit("127.0.0.3", "127.0.0.1", "/v1/peers"), 404);
});
