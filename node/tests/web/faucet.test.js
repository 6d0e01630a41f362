// The faucet's page, under a prefix behind nginx.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import {
  DESKTOP,
  PHONE,
  open,
  photograph,
  sees,
  startBrowser,
  startNode,
  startProxy,
} from "./support.js";

const DARK_PHONE = { ...PHONE, viewport: { width: 390, height: 844 }, colorScheme: "dark" };

let browser;
before(async () => {
  browser = await startBrowser();
});
after(() => browser.close());

/** A faucet that pays from the node's key file of this name. It has an `api`, like a node. */
async function startFaucet(t, node, key) {
  const args = ["--json", "--log-level", "error", "--node", node.api, "faucet", "serve"];
  args.push("--key", join(node.folder, key), "--data-dir", node.folder);
  args.push("--listen", "127.0.0.1:0", "--trusted-proxy", "127.0.0.1", "--amount", "2.5");
  const child = spawn(join(process.env.ZPU_BINARIES, "zpu-cli"), args, {
    env: {},
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exit = once(child, "exit");
  t.after(async () => {
    child.kill("SIGKILL");
    await exit;
  });
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exit]);
  assert.equal(typeof line, "string", "the faucet exited");
  return { api: JSON.parse(line).url.replace(/\/$/, "") };
}

async function claim(page, address) {
  await page.getByLabel("Your address").fill(address);
  await page.getByRole("button", { name: "Get coins" }).click();
}

test("the faucet's page follows a claim to its block, and says why it refuses one", async (t) => {
  const node = await startNode(t, ["--bootstrap"]);
  const own = await node.newAddress("faucet.key");
  const first = await node.newAddress("first.key");
  const second = await node.newAddress("second.key");
  await node.pay(own, "6");
  await node.mine(1, first);
  const faucet = await startFaucet(t, node, "faucet.key");
  const proxy = await startProxy(t, faucet, "proxy_set_header X-Forwarded-For $remote_addr;");

  const page = await open(t, browser, proxy, DESKTOP);
  await sees(page, "#offer", "Get 2.5 ZPU");
  await sees(page, "#command", `zpu-cli faucet get ${proxy.api}/ --address my.wallet`);
  await claim(page, "<img src=x>");
  await sees(page, "#error", "That address cannot be paid");
  await claim(page, ` ${first} `);
  await sees(page, "#claim", "Sent.");
  await node.mine(1, first);
  await sees(page, "#claim", "Your 2.5 ZPU are in block");
  const id = await page.locator("#claim-id").textContent();
  assert.equal((await node.cli("tx", id)).to, first);
  await photograph(page, "faucet");

  const phone = await open(t, browser, proxy, DARK_PHONE);
  await claim(phone, first);
  await sees(phone, "#error", "come back in");
  await sees(phone, "#claim", id);
  await photograph(phone, "faucet-phone");
  await claim(phone, second);
  await sees(phone, "#notice", "The faucet is dry");
  assert.ok(await phone.getByRole("button").isDisabled());
  assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), 390);
  await photograph(phone, "faucet-dry");
  assert.deepEqual([...page.faults, ...phone.faults], []);
});
