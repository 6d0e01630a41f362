// The farm's page, and other sites' pages.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";

import { openForAll } from "./readers.js";
import {
  ADDRESS,
  REGTEST,
  changeReplies,
  hurry,
  photograph,
  sees,
  seesNo,
  startBrowser,
  startNode,
  visit,
} from "./support.js";

const browser = await startBrowser();
after(() => browser.close());

const MARKUP = "<img src=x onerror=alert(1)>WWWWWWWWWWWWWWWWWWWW";
const STRATUM = ["--stratum", "127.0.0.1:0"];
const ONE_CORE = ["--backend=cpu", "--threads=1", "--address", ADDRESS];

/** A rig that connects, and sends no share. */
function connectRig(t, node, name) {
  const rig = connect(new URL(node.stratum).port, "127.0.0.1").resume();
  rig.on("error", () => rig.destroy());
  t.after(() => rig.destroy());
  rig.write(`${JSON.stringify({ id: 1, method: "mining.subscribe", params: [] })}\n`);
  const user = `${ADDRESS}.${name}`;
  rig.write(`${JSON.stringify({ id: 2, method: "mining.authorize", params: [user] })}\n`);
  return rig;
}

function rigNames(page) {
  return page.locator("[data-key=Rigs] td:first-child bdi").allInnerTexts();
}

test("every rig is listed, and its earnings follow the chain", async (t) => {
  const node = await startNode(t, [...REGTEST, ...STRATUM]);
  connectRig(t, node, MARKUP);
  await node.cli("mine", ...ONE_CORE, "--max-blocks=3", "--rig=Shed", "--node", node.stratum);
  await node.cli("mine", ...ONE_CORE, "--max-blocks=1", "--rig=Desk");
  const { height } = await node.get("status");

  const all = await openForAll(t, browser, node, "mining");
  await all(async ({ page, name, rest }) => {
    await sees(page, "[data-key=Rigs] tr", MARKUP);
    await sees(page, "[data-key=Rigs] tr", /Shed.*offline.*\d0 ZPU\d blocks/);
    await sees(page, "[data-key=Rigs] tr", /Desk.*\d0 ZPU\d block/);
    await sees(page, "[data-key='Found blocks'] tr", /Desk10 ZPUaccepted/);
    await sees(page, ".stat", new RegExp(`Earnings\\s*${10 * height} ZPU\\s*in the last`));
    await sees(page, ".stat", "Expected a day");
    await photograph(page, `farm-${name}`);
    await rest(page.locator("[data-key=Rigs] tbody a").first());
  });

  await node.reorganise(height);
  await node.stop();
  await node.start();
  await all(async ({ page }) => {
    await hurry(page);
    await sees(page, ".stat", /Earnings\s*0 ZPU/);
    await sees(page, "[data-key=Rigs] tr", /Shed.*0 ZPU0 blocks, \d orphaned/);
    await seesNo(page, "[data-key='Found blocks'] tr", "accepted");
  });

  // Accounts that come from release 0.2.0 lack each block's finder, and a rig's earnings.
  await all(async ({ page }) => {
    await changeReplies(page, "mining", (report) => {
      for (const block of report.farm.found) block.rig = null;
      for (const rig of report.rigs) {
        rig.blocks_without_amount = 2;
        if (rig.name === "Desk") rig.earned = "1000000000";
      }
      return report;
    });
    await sees(page, "[data-key=Rigs] tr", /Shed.*not recorded/);
    await sees(page, "[data-key=Rigs] tr", /Desk.*at least 10 ZPU/);
    await seesNo(page, "[data-key='Found blocks'] tr", "null");
  });
});

test("rigs with no work say why, sort by number, and can be removed", async (t) => {
  const node = await startNode(t, STRATUM);
  const leaving = ["pointer", "keyboard", "phone"].map((name) => connectRig(t, node, name));
  for (const name of ["rig-69", "rig-7", "rig-7"]) connectRig(t, node, name);
  const all = await openForAll(t, browser, node, "mining");
  await all(async ({ page }) => {
    await sees(page, ".top", "1 to 6 of 6");
    await sees(page, "[data-key=Rigs] tr", /rig-69.*no work.*peers/);
    await sees(page, ".stat", /Rigs\s*0\s*at work, of 6/);
    assert.deepEqual((await rigNames(page)).slice(3), ["rig-7", "rig-7 (2)", "rig-69"]);
    // As if the rigs of a second page had been removed.
    await visit(page, "mining?offset=100");
    await sees(page, ".top", "1 to 6 of 6");
  });

  for (const rig of leaving) rig.destroy();
  const cookie = await readFile(join(node.folder, "dev", "api.cookie"), "utf8");
  await all(async ({ page, name, use, leave }) => {
    await hurry(page);
    await use(page.getByRole("button", { name: `Remove ${name}` }));
    await page.locator("#unlock input:focus").waitFor();
    await page.keyboard.insertText(cookie.trim());
    await page.keyboard.press("Enter");
    await leave();
    await sees(page, ".top", "1 to 3 of 3");

    // It takes a day for a rig to retire.
    await changeReplies(page, "mining", (real) => {
      Object.assign(
        real.rigs.find((rig) => rig.name === "rig-7"),
        { state: "retired" },
      );
      return real;
    });
    await sees(page, "[data-key=Rigs] tbody tr:last-child .badge.muted", "retired");
  });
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
