// The list of blocks, and one block.

import { get } from "../api.js";
import { ago, brief, count, date, whole, zpu } from "../format.js";
import { badge, card, facts, full, heading, link, note, pager, table } from "../widgets.js";
import { TRANSFER_COLUMNS } from "./transactions.js";

const BLOCKS_A_PAGE = 25;
const TRANSFERS_A_PAGE = 50;

export const BLOCK_COLUMNS = {
  height: ["Height", (block) => link("block", block.hash, whole(block.height))],
  hash: ["Hash", (block) => link("block", block.hash), "wide"],
  age: ["Age", (block) => ago(block.timestamp_ms)],
  miner: [
    "Miner",
    (block) => (block.height > 0 ? link("address", block.miner) : note("genesis")),
    "wide",
  ],
  difficulty: ["Difficulty", (block) => brief(block.difficulty), "number wide"],
  transactions: ["Transactions", (block) => whole(block.transaction_count), "number"],
};

export async function blocks({ status, query }) {
  // Each page begins where its neighbour ended, however many blocks have come since.
  const after = Number(query.get("after") ?? -1);
  const from = query.has("after") ? after + BLOCKS_A_PAGE : query.get("from");
  const listed = (await get(["blocks"], { from, limit: BLOCKS_A_PAGE })).blocks;
  const page = listed.filter((block) => block.height > after);
  const [top, bottom] = [page[0]?.height ?? after, page.at(-1)?.height ?? after + 1];
  const steps = pager(
    top < status.height && ["← Newer", `#/blocks?after=${top}`],
    bottom > 0 && ["Older →", `#/blocks?from=${bottom - 1}`],
  );
  const list = table(page, "No blocks.", Object.values(BLOCK_COLUMNS));
  return [
    heading("Blocks"),
    card("The best chain", note(`${brief(status.total_work)} attempts of work`), list, steps),
  ];
}

export async function block({ id, query }) {
  const offset = Number(query.get("offset") ?? 0);
  const found = await get(["blocks", id], { offset, limit: TRANSFERS_A_PAGE });
  const { height, hash, parent, confirmations, transaction_count: total } = found;
  const mined = height > 0;
  const at = (start) => `#/block/${hash}?offset=${Math.max(start, 0)}`;
  const { id: name, from, to, fee, amount } = TRANSFER_COLUMNS;
  return [
    heading(
      `Block ${whole(height)}`,
      badge(confirmations > 0 ? "confirmed" : "off_the_best_chain"),
      full(hash),
    ),
    card(
      "Header",
      note(count(confirmations, "confirmation")),
      facts(
        ["Time", date(found.timestamp_ms)],
        ["Miner", mined && link("address", found.miner, found.miner)],
        ["Reward", mined && reward(found)],
        ["Difficulty", whole(found.difficulty)],
        ["Total work", whole(found.total_work)],
        ["Nonce", full(found.nonce)],
        ["Parent", mined && link("block", parent, parent)],
        ["Transaction root", full(found.tx_root)],
        ["State root", full(found.state_root)],
      ),
      pager(
        mined && ["← Previous block", `#/block/${parent}`],
        confirmations > 1 && ["Next block →", `#/block/${height + 1}`],
      ),
    ),
    card(
      "Transactions",
      note(whole(total)),
      table(found.transactions, "No transactions.", [name, from, to, fee, amount]),
      pager(
        offset > 0 && ["← Earlier", at(offset - TRANSFERS_A_PAGE)],
        offset + TRANSFERS_A_PAGE < total && ["Later →", at(offset + TRANSFERS_A_PAGE)],
      ),
    ),
  ];
}

function reward({ confirmations, reward: coins, fees }) {
  if (confirmations === 0) return "None: a heavier branch has replaced this block.";
  if (fees === "0") return zpu(coins);
  return `${zpu(BigInt(coins) + BigInt(fees))}: ${zpu(coins)} of new coins and ${zpu(fees)} in fees`;
}
