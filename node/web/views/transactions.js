// The mempool, and one transaction.

import { get } from "../api.js";
import { date, whole, zpu } from "../format.js";
import { badge, card, facts, full, heading, link, note, stats, table } from "../widgets.js";

export const TRANSFER_COLUMNS = {
  id: ["Transaction", (transfer) => link("tx", transfer.id)],
  state: ["Status", (transfer) => badge(transfer.status), "wide"],
  from: ["From", (transfer) => link("address", transfer.from), "wide"],
  to: ["To", (transfer) => link("address", transfer.to), "wide"],
  fee: ["Fee", (transfer) => zpu(transfer.fee), "number wide"],
  amount: ["Amount", (transfer) => zpu(transfer.amount), "number"],
};

export async function mempool() {
  const pool = await get(["mempool"]);
  const shown = note(`${whole(pool.transactions.length)} of ${whole(pool.pending + pool.queued)}`);
  return [
    heading("Mempool"),
    stats(
      ["Pending", whole(pool.pending), "ready for a block"],
      ["Queued", whole(pool.queued), "behind a missing nonce"],
      ["Suggested fee", zpu(pool.fee_estimate), `the lowest is ${zpu(pool.minimum_fee)}`],
      ["Capacity", whole(pool.capacity), "transactions"],
    ),
    card(
      "In the order of mining",
      shown,
      table(pool.transactions, "No transactions are waiting.", Object.values(TRANSFER_COLUMNS)),
    ),
  ];
}

export async function transaction({ id }) {
  const found = await get(["transactions", id]);
  const { block, from, to } = found;
  const waiting =
    found.status === "queued" ? "waiting for an earlier nonce" : "waiting for a block";
  return [
    heading("Transaction", badge(found.status), full(found.id)),
    stats(
      ["Amount", zpu(found.amount), `and a fee of ${zpu(found.fee)}`],
      [
        "Confirmations",
        whole(found.confirmations),
        block ? `${whole(found.work_since)} attempts of work` : waiting,
      ],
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
