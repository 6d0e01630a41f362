// The first page: where the chain stands, its last few minutes, and what is new.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { UNKNOWN, attempts, brief, span, whole, zpu } from "../format.js";
import { list } from "../lists.js";
import { recentBlocks } from "../recent.js";
import { attemptsTile, card, columns, link, remark, tile, tiles } from "../widgets.js";
import { BLOCK_LIST, blockColumns, getHeldBlocks } from "./blocks.js";
import { reach } from "./peers.js";
import { POOLED_LIST, TRANSFER_COLUMNS } from "./transactions.js";

const CHARTED = 120;
/** The network's rate at a block is taken over this many before it, as in `/v1/status`. */
const RATE_WINDOW = 60;
/** Over fewer blocks, a rate is mostly luck. */
const SHORTEST_WINDOW = 5;
const LISTED = 8;
/** Chance makes a gap this long less than once in a hundred blocks. */
const OVERDUE_BLOCK_TIMES = 5;

export async function overview({ status }) {
  const [blocks, heldBlocks, pool] = await Promise.all([
    recentBlocks(status, CHARTED + RATE_WINDOW),
    getHeldBlocks(),
    get(["mempool"], { limit: LISTED }),
  ]);
  return [
    h("h1", { class: "unseen", tabindex: -1 }, "Overview"),
    tiles(
      tile("Height", whole(status.height), `tip is ${span(status.tip_age_s)} old`),
      nextBlockTile(status),
      attemptsTile("Network rate", status.network_attempts_per_s, "a second"),
      attemptsTile("Difficulty", status.difficulty, "a block"),
      tile("Mempool", whole(pool.pending + pool.queued), `fee ${zpu(pool.fee_estimate)}`),
      tile("Peers", whole(status.peers), status.explorer ? "of this explorer" : reach(status)),
    ),
    charts(status, blocks),
    columns(blocksCard(status, blocks, heldBlocks), pooledCard(pool)),
  ];
}

function nextBlockTile(status) {
  const { expected_next_block_s: wait, tip_age_s: age, block_time_s: aim } = status;
  if (status.sync !== "synced") return tile("Next block", UNKNOWN, "the node is not synced");
  if (status.height > 0 && age > OVERDUE_BLOCK_TIMES * aim) {
    return tile("Next block", "Overdue", `by ${span(age - aim)}; the aim is ${span(aim)}`);
  }
  return tile("Next block", wait === null ? UNKNOWN : `~${span(wait)}`, `the aim is ${span(aim)}`);
}

function seeAll(page) {
  return h("a", { href: `#/${page}` }, "See all");
}

function blocksCard(status, blocks, heldBlocks) {
  const { height, age, miner, transactions } = blockColumns(status);
  const linkTo = (number) => link("block", number, whole(number));
  return card(
    "Latest blocks",
    seeAll("blocks"),
    list(blocks.slice(0, LISTED), {
      ...BLOCK_LIST,
      columns: [height, age, miner, transactions],
      others: heldBlocks,
    }),
    status.final_height !== null &&
      remark("Blocks up to ", linkTo(status.final_height), " are final."),
    status.earliest_body > 1 &&
      remark("Blocks below ", linkTo(status.earliest_body), " are pruned on this node."),
  );
}

function pooledCard(pool) {
  const { id, state, amount } = TRANSFER_COLUMNS;
  const rows = list(pool.transactions, { ...POOLED_LIST, columns: [id, state, amount] });
  return card("Waiting for a block", seeAll("mempool"), rows);
}

function charts(status, newestFirst) {
  // Genesis may be stamped long before anyone mined.
  const blocks = newestFirst.filter((block) => block.height > 0).reverse();
  const difficulties = [];
  const times = [];
  const rates = [];
  for (let index = Math.max(blocks.length - CHARTED, 0); index < blocks.length; index += 1) {
    const block = blocks[index];
    const names = { tick: `#${whole(block.height)}`, name: `Block ${whole(block.height)}` };
    difficulties.push({ ...names, value: Number(block.difficulty) });
    if (index >= 1) times.push({ ...names, value: secondsBetween(blocks[index - 1], block) });
    if (index >= SHORTEST_WINDOW) {
      const first = blocks[Math.max(index - RATE_WINDOW, 0)];
      const work = Number(BigInt(block.total_work) - BigInt(first.total_work));
      rates.push({ ...names, value: work / secondsBetween(first, block) });
    }
  }
  const meanTime = times.reduce((sum, point) => sum + point.value, 0) / times.length;
  return columns(
    chart(difficulties, { title: "Difficulty", aside: "attempts a block", describe: attempts }),
    chart(times, {
      title: "Block time",
      aside: `mean ${span(meanTime)}`,
      label: (seconds) => `${brief(seconds)} s`,
      hasBars: true,
      goal: status.block_time_s,
    }),
    chart(rates, {
      title: "Network rate",
      aside: "attempts a second",
      describe: (rate) => `${attempts(rate)}/s`,
    }),
  );
}

function secondsBetween(earlier, later) {
  return (later.timestamp_ms - earlier.timestamp_ms) / 1000;
}
