// Lists that change under the reader, and what blocks and addresses show.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { PHONE, open, photograph, sees, startBrowser, startNode } from "./support.js";

const browser = await startBrowser();
after(() => browser.close());

async function heights(page) {
  return (await page.locator("tbody td:first-child").allInnerTexts()).map(Number);
}

/** Follows a pager's link, and gives the heights on the page that it leads to. */
async function turn(page, name) {
  const before = (await heights(page))[0];
  await page.getByRole("link", { name }).click();
  await page.waitForFunction(
    (top) => document.querySelector("tbody td").textContent !== `${top}`,
    before,
  );
  return heights(page);
}

/** Waits for a refresh that began after now, and has been drawn. */
async function refreshed(page) {
  for (let count = 0; count < 2; count += 1) await page.waitForRequest("**/v1/status*");
}

test("every pooled payment can be reached, from the mempool and from its address", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const [first, last] = [await node.newAddress("first"), await node.newAddress("last")];
  for (let count = 0; count < 149; count += 1) await node.pay(first, "1");
  const { id } = await node.pay(last, "2");
  const page = await open(t, browser, node);
  await page.goto(`/#/address/${last}`);
  await page.getByTitle(id).waitFor();
  await page.getByRole("link", { name: "Mempool" }).click();
  await sees(page, ".top", "1 to 100 of 150");
  await page.getByRole("link", { name: "Later" }).click();
  await sees(page, ".top", "101 to 150 of 150");
  await page.getByTitle(id).waitFor();
  assert.deepEqual(page.faults, []);
});

test("rows hold still under the pointer and the focus, and pages neither repeat nor skip", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const miner = await node.newAddress("miner");
  await node.mine(27, miner);
  const page = await open(t, browser, node);
  await page.getByRole("link", { name: "Blocks", exact: true }).click();
  await sees(page, ".pager", "Older");
  const row = page.locator("tbody a").first();
  const holds = [
    [() => row.hover(), () => page.mouse.move(0, 0)],
    [() => row.focus(), () => row.blur()],
  ];
  for (const [hold, release] of holds) {
    await hold();
    const before = await heights(page);
    await node.mine(1, miner);
    await refreshed(page);
    assert.deepEqual(await heights(page), before);
    await release();
    await sees(page, "tbody tr:first-child td:first-child", `${before[0] + 1}`);
  }

  const newest = await heights(page);
  const older = await turn(page, "Older");
  assert.equal(older[0], newest.at(-1) - 1);
  await node.mine(3, miner);
  await page.mouse.move(0, 0);
  assert.deepEqual(await turn(page, "Newer"), newest);
  assert.deepEqual(
    await turn(page, "Newer"),
    [3, 2, 1].map((step) => newest[0] + step),
  );
  assert.deepEqual(page.faults, []);
});

test("fees, an orphan and a balance from genesis are right and explained, also on a phone", async (t) => {
  const [node, rival] = [await startNode(t, ["--bootstrap"]), await startNode(t, ["--bootstrap"])];
  const payee = await node.newAddress("payee");
  const fee = ["--fee", "0.5", "--max-fee", "0.5"];
  const { from } = await node.pay(payee, "123456.12345678", ...fee);
  await node.mine(1, payee);
  const { hash } = await node.cli("block", "1");
  const page = await open(t, browser, node, PHONE);
  await page.goto(`/#/block/${hash}`);
  await sees(page, ".facts", "10.5 ZPU: 10 ZPU of new coins and 0.5 ZPU in fees");

  await node.pay(payee, "654321.12345678");
  await page.goto(`/#/address/${from}`);
  await sees(page, "tr", /genesis.*\+1,000,000 ZPU/);
  await sees(page, ".remark", "first balance");
  // Locators wait for what is visible.
  await sees(page, "td .badge", "pending");
  await sees(page, "td .badge", "sent");
  await sees(page, "td", "−654,321.12445678 ZPU");
  const boxes = await page
    .locator("html, .scroll")
    .evaluateAll((all) => all.map((box) => box.scrollWidth - box.clientWidth));
  assert.deepEqual(boxes, [0, 0, 0]);
  await photograph(page, "phone-waiting");

  await rival.mine(4, from);
  for (const height of [1, 2, 3, 4]) {
    const body = await (await fetch(`${rival.api}/v1/blocks/${height}/raw`)).text();
    await fetch(`${node.api}/v1/blocks`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body,
    });
  }
  await page.goto(`/#/block/${hash}`);
  await sees(page, ".facts", "None: a heavier branch has replaced this block.");
  assert.deepEqual(page.faults, []);
});
