// Real nodes on loopback, the wallet, and a browser.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

const PATIENCE_MS = 180_000;
const BINARIES = process.env.ZPU_BINARIES;
const SCREENSHOTS = process.env.ZPU_SCREENSHOTS;
/** The user's settings must not reach the programs. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith("ZPU_")),
);

/** The browser takes it for 127.0.0.1, but gives it none of the trust that it gives localhost. */
export const PROXY_NAME = "node.test";
export const DESKTOP = { viewport: { width: 1280, height: 900 } };
export const PHONE = {
  viewport: { width: 390, height: 740 },
  isMobile: true,
  hasTouch: true,
  deviceScaleFactor: SCREENSHOTS ? 2 : 1,
};
/** Dev account 0. */
export const ADDRESS = "tzpu1qp6ddyj6uw8n7kse75ec9up9w530j64e2qmgzcl2a50ss8f9dftdyalaa58";
/** The flags of a node that makes blocks and reorganisations when it is asked to. */
export const REGTEST = ["--chain", "regtest"];

/** A node, of the dev chain unless `flags` name another. It ends with the test `t`. */
export async function startNode(t, flags, token = null) {
  const folder = await mkdtemp(join(tmpdir(), "zpu-web-"));
  const args = [
    "--json",
    ...(flags.includes("--chain") ? [] : ["--chain", "dev"]),
    "--data-dir",
    folder,
    "--listen",
    "127.0.0.1:0",
    "--log-level",
    "error",
    ...flags,
  ];
  if (token) {
    await writeFile(join(folder, "token"), token);
    args.push("--api-token-file", join(folder, "token"));
  }
  let child, exit;
  const node = {
    folder,
    async start(api = new URL(node.api).host) {
      child = spawn(join(BINARIES, "zpu-node"), [...args, "--api", api], {
        env,
        stdio: ["ignore", "pipe", "inherit"],
      });
      exit = once(child, "exit");
      const announced = once(createInterface(child.stdout), "line", {
        signal: AbortSignal.timeout(PATIENCE_MS),
      });
      const [line] = await Promise.race([announced, exit]);
      assert.equal(typeof line, "string", "the node exited");
      return Object.assign(node, JSON.parse(line));
    },
    signal(name) {
      child.kill(name);
    },
    async stop() {
      child.kill("SIGKILL");
      await exit;
    },
    async cli(...words) {
      const all = ["--json", "--node", node.api, ...words];
      const { stdout } = await promisify(execFile)(join(BINARIES, "zpu-cli"), all, {
        env,
        timeout: PATIENCE_MS,
      });
      return JSON.parse(stdout);
    },
    pay(to, amount, ...words) {
      return node.cli(
        "send",
        "--dev-account",
        "1",
        "--to",
        to,
        "--amount",
        amount,
        "--yes",
        ...words,
      );
    },
    /** Sends `number` payments of 1 ZPU, 2 ZPU and so on. */
    async payMany(to, number) {
      const rows = Array.from({ length: number }, (_, index) => `${to},${index + 1}\n`);
      const sheet = join(await mkdtemp(join(folder, "sheet-")), "payments.csv");
      await writeFile(sheet, rows.join(""));
      return node.cli("send", "--dev-account", "2", "--batch", sheet, "--yes");
    },
    async get(path) {
      return (await fetch(`${node.api}/v1/${path}`)).json();
    },
    /** Mines on regtest. */
    addBlocks(blocks, address = ADDRESS) {
      return node.cli("regtest", "mine", `${blocks}`, "--address", address);
    },
    reorganise(depth) {
      return node.cli("regtest", "reorg", `${depth}`);
    },
    async newAddress(name) {
      return (await node.cli("key", "new", "--unencrypted", join(folder, name))).address;
    },
    mine(blocks, address) {
      return node.cli(
        "mine",
        "--backend",
        "cpu",
        "--threads",
        "1",
        "--max-blocks",
        `${blocks}`,
        "--address",
        address,
      );
    },
  };
  t.after(async () => {
    await node.stop();
    await rm(folder, { recursive: true });
  });
  return node.start("127.0.0.1:0");
}

