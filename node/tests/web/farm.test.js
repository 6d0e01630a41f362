// The farm's page, and other sites' pages.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { after, test } from "node:test";

import { DESKTOP, PHONE, open, photograph, sees, startBrowser, startNode } from "./support.js";

const browser = await startBrowser();
after(() => browser.close());

const ADDRESS = "tzpu1qp6ddyj6uw8n7kse75ec9up9w530j64e2qmgzcl2a50ss8f9dftdyalaa58";
const MARKUP = "<img src=x onerror=alert(1)>WWWWWWWWWWWWWWWWWWWW";

test("every rig is listed, a silent one first, and earnings survive a restart", async (t) => {
  const node = await startNode(t, ["--bootstrap", "--stratum", "127.0.0.1:0"]);
  const idle = connect(new URL(node.stratum).port, "127.0.0.1").resume();
  idle.on("error", () => idle.destroy());
  t.after(() => idle.destroy());
  for (const [method, params] of [
    ["mining.subscribe", []],
    ["mining.authorize", [`${ADDRESS}.${MARKUP}`]],
  ]) {
    idle.write(`${JSON.stringify({ id: 1, method, params })}\n`);
  }
  const flags = ["--backend=cpu", "--threads=1", "--max-blocks=3", "--rig=Shed"];
  await node.cli("mine", ...flags, "--address", ADDRESS, "--node", node.stratum);

  for (const [name, screen] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    const page = await open(t, browser, node, screen);
    await page.goto("./#/mining");
    await sees(page, "tbody tr:first-child .badge.bad", "silent");
    await sees(page, "tbody tr:first-child", MARKUP);
    await sees(page, "tr", /Shed.*offline/);
    await sees(page, ".stat", /Earnings\s*30 ZPU\s*in the last/);
    await sees(page, ".stat", /Luck\s*[\d,]+%\s*3 blocks of/);
    assert.equal(await page.locator("svg.spark").count(), 2);
    const overflow = (element) => element.scrollWidth - element.clientWidth;
    assert.equal(await page.locator("html").evaluate(overflow), 0);
    assert.equal(await page.locator(".scroll").evaluate(overflow), 0);
    await photograph(page, `farm-${name}`);
    assert.deepEqual(page.faults, []);
  }

  await node.stop();
  await node.start();
  const page = await open(t, browser, node);
  await page.goto("./#/mining");
  await sees(page, ".stat", /Earnings\s*30 ZPU/);
});

test("a site that --api-cors names can call with the token, and another cannot", async (t) => {
  const site = createServer((_, reply) => reply.end()).listen(0, "127.0.0.1");
  await once(site, "listening");
  t.after(() => site.close().closeAllConnections());
  const [named, other] = ["localhost", "127.0.0.1"].map(
    (host) => `http://${host}:${site.address().port}`,
  );
  const token = "a-long-enough-token-for-a-test";
  const node = await startNode(t, ["--bootstrap", "--api-cors", named], token);
  const page = await browser.newPage();
  t.after(() => page.close());
  const call = ([api, bearer]) =>
    fetch(`${api}/v1/status`, { headers: { authorization: `Bearer ${bearer}` } }).then(
      (reply) => reply.status,
      () => "blocked",
    );
  for (const [origin, outcome] of [
    [named, 200],
    [other, "blocked"],
  ]) {
    await page.goto(origin);
    assert.equal(await page.evaluate(call, [node.api, token]), outcome);
  }
});
