// The mempool, and one transaction.

import { get } from "../api.js";
import { confirmedBadge } from "../certainty.js";
import { h } from "../dom.js";
import { attempts, date, sentence, whole, zpu } from "../format.js";
import { list, offsetIn, offsetPager, pageWithRows, range } from "../lists.js";
import { badge, card, empty, facts, full, heading, link, note, tile, tiles } from "../widgets.js";

export const TRANSFER_COLUMNS = {
  id: { title: "Transaction", cell: (transfer) => link("tx", transfer.id) },
  state: { title: "Status", cell: (transfer) => badge(transfer.status) },
  from: { title: "From", cell: (transfer) => link("address", transfer.from) },
  to: { title: "To", cell: (transfer) => link("address", transfer.to) },
  fee: { title: "Fee", cell: (transfer) => zpu(transfer.fee), style: "number" },
  amount: { title: "Amount", cell: (transfer) => zpu(transfer.amount), style: "number lead" },
};

export const POOLED_LIST = {
  name: "pooled",
  key: (transfer) => transfer.id,
  columns: Object.values(TRANSFER_COLUMNS),
  ifNone: "No transactions are waiting.",
  ifGone: "No longer waiting here",
};

const POOLED_A_PAGE = 100;

/** A page of the mempool, or of its payments from and to `address`. */
export function getPooled(query, address = null) {
  return pageWithRows({
    offset: offsetIn(query),
    size: POOLED_A_PAGE,
    getPage: (offset) => get(["mempool"], { address, offset, limit: POOLED_A_PAGE }),
    totalOf: (pool) => pool.matching,
  });
}

/** Shows what `getPooled` gave, on the page whose address is `here`. */
export function pooledCard(title, page, here, columns = POOLED_LIST.columns) {
  return card(
    title,
    note(range(page)),
    list(page.reply.transactions, { ...POOLED_LIST, columns }),
    offsetPager(page, here, "Sooner", "Later"),
  );
}

export async function mempool({ query }) {
  const page = await getPooled(query);
  const pool = page.reply;
  return [
    heading("Mempool"),
    tiles(
      tile("Pending", whole(pool.pending), "ready for a block"),
      tile("Queued", whole(pool.queued), "waiting for a nonce or funds"),
      tile("Suggested fee", zpu(pool.fee_estimate), `the lowest is ${zpu(pool.minimum_fee)}`),
      tile("Capacity", whole(pool.capacity), "transactions"),
    ),
    pooledCard("In the order of mining", page, "#/mempool"),
  ];
}

export async function transaction({ status, id }) {
  let found;
  try {
    found = await get(["transactions", id]);
  } catch (error) {
    if (error.status !== 404) throw error;
    return missingTransaction(id, error);
  }
  const { block, from, to } = found;
  const state = block ? confirmedBadge(status, found.final) : badge(found.status);
  return [
    heading("Transaction", state, full(found.id)),
    tiles(
      tile("Amount", zpu(found.amount), `and a fee of ${zpu(found.fee)}`),
      tile("Confirmations", whole(found.confirmations), progressOf(found)),
    ),
    card(
      "Details",
      null,
      facts(
        ["From", link("address", from, from)],
        ["To", link("address", to, to)],
        ["Nonce", String(found.nonce)],
        ["Block", block && link("block", block.hash, whole(block.height))],
        ["Time", block && date(block.timestamp_ms)],
        ["Signature", full(found.signature)],
      ),
    ),
  ];
}

function progressOf(found) {
  if (found.final) return "under a pin, so no amount of work can undo it";
  if (found.block) return `${attempts(found.work_since)} of work`;
  if (found.status === "queued") return "waiting for an earlier nonce, or for funds";
  return "waiting for a block";
}

function missingTransaction(id, error) {
  const replacement = error.detail.replaced_by;
  const reason = replacement
    ? ["This transaction was replaced by ", link("tx", replacement, replacement), "."]
    : sentence(error.message);
  return [
    heading("Transaction", badge(replacement ? "replaced" : "not_found"), full(id)),
    h("div", { class: "card" }, empty(reason)),
  ];
}
