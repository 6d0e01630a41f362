// The search, with text as people really paste it.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { openForAll } from "./readers.js";
import { REGTEST, search, sees, startBrowser, startNode, visit } from "./support.js";

const MARKUP = '<img src="x" onerror="alert(1)">';

const browser = await startBrowser();
after(() => browser.close());

test("search finds each kind of thing, and says why it cannot find another", async (t) => {
  const node = await startNode(t, REGTEST);
  const payee = await node.newAddress("payee");
  const replaced = await node.pay(payee, "1");
  const { id } = await node.pay(payee, "1", "--nonce", "0", "--fee", "0.002", "--replace");
  const { genesis_hash: genesis } = await node.get("status");
  const [start, end] = [id.slice(0, 40), id.slice(40)];
  const cases = [
    [" 0 ", "h1", "Block 0"],
    [id.toUpperCase(), ".heading", id],
    [genesis, "h1", "Block 0"],
    [`“${start}\n${end}”.`, ".heading", id],
    [payee.toUpperCase(), ".heading", payee],
    [`\u200b'${start}\u200b${end}'`, ".heading", id],
    [`T${payee.slice(1)}`, ".heading", payee],
    [payee.slice(0, -1), ".empty", "64 characters"],
    ["f".repeat(64), ".empty", "neither pooled nor on the best chain. No block has this hash"],
    [MARKUP, ".empty", MARKUP],
    ["12 19", ".empty", "is not a height"],
    ["#0", "h1", "Block 0"],
    ["1 219", ".empty", "There is no block 1219"],
  ];
  const all = await openForAll(t, browser, node);
  await all(async ({ page, follow }) => {
    for (const [text, selector, expected] of cases) {
      await search(page, text);
      await sees(page, selector, expected);
    }
    await page.goBack();
    await sees(page, "h1", "Block 0");

    await search(page, replaced.id);
    await sees(page, ".heading .badge", "replaced");
    await follow(id);
    await sees(page, ".heading", /pending/);
    // A link that was typed by hand may have the capital too.
    await visit(page, `address/T${payee.slice(1)}`);
    assert.equal(await page.locator("#view h1").innerText(), "Address");
  });
});
