// The web page in Chromium, served by real nodes. `scripts/check-web` runs this.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { flaws } from "./readers.js";
import {
  DESKTOP,
  PHONE,
  open,
  photograph,
  sees,
  startBrowser,
  startNode,
  visit,
} from "./support.js";

const MARKUP = '<img src="x" onerror="alert(1)">';

const browser = await startBrowser();
after(() => browser.close());

test("a payment appears, is confirmed, and shows in both histories and its block", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const [payee, miner] = [await node.newAddress("payee"), await node.newAddress("miner")];
  const page = await open(t, browser, node);
  await sees(page, ".empty", "No transactions are waiting");

  const { id, from } = await node.pay(payee, "1234.00000001");
  await sees(page, "tr", "1,234.00000001 ZPU");
  await page.getByTitle(id).click();
  await sees(page, ".heading", "pending");
  await node.mine(1, miner);
  await sees(page, ".heading", "confirmed");

  await page.getByRole("link", { name: payee }).click();
  await sees(page, "tr", "+1,234.00000001 ZPU");
  await page.getByTitle(from).click();
  await sees(page, "tr", "−1,234.00100001 ZPU");
  await sees(page, ".stat", "998,765.99899999 ZPU");
  await page.getByRole("link", { name: "1", exact: true }).click();
  await sees(page, "h1", "Block 1");
  await page.getByTitle(id).waitFor();
  await page.getByRole("link", { name: miner }).click();
  await sees(page, "tr", "+10.001 ZPU");
  assert.deepEqual(page.faults, []);
});

test("every page of a mining node works, and fits a phone", async (t) => {
  const first = await startNode(t, ["--bootstrap"]);
  const address = await first.newAddress("miner");
  const mining = ["--mine", "--backend", "cpu", "--threads", "1", "--coinbase", address];
  const node = await startNode(t, ["--bootnodes", first.listen_addrs[0], ...mining]);
  const { id } = await node.pay(address, "999999.12345678");
  for (const [device, options] of Object.entries({
    desktop: DESKTOP,
    tablet: { viewport: { width: 1010, height: 740 } },
    phone: { ...PHONE, viewport: { width: 360, height: 740 }, colorScheme: "dark" },
  })) {
    const page = await open(t, browser, node, options);
    const pages = [
      ["", ".card:has(svg)", "Network rate"],
      ["blocks", ".pager", "Older"],
      ["blocks?from=3", "tr", "genesis"],
      ["block/1", ".facts", "10 ZPU"],
      [`tx/${id}`, ".heading", "confirmed"],
      [`address/${address}`, "tr", "reward"],
      ["mempool", ".stat", "0.001 ZPU"],
      ["peers", "tr", first.peer_id.slice(-8)],
      ["mining", "tr", "10 ZPU"],
    ];
    for (const [path, selector, text] of pages) {
      await visit(page, path);
      await sees(page, selector, text);
      await photograph(page, `${device}-${path.split(/[/?]/)[0] || "overview"}`);
      assert.deepEqual(await page.evaluate(flaws), [], `#/${path} on a ${device}`);
    }
    assert.deepEqual(page.faults, []);
    await page.close();
  }
});

test("a GPU's rate, power and path are shown, and its name stays text", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const page = await open(t, browser, node);
  // A stand-in for a GPU, put into the node's own reply.
  const gpu = {
    index: 0,
    name: MARKUP,
    backend: "cuda",
    path: "fused-int8",
    state: "mining",
    detail: null,
    attempts_per_s: 8_084_000,
    power_w: 611.6,
    temperature_c: 64,
    accepted: 3,
    errors: 0,
    last_error: null,
  };
  const reply = await (await fetch(`${node.api}/v1/mining`)).json();
  await page.route("**/v1/mining*", (route) =>
    route.fulfill({ json: { ...reply, enabled: true, devices: [gpu] } }),
  );
  await page.getByRole("link", { name: "Mining" }).click();
  for (const text of [MARKUP, "8.08 M attempts/s", "612 W", "cuda · fused-int8"])
    await sees(page, ".card", text);
  assert.deepEqual(page.faults, []);
});

test("a guarded node asks for its token, and streams events with it", async (t) => {
  const token = "a-long-enough-token-for-a-test";
  const page = await open(t, browser, await startNode(t, ["--bootstrap"], token));
  const unlock = async (text) => {
    await page.getByLabel("Token").fill(text);
    await page.getByRole("button", { name: "Unlock" }).click();
  };
  await page.locator("#unlock input:focus").waitFor();
  await unlock("wrong");
  await sees(page, "#refused", "refused");
  await photograph(page, "token");
  const [events] = await Promise.all([page.waitForResponse("**/v1/events"), unlock(` ${token} `)]);
  assert.equal(events.status(), 200);
  await page.reload();
  await sees(page, "#state", "synced");
  assert.deepEqual(page.faults, []);
});

test("a token stays with its node, where one site serves two", async (t) => {
  const token = "a-long-enough-token-for-a-test";
  const guarded = await startNode(t, ["--bootstrap"], token);
  const other = await startNode(t, ["--bootstrap"]);
  const page = await open(t, browser, guarded);
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Unlock" }).click();
  await sees(page, "#state", "synced");
  const sent = new Set();
  await page.route("**/other/**", async (route) => {
    const url = route.request().url().replace(`${guarded.api}/other`, other.api);
    sent.add(route.request().headers().authorization);
    if (url.endsWith("/events")) return route.abort();
    await route.fulfill({ response: await page.request.get(url) });
  });
  await page.goto("./other/");
  await sees(page, "#state", "synced");
  await page.unrouteAll({ behavior: "ignoreErrors" });
  assert.deepEqual([...sent], [undefined]);
});

test("the page says when the node is alone or gone, and recovers", async (t) => {
  const node = await startNode(t, []);
  const page = await open(t, browser, node);
  await page.locator("#progress [data-code=none_known]").waitFor();
  await photograph(page, "waiting");
  await node.stop();
  await sees(page, "#state", "offline");
  await Promise.all([page.waitForResponse("**/v1/events"), node.start()]);
  await sees(page, "#state", "waiting");
  assert.equal(await page.locator("#trouble").isHidden(), true);
  assert.deepEqual(page.faults, []);
});
