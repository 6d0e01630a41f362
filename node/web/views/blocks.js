// The list of blocks, and one block.

import { find, get } from "../api.js";
import { confirmedBadge, isFinal, isPruned } from "../certainty.js";
import { h } from "../dom.js";
import { ago, attempts, brief, count, date, whole, zpu } from "../format.js";
import { heldKeys, list, offsetIn, offsetPager, pageWithRows, pager, range } from "../lists.js";
import { badge, card, empty, facts, full, heading, link, note } from "../widgets.js";
import { TRANSFER_COLUMNS } from "./transactions.js";

const BLOCKS_A_PAGE = 25;
const TRANSFERS_A_PAGE = 50;

export const BLOCK_LIST = {
  name: "blocks",
  key: (block) => `${block.height} ${block.hash}`,
  ifNone: "No blocks.",
  ifGone: "No longer on the best chain",
};

export function blockColumns(status) {
  // The header of a pruned block is found only by its height.
  const linkTo = (block, text) =>
    link("block", isPruned(status, block.height) ? block.height : block.hash, text);
  const hash = (block) => link("block", block.hash);
  const miner = (block) => (block.height > 0 ? link("address", block.miner) : note("genesis"));
  const age = (block) => [
    ago(block.timestamp_ms),
    isFinal(status, block.height) && [" ", badge("final")],
    isPruned(status, block.height) && [" ", badge("pruned")],
  ];
  return {
    height: { title: "Height", cell: (block) => linkTo(block, whole(block.height)) },
    hash: { title: "Hash", cell: hash },
    age: { title: "Age", cell: age, style: "lead" },
    miner: { title: "Miner", cell: miner },
    difficulty: { title: "Difficulty", cell: (block) => brief(block.difficulty), style: "number" },
    transactions: {
      title: "Transactions",
      cell: (block) => whole(block.transaction_count),
      style: "number",
    },
  };
}

/** The best chain from the top row of a held list down, since new blocks push those rows off. */
export async function getHeldBlocks() {
  const keys = heldKeys(BLOCK_LIST.name);
  if (keys.length === 0) return [];
  const reply = await find(["blocks"], { from: parseInt(keys[0], 10), limit: keys.length });
  return reply?.blocks ?? [];
}

export async function blocks({ status, query }) {
  const [page, held] = await Promise.all([getPage(query), getHeldBlocks()]);
  if (page === null) return [heading("Blocks"), prunedCard(status, "these blocks")];
  const shown = held.length > 0 ? held : page;
  const top = shown[0].height;
  const bottom = shown.at(-1).height;
  const columns = Object.values(blockColumns(status));
  return [
    heading("Blocks"),
    card(
      "The best chain",
      note(`${attempts(status.total_work)} of work`),
      list(page, { ...BLOCK_LIST, columns, others: held }),
      pager(
        { text: "← Newer", href: top < status.height && `#/blocks?after=${top}` },
        { text: "Older →", href: bottom > 0 && `#/blocks?from=${bottom - 1}` },
      ),
    ),
  ];
}

/** Each page begins where its neighbour ended, however many blocks have come since. */
async function getPage(query) {
  const after = Number(query.get("after") ?? -1);
  const from = query.has("after") ? after + BLOCKS_A_PAGE : query.get("from");
  const reply = await find(["blocks"], { from, limit: BLOCKS_A_PAGE });
  if (reply === null) return null;
  const newer = reply.blocks.filter((each) => each.height > after);
  // A reorganisation can leave the chain shorter.
  return newer.length > 0 ? newer : reply.blocks;
}

export async function block({ status, id, query }) {
  let page;
  try {
    page = await pageWithRows({
      offset: offsetIn(query),
      size: TRANSFERS_A_PAGE,
      getPage: (offset) => get(["blocks", id], { offset, limit: TRANSFERS_A_PAGE }),
      totalOf: (reply) => reply.transaction_count,
    });
  } catch (error) {
    if (error.status !== 410) throw error;
    return prunedBlock({ ...status, earliest_body: error.detail.earliest_body }, id);
  }
  const found = page.reply;
  const isOnBestChain = found.confirmations > 0;
  const state = isOnBestChain ? confirmedBadge(status, found.final) : badge("off_the_best_chain");
  const { id: name, from, to, fee, amount } = TRANSFER_COLUMNS;
  return [
    heading(`Block ${whole(found.height)}`, state, full(found.hash)),
    headerCard(status, found),
    card(
      "Transactions",
      note(range(page)),
      list(found.transactions, {
        name: "transfers",
        key: (transfer) => transfer.id,
        columns: [name, from, to, fee, amount],
        ifNone: "No transactions.",
        ifGone: "Not in this block",
      }),
      offsetPager(page, `#/block/${found.hash}`, "Earlier", "Later"),
    ),
  ];
}

function headerCard(status, found) {
  const { height, parent, confirmations } = found;
  const isMined = height > 0;
  const previous = confirmations > 0 && isPruned(status, height - 1) ? height - 1 : parent;
  return card(
    "Header",
    note(count(confirmations, "confirmation")),
    facts(
      ["Time", date(found.timestamp_ms)],
      ["First seen here", found.first_seen_ms && date(found.first_seen_ms)],
      ["Miner", isMined && link("address", found.miner, found.miner)],
      ["Reward", isMined && reward(found)],
      ["Difficulty", whole(found.difficulty)],
      ["Total work", whole(found.total_work)],
      ["Nonce", full(found.nonce)],
      ["Parent", isMined && link("block", previous, parent)],
      ["Transaction root", full(found.tx_root)],
      ["State root", full(found.state_root)],
    ),
    pager(
      { text: "← Previous block", href: isMined && `#/block/${previous}` },
      { text: "Next block →", href: confirmations > 1 && `#/block/${height + 1}` },
    ),
  );
}

/** A pruned block has no `fees`. */
function reward({ confirmations, reward: coins, fees }) {
  if (confirmations === 0) return "None: another branch has replaced this block.";
  if (fees === undefined) return `${zpu(coins)} of new coins`;
  if (fees === "0") return zpu(coins);
  const total = BigInt(coins) + BigInt(fees);
  return `${zpu(total)}: ${zpu(coins)} of new coins and ${zpu(fees)} in fees`;
}

async function prunedBlock(status, id) {
  const isHash = id.length === 64;
  const reply = isHash ? null : await find(["blocks"], { from: id, limit: 1 });
  const header = reply?.blocks[0];
  const hash = isHash ? id : header?.hash;
  return [
    heading(
      isHash ? "Block" : `Block ${whole(id)}`,
      header?.final && badge("final"),
      badge("pruned"),
      hash && full(hash),
    ),
    prunedCard(status, "this block's transactions"),
    header && headerCard(status, header),
  ];
}

function prunedCard({ earliest_body: earliest, fully_verified: isVerified }, what) {
  const cause = isVerified ? "This node is pruned" : "This node has joined from a snapshot";
  const text = empty(
    `${cause}, so it does not have ${what}. It has the blocks from height `,
    link("block", earliest, whole(earliest)),
    " on. An archive node has them all.",
  );
  return h("div", { class: "card" }, text);
}