/** A stock nginx that serves `node` under /zpu, with these lines more. It has an `api`, like a node. */
export async function startProxy(t, node, lines) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const folder = await mkdtemp(join(tmpdir(), "zpu-proxy-"));
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const config = `daemon off; master_process off; pid pid; events {}
    http {
      access_log off;
      ${temporary.map((name) => `${name}_temp_path ${name};`).join(" ")}
      server { listen 127.0.0.1:${port}; location /zpu/ { proxy_pass ${node.api}/; ${lines} } }
    }`;
  await writeFile(join(folder, "nginx.conf"), config);
  const child = spawn(process.env.NGINX, ["-p", folder, "-c", "nginx.conf", "-e", "errors"]);
  const exit = once(child, "exit");
  t.after(async () => {
    child.kill("SIGKILL");
    await exit;
    await rm(folder, { recursive: true });
  });
  const health = () => fetch(`http://127.0.0.1:${port}/zpu/health`).catch(() => null);
  for (let tries = 0; !(await health()); tries += 1) {
    assert.ok(tries < 600 && child.exitCode === null, "nginx did not start");
    await sleep(100);
  }
  return { api: `http://${PROXY_NAME}:${port}/zpu` };
}

export function startBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      `--host-resolver-rules=MAP ${PROXY_NAME} 127.0.0.1`,
    ],
  });
}

/** Opens the node's page. `page.faults` lists script errors, CSP reports and outside requests. */
export async function open(t, browser, node, options = DESKTOP, path = "") {
  const page = await browser.newPage({ ...options, baseURL: `${node.api}/` });
  t.after(() => page.close());
  page.setDefaultTimeout(PATIENCE_MS);
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.stack));
  page.on("console", (message) => {
    // The browser logs every error reply, also those that the page expects from the API, and it
    // asks for the icon again while the node is down.
    const expected =
      message.text().startsWith("Failed to load") &&
      (message.location().url.includes("/v1/") || message.text().includes("CONNECTION_REFUSED"));
    if (message.type() === "error" && !expected) page.faults.push(message.text());
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(`${node.api}/`)) page.faults.push(request.url());
  });
  await page.goto(`./${path}`);
  return page;
}

/** Waits until an element that `selector` matches shows `text`. */
export function sees(page, selector, text) {
  return page.locator(selector, { hasText: text }).first().waitFor();
}

/** Waits until no element that `selector` matches shows `text`. */
export function seesNo(page, selector, text) {
  return page.locator(selector, { hasText: text }).first().waitFor({ state: "detached" });
}

/** Goes to `#/path` as a typed address does, and waits until that page is on show. */
export async function visit(page, path) {
  await page.evaluate(async (hash) => {
    if (location.hash === hash) return;
    const changed = new Promise((resolve) =>
      addEventListener("hashchange", resolve, { once: true }),
    );
    location.hash = hash;
    await changed;
  }, `#/${path}`);
  await settled(page);
}

export function settled(page) {
  return page.locator("#view:not([aria-busy]) h1").waitFor({ state: "attached" });
}

/** Brings the next refresh forward, as coming back to the tab does. */
export function hurry(page) {
  return page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
}

/** Changes the replies of a route, for a state that a real node passes through too quickly. */
export async function changeReplies(page, path, change) {
  await page.route(new RegExp(`/v1/${path}(\\?|$)`), async (route) => {
    try {
      const request = route.request();
      const { authorization } = request.headers();
      const reply = await fetch(request.url(), { headers: authorization ? { authorization } : {} });
      const json = await reply.json();
      await route.fulfill({ json: change(json) });
    } catch (error) {
      // The test has ended, and its node with it.
      if (error.message !== "fetch failed" && !page.isClosed()) throw error;
    }
  });
  await hurry(page);
}

export async function search(page, text) {
  await page.getByRole("searchbox").fill(text);
  await page.getByRole("searchbox").press("Enter");
}

export async function photograph(page, name) {
  if (SCREENSHOTS)
    await page.screenshot({ path: join(SCREENSHOTS, `${name}.png`), fullPage: true });
}
