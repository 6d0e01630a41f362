// The report of a devnet's experiment, opened as a file with no network.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { DESKTOP, PHONE, photograph, startBrowser } from "./support.js";

const DESCRIPTION = "<img src=x onerror=alert(1)> & </p>";
const SCENARIO = `
description = "${DESCRIPTION}"
seconds = 5
delay_ms = 50
nodes = [{ name = "big", max_rate = 15000 }, { name = "small", max_rate = 10000 }]
events = [{ at = 1, partition = [["big"]] }, { at = 4, heal = true }]
`;

test("the report loads nothing, fits a phone, and shows the figures of the run", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "zpu-report-"));
  t.after(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, "split.toml"), SCENARIO);
  const devnet = join(process.env.ZPU_BINARIES, "zpu-devnet");
  await promisify(execFile)(devnet, ["run", join(folder, "split.toml"), "--out", folder]);
  const summary = JSON.parse(await readFile(join(folder, "summary.json"), "utf8"));
  const url = pathToFileURL(join(folder, "report.html")).href;

  const browser = await startBrowser();
  t.after(() => browser.close());
  for (const [name, options] of [
    ["desktop", DESKTOP],
    ["phone", { ...PHONE, colorScheme: "dark" }],
  ]) {
    const page = await browser.newPage({ ...options, offline: true });
    const faults = [];
    page.on("console", (message) => faults.push(message.text()));
    page.on("request", (request) => request.url() === url || faults.push(request.url()));
    await page.goto(url);

    assert.equal(await page.locator("h1 + p").textContent(), DESCRIPTION);
    const tile = page.locator(".tiles div", { hasText: "Best chain" }).locator("strong");
    assert.equal(await tile.textContent(), `${summary.blocks}`);
    assert.equal(await page.getByRole("img").count(), 6);
    const heights = page.getByRole("img", { name: "Height" });
    assert.ok((await heights.locator(".line").first().boundingBox()).height > 20);
    assert.equal(await heights.locator(".event").count(), 2);
    assert.equal(await page.locator("svg.share").count(), 2);
    assert.equal(await page.locator(".notice.doubt").count(), summary.trusted ? 0 : 1);
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    assert.ok(width <= options.viewport.width, `it is ${width} pixels wide`);
    assert.deepEqual(faults, []);
    await photograph(page, `report-${name}`);
  }
});
