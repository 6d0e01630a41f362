// The farm, the node's own workers, and the blocks that they found.

import { get } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, ago, attempts, count, secondsSince, span, whole, zpu } from "../format.js";
import { list } from "../lists.js";
import {
  attemptsTile,
  badge,
  card,
  code,
  columns,
  facts,
  heading,
  link,
  messagePage,
  nodeMessage,
  note,
  notice,
  tile,
  tiles,
} from "../widgets.js";
import { rigsCard, totals } from "./farm.js";

const LISTED = 25;

export async function mining({ status, query }) {
  const report = await get(["mining"]);
  const { farm, rigs } = report;
  const hasRigs = farm.stratum || rigs.length > 0;
  if (!report.enabled && !hasRigs && farm.found.length === 0) return nothingMines();
  const state = report.enabled && stateOfWorkers(status, report);
  const payee = report.enabled && report.coinbase;
  return [
    heading("Mining", state && badge(state), payee && link("address", payee, `pays ${payee}`)),
    state === "stopped" && notice("bad", "Mining has stopped: no worker is running."),
    state === "paused" &&
      notice(
        "warn",
        "The node's workers are paused. Start them with ",
        code("zpu-cli mining resume"),
        ".",
      ),
    farm.no_work && notice("warn", "There is no work to mine. ", nodeMessage(farm.no_work)),
    totals(report),
    hasRigs && rigsCard(rigs, query),
    (report.enabled || report.found.length > 0) && workers(report),
    foundCard(farm.found),
  ];
}

function nothingMines() {
  return messagePage(
    "Mining",
    "Nothing mines to this node. Start it with ",
    code("--mine --coinbase ADDRESS"),
    ", or point ",
    code("zpu-cli mine"),
    " at it. For a farm, give it ",
    code("--stratum HOST:PORT"),
    ".",
  );
}

function stateOfWorkers(status, report) {
  if (report.paused) return "paused";
  if (report.mining) return "mining";
  if (status.warnings.some((warning) => warning.code === "workers")) return "stopped";
  return report.farm.no_work ? "no_work" : "waiting";
}

function workers(report) {
  const period = report.since_ms && `in the last ${span(secondsSince(report.since_ms))}`;
  const orphaned = `in that time; ${whole(report.orphaned)} orphaned`;
  return [
    h("h2", {}, "This node's workers"),
    tiles(
      attemptsTile("Rate", report.attempts_per_s, "a second"),
      powerTile(report.devices),
      tile("Earned", zpu(report.earned), period),
      tile("Blocks found", whole(report.accepted), orphaned),
      tile("Rejected", whole(report.rejected), `in this run; ${whole(report.stale)} stale`),
    ),
    report.devices.length > 0 && columns(report.devices.map(deviceCard)),
  ];
}

function powerTile(devices) {
  const measured = devices.filter((device) => device.power_w !== null);
  if (measured.length === 0) return tile("Power", UNKNOWN, "no device reports it");
  const total = measured.reduce((sum, device) => sum + device.power_w, 0);
  return tile("Power", watts(total), `of ${count(measured.length, "device")}`);
}

function watts(value) {
  return `${whole(Math.round(value))} W`;
}

function deviceCard(worker) {
  return card(
    `Worker ${worker.index}: ${worker.name}`,
    badge(worker.state),
    facts(
      ["Rate", `${attempts(worker.attempts_per_s)}/s`],
      ["Path", [worker.backend, worker.path].filter(Boolean).join(" · ")],
      ["Power", worker.power_w !== null && watts(worker.power_w)],
      ["Temperature", worker.temperature_c !== null && `${Math.round(worker.temperature_c)} °C`],
      ["Record", `${count(worker.accepted, "block")}, ${count(worker.errors, "error")}`],
      ["Doing", worker.detail],
      ["Last error", worker.last_error && h("span", { class: "bad" }, worker.last_error)],
    ),
  );
}

/** Release 0.2.0 did not record who had found a block. */
function finderOf(block) {
  if (block.rig !== null) return h("bdi", {}, block.rig);
  return block.device === null ? UNKNOWN : `worker ${block.device}`;
}

function foundCard(found) {
  const reward = (block) => (block.fate === "accepted" ? zpu(block.amount) : UNKNOWN);
  return card(
    "Found blocks",
    note("newest first"),
    list(found.slice(0, LISTED), {
      name: "found",
      key: (block) => block.hash,
      others: found,
      ifNone: "None yet.",
      columns: [
        { title: "Height", cell: (block) => link("block", block.hash, whole(block.height)) },
        { title: "Hash", cell: (block) => link("block", block.hash) },
        { title: "Age", cell: (block) => ago(block.found_at_ms) },
        { title: "Found by", cell: finderOf, style: "prose" },
        { title: "Reward", cell: reward, style: "number" },
        { title: "Fate", cell: (block) => badge(block.fate), style: "number lead" },
      ],
    }),
  );
}
