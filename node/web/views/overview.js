// The first page: where the node stands, the charts, and what is new.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { brief, count, span, whole, zpu } from "../format.js";
import { card, columns, stats, table } from "../widgets.js";
import { BLOCK_COLUMNS } from "./blocks.js";
import { reach } from "./peers.js";
import { TRANSFER_COLUMNS } from "./transactions.js";

const CHARTED = 120;
/** The network's rate at a block is taken over this many before it, as in `/v1/status`. */
const RATE_WINDOW = 60;
/** Over fewer blocks, a rate is mostly luck. */
const SHORTEST_WINDOW = 5;
const LISTED = 8;
/** Chance makes a gap this long less than once in a hundred blocks. */
const OVERDUE_BLOCK_TIMES = 5;

export async function overview({ status }) {
  const [{ blocks }, pool] = await Promise.all([
    get(["blocks"], { limit: CHARTED + RATE_WINDOW }),
    get(["mempool"], { limit: LISTED }),
  ]);
  const rate = status.network_attempts_per_s;
  const more = (page) => h("a", { href: `#/${page}` }, "See all");
  const { height, age, miner, transactions } = BLOCK_COLUMNS;
  const { id, amount, state } = TRANSFER_COLUMNS;
  return [
    phaseNotice(status.phase),
    (!status.phase || status.height > 0) && syncNotice(status),
    stats(
      ["Height", whole(status.height), `tip is ${span(status.tip_age_s)} old`],
      nextBlock(status),
      ["Network rate", rate === null ? "–" : brief(rate), "attempts a second"],
      ["Difficulty", brief(status.difficulty), "attempts a block"],
      ["Mempool", whole(status.mempool), `fee ${zpu(pool.fee_estimate)}`],
      ["Peers", whole(status.peers), reach(status)],
    ),
    charts(status, blocks),
    columns(
      card(
        "Latest blocks",
        more("blocks"),
        table(blocks.slice(0, LISTED), "No blocks.", [height, age, miner, transactions]),
      ),
      card(
        "Waiting for a block",
        more("mempool"),
        table(pool.transactions, "No transactions are waiting.", [id, state, amount]),
      ),
    ),
  ];
}

function nextBlock({ expected_next_block_s: next, tip_age_s: age, block_time_s: aim, height }) {
  if (height > 0 && age > OVERDUE_BLOCK_TIMES * aim) {
    return ["Next block", "Overdue", `by ${span(age - aim)}; the aim is ${span(aim)}`];
  }
  return ["Next block", next === null ? "–" : `~${span(next)}`, `the aim is ${span(aim)}`];
}

function phaseNotice(phase) {
  if (!phase) return null;
  const { description, done, total, seconds_left: left } = phase;
  const time = left === null ? "" : `, ${span(left)} left`;
  return h(
    "div",
    { class: "notice warn" },
    `This node is ${description}: ${whole(done)} of ${whole(total)}${time}.`,
    h("progress", { value: done, max: total }),
  );
}

function syncNotice({ sync, height, sync_target_height: target }) {
  const notice = (...body) => h("div", { class: "notice warn" }, body);
  if (sync === "synced") return null;
  if (sync === "waiting") {
    const flag = (name) => h("code", {}, name);
    return notice(
      "This node has no peers. Give it ",
      flag("--bootnodes"),
      " to join a network, or ",
      flag("--bootstrap"),
      " to start one.",
    );
  }
  if (target === null || target <= height) return notice(`Syncing, at block ${whole(height)}.`);
  return notice(
    `Syncing: ${count(target - height, "block")} to go, of ${whole(target)}.`,
    h("progress", { value: height, max: target }),
  );
}

function charts(status, newestFirst) {
  // Genesis may be stamped long before anyone mined.
  const blocks = newestFirst.filter((block) => block.height > 0).reverse();
  const series = (skipped, measure) =>
    blocks
      .flatMap((block, index) =>
        index < skipped ? [] : { height: block.height, value: measure(block, index) },
      )
      .slice(-CHARTED);
  const seconds = (from, to) => (to.timestamp_ms - from.timestamp_ms) / 1000;
  const times = series(1, (block, index) => seconds(blocks[index - 1], block));
  const rates = series(SHORTEST_WINDOW, (block, index) => {
    const first = blocks[Math.max(index - RATE_WINDOW, 0)];
    return Number(BigInt(block.total_work) - BigInt(first.total_work)) / seconds(first, block);
  });
  const mean = times.reduce((sum, point) => sum + point.value / times.length, 0);
  return columns(
    chart(
      "Difficulty",
      "attempts a block",
      series(0, (block) => Number(block.difficulty)),
      { label: brief },
    ),
    chart("Block time", `mean ${span(mean)}`, times, {
      label: (value) => `${Number(value.toPrecision(3))} s`,
      bars: true,
      goal: status.block_time_s,
    }),
    chart("Network rate", "attempts a second", rates, { label: brief }),
  );
}
