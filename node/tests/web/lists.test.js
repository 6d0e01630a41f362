// Turning the pages of lists, keeping one's place, and what blocks and addresses show.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { openForAll } from "./readers.js";
import { REGTEST, hurry, photograph, sees, startBrowser, startNode, visit } from "./support.js";

const browser = await startBrowser();
after(() => browser.close());

async function heights(page) {
  return (await page.locator("tbody td:first-child").allInnerTexts()).map(Number);
}

function focused(page) {
  return page.evaluate(() => document.activeElement.textContent);
}

function scrolled(page) {
  return page.evaluate(() => scrollY);
}

test("every payment can be reached, and the reader's place is kept", async (t) => {
  const node = await startNode(t, REGTEST);
  const [first, last] = [await node.newAddress("first"), await node.newAddress("last")];
  await node.payMany(first, 149);
  const { id } = await node.pay(last, "2");
  const all = await openForAll(t, browser, node, `address/${last}`);
  await all(async ({ page, follow }) => {
    await page.getByTitle(id).waitFor();
    await follow("Mempool");
    await sees(page, ".top", "1 to 100 of 150");
    await follow("Later");
    await sees(page, ".top", "101 to 150 of 150");
    await page.getByTitle(id).waitFor();
  });

  // The second page empties, while the first does not.
  await node.addBlocks(1);
  await node.payMany(last, 3);
  await all(async ({ page, follow, leave }) => {
    await leave();
    await hurry(page);
    await sees(page, ".top", "1 to 3 of 3");
    await visit(page, "block/1?offset=500");
    await sees(page, ".top", "101 to 150 of 150");

    await visit(page, "block/1");
    await page.evaluate(() => scrollTo(0, 900));
    await page
      .getByRole("link", { name: "Later" })
      .evaluate((link) => link.focus({ preventScroll: true }));
    await page.keyboard.press("Enter");
    await sees(page, ".top", "51 to 100 of 150");
    assert.ok((await scrolled(page)) >= 900);
    await follow("Later");
    await sees(page, ".top", "101 to 150 of 150");
    assert.ok((await scrolled(page)) >= 900);
    assert.equal(await focused(page), "Later →");
  });

  await all(async ({ page, use }) => {
    const payment = page.locator("tbody tr:nth-child(30) a").first();
    const name = await payment.innerText();
    await payment.evaluate((link) => link.scrollIntoView({ block: "center" }));
    const place = await scrolled(page);
    await use(payment);
    await sees(page, "h1:focus", "Transaction");
    assert.equal(await scrolled(page), 0);
    await page.goBack();
    await sees(page, "tbody tr:nth-child(30) a:focus", name);
    assert.equal(await scrolled(page), place);
    await page.reload();
    await sees(page, "tbody tr:nth-child(30) a:focus", name);
    assert.equal(await scrolled(page), place);
  });
});

test("the pages of blocks and of a history neither repeat nor skip, both ways", async (t) => {
  const node = await startNode(t, REGTEST);
  const miner = await node.newAddress("miner");
  await node.addBlocks(60, miner);
  const from = (top, length) => Array.from({ length }, (_, index) => top - index);
  const all = await openForAll(t, browser, node);
  let tip = 60;
  for (const path of ["blocks", `address/${miner}`]) {
    const top = tip;
    await all(async ({ page, follow }) => {
      await visit(page, path);
      assert.deepEqual(await heights(page), from(top, 25));
      await follow("Older");
      assert.deepEqual(await heights(page), from(top - 25, 25));
      await follow("Older");
      assert.equal((await heights(page))[0], top - 50);
    });
    await node.addBlocks(3, miner);
    tip += 3;
    await all(async ({ page, follow }) => {
      await follow("Newer");
      assert.deepEqual(await heights(page), from(top - 25, 25));
      await follow("Newer");
      assert.deepEqual(await heights(page), from(top, 25));
      await follow("Newer");
      assert.deepEqual((await heights(page)).slice(0, 3), from(tip, 3));
      assert.equal(await page.getByRole("link", { name: "Newer" }).getAttribute("href"), null);
    });
  }
});

test("long amounts stay whole, every field can be seen, and badges can be read", async (t) => {
  const node = await startNode(t, REGTEST);
  const payee = await node.newAddress("payee");
  const fee = ["--fee", "0.5", "--max-fee", "0.5"];
  const { from, id } = await node.pay(payee, "123456.12345678", ...fee);
  await node.addBlocks(1, payee);
  await node.pay(payee, "654321.12345678");
  const all = await openForAll(t, browser, node, "block/1");
  await all(({ page }) =>
    sees(page, ".facts", "10.5 ZPU: 10 ZPU of new coins and 0.5 ZPU in fees"),
  );
  // Every step ends with the checks of the layout.
  for (const path of ["", "blocks", "mempool", `tx/${id}`, `address/${payee}`, `address/${from}`]) {
    await all(({ page }) => visit(page, path));
  }
  await all(async ({ page, name }) => {
    await sees(page, "tr", /genesis.*\+1,000,000 ZPU/);
    await sees(page, ".remark", "first balance");
    await sees(page, "tr", /pending.*−654,321.12445678 ZPU/);
    await sees(page, "tr", /(just now|ago)sent.*tzpu1.*−123,456.62345678 ZPU/);
    await photograph(page, `waiting-${name}`);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      assert.ok((await page.evaluate(lowestContrast)) >= 4.5);
    }
  });
});

/** WCAG's ratio for the faintest badge, of every tone on each background. It runs in the browser. */
function lowestContrast() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (...layers) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const ratios = [];
  for (const ground of [document.body, document.querySelector(".card")]) {
    for (const tone of ["good", "warn", "bad", "muted"]) {
      const badge = ground.appendChild(document.createElement("span"));
      badge.className = `badge ${tone}`;
      const { color, backgroundColor } = getComputedStyle(badge);
      const text = luminance(color) + 0.05;
      const behind = luminance(getComputedStyle(ground).backgroundColor, backgroundColor) + 0.05;
      ratios.push(Math.max(text / behind, behind / text));
      badge.remove();
    }
  }
  return Math.min(...ratios);
}
