// The page never shows a stale figure as current.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { openForAll } from "./readers.js";
import {
  REGTEST,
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

function firstCells(page) {
  return page.locator("tbody td:first-child").allInnerTexts();
}

test("a reorganisation reaches every figure, wherever the pointer or the focus is", async (t) => {
  const node = await startNode(t, REGTEST);
  const payee = await node.newAddress("payee");
  const { id } = await node.pay(payee, "12.345");
  await node.addBlocks(1);
  const all = await openForAll(t, browser, node, `tx/${id}`);
  await all(async ({ page, follow, rest }) => {
    await follow(payee);
    await sees(page, ".stat", /Balance\s*12.345 ZPU\s*confirmed/);
    await rest(page.getByTitle(id));
  });

  await node.reorganise(1);
  await all(async ({ page, name, holdsLists, leave }) => {
    await sees(page, ".stat", /Balance\s*0 ZPU/);
    await sees(page, "[data-key='Waiting for a block'] tr", /pending.*\+12.345 ZPU/);
    assert.doesNotMatch(await page.locator("[data-key=History]").innerText(), /12.345|received/);
    await photograph(page, `held-${name}`);
    if (name === "keyboard") {
      await sees(page, "tr.gone:focus-within", "No longer on this page");
      await sees(page, ".held", "Rows keep their order");
    }
    if (holdsLists) await leave();
    await sees(page, ".empty", "No transfers or rewards.");
  });

  const { best_hash: hash } = await node.addBlocks(1);
  await all(async ({ page, rest }) => {
    await visit(page, `block/${hash}`);
    await sees(page, ".heading .badge", "confirmed");
    await rest(page.getByTitle(id));
  });
  await node.reorganise(1);
  await all(async ({ page, rest }) => {
    await hurry(page);
    await sees(page, ".heading .badge", "off the best chain");
    await sees(page, ".facts", "None: another branch has replaced this block.");
    await visit(page, "mempool");
    await sees(page, ".stat", /Pending\s*1/);
    await rest(page.getByTitle(id));
  });
  await node.addBlocks(1);
  await all(async ({ page, holdsLists }) => {
    await hurry(page);
    await sees(page, ".stat", /Pending\s*0/);
    await seesNo(page, "tr", "pending");
    if (holdsLists) await sees(page, "tr.gone", "No longer waiting");
  });

  await node.cli("peers", "ban", "192.0.2.7");
  await all(async ({ page, name }) => {
    await visit(page, "peers");
    if (name === "pointer") await page.getByText("192.0.2.7").hover();
    await sees(page, "[data-key=Banned] tr", /192.0.2.7.*in 24 h/);
  });
  await node.cli("peers", "unban", "192.0.2.7");
  await all(async ({ page, name }) => {
    await hurry(page);
    await seesNo(page, "tr", "in 24 h");
    if (name === "pointer") await sees(page, "tr.gone", "No longer banned");
  });
});

test("only the order of rows holds still, and the list says so", async (t) => {
  const node = await startNode(t, REGTEST);
  const miner = await node.newAddress("miner");
  await node.addBlocks(30, miner);
  const all = await openForAll(t, browser, node);
  let tip = 30;
  for (const path of ["", "blocks", `address/${miner}`]) {
    const before = new Map();
    await all(async ({ page, name, rest }) => {
      await visit(page, path);
      await sees(page, "tbody tr:first-child td:first-child", `${tip}`);
      await rest(page.locator("tbody a").first());
      before.set(name, await firstCells(page));
    });
    await node.addBlocks(2, miner);
    tip += 2;
    await all(async ({ page, name, holdsLists, leave }) => {
      await hurry(page);
      if (holdsLists) {
        await sees(page, ".held", "2 new rows to come");
        assert.deepEqual(await firstCells(page), before.get(name));
        // Those that the new rows have pushed off the page are still current.
        assert.equal(await page.locator("tr.gone").count(), 0);
      }
      if (path.startsWith("address")) await sees(page, ".stat", `${10 * tip} ZPU`);
      await leave();
      await sees(page, "tbody tr:first-child td:first-child", `${tip}`);
      await seesNo(page, ".held", "");
    });
  }
});

test("ages go by the node's clock, and a node that hangs is not shown as synced", async (t) => {
  const node = await startNode(t, REGTEST);
  await node.addBlocks(1);
  const all = await openForAll(t, browser, node);
  await all(async ({ page }) => {
    for (const offMs of [300_000, -300_000]) {
      await page.clock.setSystemTime(Date.now() + offMs);
      await visit(page, "block/0");
      await visit(page, "block/1");
      await sees(page, "[data-key=Time]", /UTC \((just now|\d+ s ago)\)/);
    }
    await sees(page, "#state", "synced");
    // Once its request has timed out the page says "offline", so every state on the way is kept.
    await page.locator("#state").evaluate((state) => {
      window.statesShown = [];
      const observer = new MutationObserver(() => window.statesShown.push(state.textContent));
      observer.observe(state, { childList: true, characterData: true, subtree: true });
    });
  });

  node.signal("SIGSTOP");
  await all(async ({ page, name }) => {
    await hurry(page);
    await page.clock.runFor(3000);
    const statesShown = await page.evaluate(() => window.statesShown);
    assert.ok(statesShown.includes("not answering"), `it showed: ${statesShown}`);
    assert.doesNotMatch(await page.locator("#state").innerText(), /synced/);
    await sees(page, "#trouble", /What is shown is from .* UTC, and may have changed/);
    const filter = await page.locator("#view").evaluate((view) => getComputedStyle(view).filter);
    assert.equal(filter, "grayscale(1)");
    await photograph(page, `hung-${name}`);
  });
  node.signal("SIGCONT");
  await all(async ({ page }) => {
    await sees(page, "body:not(.stale) #state", "synced");
    assert.equal(await page.locator("#trouble").isHidden(), true);
  });
});
