// The explorer's views, on the public listener.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";

import { openForAll } from "./readers.js";
import {
  ADDRESS,
  REGTEST,
  changeReplies,
  open,
  photograph,
  sees,
  startBrowser,
  startNode,
  visit,
} from "./support.js";

const FAUCET = "https://faucet.example.org/a'b";

const browser = await startBrowser();
after(() => browser.close());

/** Follows a link that saves a file, and gives the file's text. */
async function download({ page, use }, format) {
  const saving = page.waitForEvent("download");
  await use(page.getByRole("link", { name: format }));
  return readFile(await (await saving).path(), "utf8");
}

test("the statistics agree with the chain, and the public page asks for nothing private", async (t) => {
  const node = await startNode(t, [
    ...REGTEST,
    "--explorer",
    "127.0.0.1:0",
    "--faucet-url",
    FAUCET,
  ]);
  const [large, small] = [await node.newAddress("large"), await node.newAddress("small")];
  await node.pay(large, "900000.12345678");
  await node.pay(small, "1");
  await node.addBlocks(6, large);
  await node.addBlocks(4, small);
  const explorer = { api: node.explorer };
  const all = await openForAll(t, browser, explorer);
  const asked = new Set();

  await all(async (reader) => {
    const { page, name, follow } = reader;
    page.on("request", (request) => asked.add(new URL(request.url()).pathname));
    await follow("Charts");
    for (const period of ["Hour", "Week", "Month", "All", "Day"]) {
      await follow(period);
      await sees(page, ".periods [aria-current]:focus", period);
      await sees(page, ".stat", /Blocks\s*10\s*in this period/);
      await sees(page, ".stat", /Payments\s*2\s*in this period/);
      await sees(page, ".stat", /Fees\s*0.002 ZPU/);
    }
    assert.equal(await page.locator(".chart").count(), 5);
    await photograph(page, `charts-${name}`);
    const series = JSON.parse(await download(reader, "JSON"));
    assert.equal(series.period, "day");
    const sheet = await download(reader, "CSV");
    assert.equal(sheet.trim().split("\n").length, series.points.length + 1);

    await follow("Supply");
    await sees(page, ".stat", /Issued so far\s*10,000,100 ZPU/);
    await sees(page, ".stat", /Reward\s*10 ZPU/);
    await sees(page, "[data-key='Next halving']", /Reward from then\s*5 ZPU/);
    await sees(page, "[data-key='Next upgrade']", "plans none");
    await follow("Hour");
    assert.equal(await page.locator(".chart").count(), 2);
    await photograph(page, `supply-${name}`);

    await follow("Accounts");
    await sees(page, ".stat", /Accounts\s*12/);
    await sees(page, "tr:nth-child(10)", /900,060.12545678 ZPU9%/);
    assert.match(await download(reader, "CSV"), new RegExp(`${large},900060.12545678`));
    await photograph(page, `accounts-${name}`);

    await follow("Join");
    await sees(page, ".command", `zpu-node --chain ${node.explorer}/v1/spec`);
    await sees(
      page,
      ".command",
      "zpu-cli faucet get 'https://faucet.example.org/a'\\''b' --address",
    );
    assert.equal(await page.getByRole("link", { name: "its page" }).getAttribute("href"), FAUCET);
    await photograph(page, `join-${name}`);

    for (const title of ["Peers", "Mining", "Metrics"]) {
      assert.equal(await page.getByRole("link", { name: title, exact: true }).count(), 0);
    }
    for (const path of ["peers", "mining", "raw/metrics"]) {
      await visit(page, path);
      await sees(page, ".empty", "There is no such page.");
    }

    await follow("Miners");
    await sees(page, "tbody tr:first-child", /6over half 60%/);
    await sees(page, ".notice", "One address mined 60%");
    assert.match(await download(reader, "CSV"), new RegExp(`${small},4`));
    await photograph(page, `miners-${name}`);
  });
  assert.deepEqual(
    [...asked].filter((path) => /peers|mining|metrics/.test(path)),
    [],
  );

  // Five blocks of a third miner replace the small one's four.
  await node.reorganise(4);
  await all(async ({ page, leave }) => {
    await leave();
    await sees(page, "tbody tr:first-child", "54.5%");
    assert.equal(await page.getByTitle(small).count(), 0);
  });
});

test("statistics say what they leave out, and their numbers can be saved with a token", async (t) => {
  const token = "a-long-enough-token-for-a-test";
  const page = await open(t, browser, await startNode(t, REGTEST, token), undefined, "#/accounts");
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Unlock" }).click();
  assert.match(await download({ page, use: (link) => link.click() }, "CSV"), new RegExp(ADDRESS));
  for (const path of ["charts", "supply", "miners"]) {
    await visit(page, path);
    await sees(page, ".empty", /too few blocks|No block has been mined/);
  }

  // A short chain is counted too quickly to be seen at it.
  await visit(page, "charts");
  await changeReplies(page, "stats/series", (real) => ({
    ...real,
    coverage: { ...real.coverage, building: true, progress: 0.25, to_height: 1500 },
  }));
  await sees(page, "#view .notice", "still adding up its blocks, and has reached 1,500");
  assert.deepEqual(page.faults, []);
});
