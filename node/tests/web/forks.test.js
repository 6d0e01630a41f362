// Reorganisations, branches, and blocks that a pin has made final.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";

import { openForAll } from "./readers.js";
import {
  ADDRESS,
  REGTEST,
  hurry,
  photograph,
  sees,
  startBrowser,
  startNode,
  visit,
} from "./support.js";

const browser = await startBrowser();
after(() => browser.close());

test("a reorganisation stays on record, with its branch and its payments", async (t) => {
  const node = await startNode(t, REGTEST);
  await node.addBlocks(2);
  const { id } = await node.pay(ADDRESS, "12.345");
  const { best_hash: oldTip } = await node.addBlocks(3);
  const all = await openForAll(t, browser, node, "forks");
  await all(async ({ page }) => {
    await sees(page, ".empty", "No block has left this node's best chain.");
    await sees(page, ".empty", "This node follows no pin");
  });

  await node.reorganise(3);
  await all(async ({ page, name, follow }) => {
    await sees(page, ".stat", /The deepest\s*3 blocks/);
    await sees(page, ".stat", /Stale blocks\s*3/);
    await sees(page, "[data-key='Known branches'] tr", /side branch523 blocks/);
    await photograph(page, `forks-${name}`);
    await follow("#1");
    await sees(page, "tr", /returned.*12.345 ZPU/);
    await page.getByTitle(id).waitFor();
    await photograph(page, `reorganisation-${name}`);
    await follow(oldTip);
    await sees(page, ".heading .badge", "off the best chain");
    await visit(page, "reorganisation/2");
    await sees(page, ".empty", "no record of reorganisation 2");
  });
});

test("blocks and payments under the steward's pin are final", async (t) => {
  const plain = await startNode(t, REGTEST);
  const steward = await plain.newAddress("steward");
  const spec = join(plain.folder, "stewarded.toml");
  const rules = await (await fetch(`${plain.api}/v1/spec`)).text();
  await writeFile(spec, `steward = "${steward}"\n${rules}`);
  const node = await startNode(t, ["--chain", spec]);
  const { id } = await node.pay(ADDRESS, "1");
  await node.addBlocks(3);
  const all = await openForAll(t, browser, node, `tx/${id}`);
  await all(({ page }) => sees(page, ".heading .badge", "confirmed"));

  const key = join(plain.folder, "steward");
  await node.cli("checkpoint", "sign", "--key", key, "--height", "2", "--yes");
  await all(async ({ page, name, follow }) => {
    await hurry(page);
    await sees(page, ".heading .badge", "final");
    await follow(ADDRESS);
    await sees(page, "tr", /received final/);
    await visit(page, "block/2");
    await sees(page, ".heading .badge", "final");
    await follow("Next block");
    await sees(page, ".heading .badge", "confirmed");
    await follow("Blocks");
    assert.equal(await page.locator("tr", { hasText: "final" }).count(), 3);
    await follow("Forks");
    await sees(page, ".stat", /Final up to\s*2\s*1 block below/);
    await sees(page, "[data-key='The latest pin']", new RegExp(`final.*${steward}`));
    await photograph(page, `pinned-${name}`);
  });
});
