// What the page tells an operator when something is wrong, and behind a proxy.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";

import {
  ADDRESS,
  PROXY_NAME,
  hurry,
  open,
  photograph,
  search,
  sees,
  startBrowser,
  startNode,
  startProxy,
} from "./support.js";

const browser = await startBrowser();
after(() => browser.close());

function go(page, name) {
  return page.getByRole("link", { name, exact: true }).click();
}

test("Mining shows what was earned, and since when", async (t) => {
  const mining = ["--mine", "--backend", "cpu", "--threads", "1", "--coinbase", ADDRESS];
  const page = await open(t, browser, await startNode(t, ["--bootstrap", ...mining]));
  await go(page, "Mining");
  await sees(page, "tr", /10 ZPU\s*accepted/);
  await sees(page, ".stat", /Earned\s*[1-9]\d*0 ZPU\s*in the last /);
  assert.deepEqual(page.faults, []);
});

test("Mining says that it has stopped, and why", async (t) => {
  const node = await startNode(t, [
    "--bootstrap",
    "--mine",
    "--exec",
    "false",
    "--coinbase",
    ADDRESS,
  ]);
  const page = await open(t, browser, node);
  await go(page, "Mining");
  await sees(page, ".heading .badge", "stopped");
  await sees(page, "#warnings [data-code=workers]", "the worker ended (exit status: 1)");
  await photograph(page, "stopped");
  assert.deepEqual(page.faults, []);
});

test("a farm's cards are each shown, the dead one too", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const page = await open(t, browser, node);
  // Stand-ins for GPUs, put into the node's own reply.
  const card = (index, rest) => ({
    index,
    name: "H100",
    backend: "cuda",
    path: "fused-int8",
    state: "mining",
    detail: null,
    attempts_per_s: 9e6,
    power_w: 600,
    temperature_c: 61.4,
    accepted: 1,
    errors: 0,
    last_error: null,
    ...rest,
  });
  const devices = [
    card(0),
    card(1),
    card(2, { state: "stopped", power_w: null, errors: 1, last_error: "a wrong digest" }),
  ];
  const reply = await (await fetch(`${node.api}/v1/mining`)).json();
  const json = { ...reply, enabled: true, mining: true, since_ms: Date.now(), devices };
  await page.route("**/v1/mining*", (route) => route.fulfill({ json }));
  await go(page, "Mining");
  await sees(page, ".heading .badge", "mining");
  await sees(page, ".stat", /1,200 W\s*of 2 devices/);
  await sees(page, ".card", /Worker 1: H100.*61 °C/);
  await sees(page, ".card", /Worker 2: H100\s*stopped.*a wrong digest/);
  assert.deepEqual(page.faults, []);
});

test("each state of being reachable is put in words", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const page = await open(t, browser, node);
  await sees(page, ".stat", "reach not known yet");
  await go(page, "Peers");
  // Only loopback is at hand, so the others are put into the node's own reply.
  const status = await node.cli("status");
  for (const [fields, words] of [
    [{ reachable: "local_network" }, "reachable on the LAN"],
    [{ reachable: "internet" }, "reachable from outside"],
    [{ reach: "relayed", reach_advice: "Forward" }, "reachable through relays. Forward"],
    [{ reach: "unreachable" }, "not reachable"],
  ]) {
    await page.route("**/v1/status*", (route) => route.fulfill({ json: { ...status, ...fields } }));
    await hurry(page);
    await sees(page, ".facts", words);
  }
  assert.deepEqual(page.faults, []);
});

test("a stalled chain says how overdue it is", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  await node.mine(2, ADDRESS);
  const page = await open(t, browser, node);
  await sees(page, ".stat", /Next block\s*Overdue\s*by [\d.]+ s/);
  assert.deepEqual(page.faults, []);
});

test("a link followed while the node is down says so, and recovers", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const page = await open(t, browser, node);
  await sees(page, "h2", "Latest blocks");
  await node.stop();
  await go(page, "Mempool");
  await sees(page, "h1", "The node is unreachable");
  assert.equal(await page.getByText("Latest blocks").count(), 0);
  await node.start();
  await sees(page, "h1", "Mempool");
  assert.deepEqual(page.faults, []);
});

test("with a token the footer's links work, a search stays, and a damaged link gets a sentence", async (t) => {
  const token = "a-long-enough-token-for-a-test";
  const page = await open(t, browser, await startNode(t, ["--bootstrap"], token));
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Unlock" }).click();
  await sees(page, "#state", "synced");
  await go(page, "Metrics");
  await sees(page, "pre", "zpu_height 0");
  await go(page, "API");
  await sees(page, "pre", '"/v1/status"');

  for (const absent of ["12345", "e".repeat(64), ADDRESS.slice(0, -1)]) {
    await go(page, "Peers");
    await sees(page, "h1", "Peers");
    await search(page, absent);
    await sees(page, "h1", "Nothing found");
    assert.equal(await page.getByRole("searchbox").inputValue(), absent);
  }
  for (const link of [
    "block/%zz",
    "block/",
    "block/0?offset=x",
    "tx/abc",
    "blocks?from=-1",
    "address/..",
  ]) {
    await go(page, "Peers");
    await sees(page, "h1", "Peers");
    await page.goto(`/#/${link}`);
    await sees(page, ".empty", "This link is damaged or cut short.");
  }
  assert.deepEqual(page.faults, []);
});

for (const lines of ["", "proxy_set_header Host $host;"]) {
  test(`the page and its events work under a prefix of nginx, with "${lines}"`, async (t) => {
    const node = await startNode(t, ["--bootstrap", "--api-host", PROXY_NAME]);
    const page = await open(t, browser, await startProxy(t, node, lines));
    await sees(page, "#state", "synced");
    // One event is far too small to fill a buffer.
    const first = await page.evaluate(async () => {
      const reply = await fetch("v1/events", { signal: AbortSignal.timeout(14_000) });
      return new TextDecoder().decode((await reply.body.getReader().read()).value);
    });
    assert.match(first, /^event: tip/);
    await go(page, "Blocks");
    await sees(page, "tr", "genesis");
    await go(page, "Peers");
    await page.locator("#unlock input:focus").waitFor();
    const cookie = await readFile(join(node.folder, "dev", "api.cookie"), "utf8");
    await page.getByLabel("Token").fill(cookie.trim());
    await page.getByRole("button", { name: "Unlock" }).click();
    await sees(page, ".card", node.peer_id);
    await node.stop();
    await sees(page, "#state", "offline");
    assert.deepEqual(page.faults, []);
  });
}
