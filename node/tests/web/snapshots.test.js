// A pruned node, a node that joins from a snapshot, and one that has no peers.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { openForAll } from "./readers.js";
import {
  ADDRESS,
  REGTEST,
  changeReplies,
  hurry,
  photograph,
  search,
  sees,
  seesNo,
  startBrowser,
  startNode,
  visit,
} from "./support.js";

const browser = await startBrowser();
after(() => browser.close());

async function statusOnce(node, isReady) {
  for (let tries = 0; tries < 1800; tries += 1) {
    const status = await node.get("status");
    if (isReady(status)) return status;
    await sleep(100);
  }
  assert.fail(`the node stays at ${JSON.stringify(await node.get("status"))}`);
}

test("pruned blocks and balances from a snapshot are shown for what they are", async (t) => {
  const pruned = await startNode(t, [...REGTEST, "--prune", "768"]);
  const { id } = await pruned.pay(ADDRESS, "1");
  const { best_hash: firstHash } = await pruned.addBlocks(1);
  await pruned.addBlocks(1218);
  const { earliest_body: earliest } = await statusOnce(
    pruned,
    (status) => status.earliest_body > 400,
  );
  // With no archive to fetch the old blocks from, it stays in its last stage.
  const flags = ["--sync", "snapshot", "--bootnodes", pruned.listen_addrs[0]];
  const joined = await startNode(t, [...REGTEST, ...flags]);

  await t.test("on the pruned node", async (t) => {
    const all = await openForAll(t, browser, pruned);
    await all(async ({ page, name, follow }) => {
      await sees(page, ".remark", `Blocks below ${earliest} are pruned`);
      for (const height of ["1 219", "1\u202f219", "1.219", "#1,219"]) {
        await visit(page, "mempool");
        await search(page, height);
        await sees(page, "h1", "Block 1,219");
      }
      await search(page, id);
      await sees(page, ".empty", `from height ${earliest}, below which this node is pruned`);
      await search(page, firstHash);
      await sees(page, ".heading .badge", "pruned");

      await visit(page, `blocks?from=${earliest + 1}`);
      assert.equal(await page.locator("tr", { hasText: "pruned" }).count(), 23);
      await follow(`${earliest - 1}`);
      await sees(page, ".heading", new RegExp(`Block ${earliest - 1}\\s*pruned`));
      await sees(page, ".empty", `It has the blocks from height ${earliest} on`);
      await sees(page, ".facts", ADDRESS);
      await sees(page, "#state", "synced");
      assert.equal(await page.locator(".bad:visible").count(), 0);
      await photograph(page, `pruned-${name}`);
      await follow(new RegExp(`^${earliest}$`));
      await sees(page, ".heading", "confirmed");
    });
  });

  await t.test("on the node that has joined", async (t) => {
    await statusOnce(joined, (status) => status.height === 1219 && status.phase?.name === "verify");
    const all = await openForAll(t, browser, joined, `address/${ADDRESS}`);
    await all(async ({ page, name }) => {
      await sees(page, "#state", "not verified");
      await sees(page, ".stat", /Balance.*ZPU\s*not verified yet/);
      await sees(page, "#progress", "Stage 5 of 5");
      assert.equal(await page.locator("#state .good").count(), 0);
      await photograph(page, `verify-${name}`);
      await visit(page, "block/1219");
      await sees(page, ".heading .badge", "not verified");
      await visit(page, "blocks?from=5");
      await sees(page, ".empty", "has joined from a snapshot");
      await visit(page, "peers");
      await sees(page, "[data-key=Verified]", "not yet");
    });
    await pruned.stop();
    await all(async ({ page }) => {
      await hurry(page);
      await sees(page, ".empty", "No peers.");
      await sees(page, "#progress", "Stage 5 of 5");
      await seesNo(page, "#progress", " left");
    });
  });
});

test("a node with no peers gives the advice that fits, and a sync its progress", async (t) => {
  const gone = await startNode(t, ["--bootstrap"]);
  await gone.stop();
  const node = await startNode(t, ["--bootnodes", gone.listen_addrs[0]]);
  const status = await statusOnce(node, (status) => status.no_peers.code === "unreachable");
  const all = await openForAll(t, browser, node);
  await all(async ({ page, name }) => {
    await sees(page, "#progress [data-code=unreachable]", status.no_peers.message.slice(0, 30));
    assert.doesNotMatch(await page.locator("#progress").innerText(), /--bootstrap/);
    await photograph(page, `alone-${name}`);
    await visit(page, `address/${ADDRESS}`);
    await sees(page, ".stat", "as of block 0, not synced");

    // A real sync and the first stages of a real join are over too soon to be seen for certain.
    const show = (fields) => {
      const busy = { sync: "syncing", no_peers: null, waiting_for: null, ...fields };
      return changeReplies(page, "status", (real) => ({ ...real, ...busy }));
    };
    const fullSync = { height: 500, sync_target_height: 2000 };
    await show(fullSync);
    await sees(page, "#progress", "1,500 blocks to go, of 2,000.");
    assert.equal(await page.getByRole("progressbar").evaluate((bar) => bar.position), 0.25);
    await show({ ...fullSync, sync_seconds_left: 300 });
    await sees(page, "#progress", "of 2,000, about 5 min left.");

    const phase = {
      description: "proving",
      stage: 2,
      stages: 5,
      done: 1,
      total: 9,
      seconds_left: null,
    };
    await show({ phase, fully_verified: false });
    await sees(page, "#progress", "Stage 2 of 5. This node is proving: 1 of 9. Balances are not");
    await sees(page, ".stat", "not verified yet");
    await show({ phase: { ...phase, seconds_left: 40 }, fully_verified: false });
    await sees(page, "#progress", "1 of 9, about 40 s left.");
  });
});
