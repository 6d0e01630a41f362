// The farm, the node's own workers, and the blocks that they found.

import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, brief, count, span, whole, zpu } from "../format.js";
import {
  badge,
  card,
  columns,
  empty,
  facts,
  heading,
  link,
  note,
  stats,
  table,
} from "../widgets.js";
import { rigList, totals } from "./farm.js";

const LISTED = 25;

export async function mining({ status, query }) {
  const pool = await get(["mining"]);
  const rigs = (pool.farm.stratum || pool.rigs.length > 0) && rigList(pool.rigs, query);
  if (!pool.enabled && rigs) return [heading("Mining"), totals(pool), rigs];
  if (!pool.enabled) {
    const code = (text) => h("code", {}, text);
    const advice = empty(
      "This node does not mine. Start it with ",
      code("--mine --coinbase ADDRESS"),
      ", or point ",
      code("zpu-cli mine"),
      " at it. With ",
      code("--stratum HOST:PORT"),
      ", its rigs are listed here.",
    );
    return [heading("Mining"), h("div", { class: "card" }, advice)];
  }
  const powers = pool.devices.map((device) => device.power_w).filter((watts) => watts !== null);
  const power = powers.length > 0 ? watts(powers.reduce((sum, each) => sum + each)) : "–";
  const isStopped = !pool.mining && status.warnings.some(({ code }) => code === "workers");
  const runningState = pool.mining ? "mining" : "waiting";
  const state = pool.paused ? "paused" : isStopped ? "stopped" : runningState;
  const period = `since the node started, ${span((Date.now() - pool.since_ms) / 1000)} ago`;
  const rewards = new Map(pool.rewards.map(({ hash, amount }) => [hash, amount]));
  const reward = ({ hash, fate }) =>
    fate === "accepted" && rewards.has(hash) ? zpu(rewards.get(hash)) : "–";
  return [
    heading(
      "Mining",
      badge(state),
      pool.coinbase && link("address", pool.coinbase, `pays ${pool.coinbase}`),
    ),
    isStopped && h("p", { class: "notice bad" }, "Mining has stopped: no worker is running."),
    pool.paused &&
      h(
        "p",
        { class: "notice warn" },
        "The node's workers are paused. Start them with ",
        h("code", {}, "zpu-cli mining resume"),
        ".",
      ),
    state === "waiting" &&
      status.sync !== "synced" &&
      h("p", { class: "notice warn" }, "Mining starts once the node has caught up with a peer."),
    totals(pool),
    rigs,
    h("h2", {}, "This node's workers"),
    stats(
      ["Rate", brief(pool.attempts_per_s), "attempts a second"],
      [
        "Power",
        power,
        powers.length > 0 ? `of ${count(powers.length, "device")}` : "no device reports it",
      ],
      ["Earned", zpu(pool.earned), period],
      ["Blocks found", whole(pool.accepted), `in that time; ${whole(pool.orphaned)} orphaned`],
      ["Rejected", whole(pool.rejected), `${whole(pool.stale)} stale`],
    ),
    columns(pool.devices.map(device)),
    card(
      "Found blocks",
      note("newest first"),
      table(pool.found.slice(0, LISTED), "None yet.", [
        ["Height", (block) => link("block", block.hash, whole(block.height))],
        ["Hash", (block) => link("block", block.hash), "wide"],
        ["Age", (block) => ago(block.found_at_ms), "wide"],
        ["Worker", (block) => block.device, "wide"],
        ["Reward", reward, "number"],
        ["Fate", (block) => badge(block.fate), "number"],
      ]),
    ),
  ];
}

function watts(value) {
  return `${whole(Math.round(value))} W`;
}

function device(worker) {
  return card(
    `Worker ${worker.index}: ${worker.name}`,
    badge(worker.state),
    facts(
      ["Rate", `${brief(worker.attempts_per_s)} attempts/s`],
      ["Path", [worker.backend, worker.path].filter(Boolean).join(" · ")],
      ["Power", worker.power_w !== null && watts(worker.power_w)],
      ["Temperature", worker.temperature_c !== null && `${Math.round(worker.temperature_c)} °C`],
      ["Record", `${count(worker.accepted, "block")}, ${count(worker.errors, "error")}`],
      ["Doing", worker.detail],
      ["Last error", worker.last_error && h("span", { class: "bad" }, worker.last_error)],
    ),
  );
}
