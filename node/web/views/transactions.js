// The mempool, and one transaction.

import { get } from "../api.js";
import { date, whole, zpu } from "../format.js";
import { badge, card, facts, full, heading, link, note, pager, stats, table } from "../widgets.js";

export const TRANSFER_COLUMNS = {
  id: ["Transaction", (transfer) => link("tx", transfer.id), "tight"],
  state: ["Status", (transfer) => badge(transfer.status)],
  from: ["From", (transfer) => link("address", transfer.from), "wide"],
  to: ["To", (transfer) => link("address", transfer.to), "wide"],
  fee: ["Fee", (transfer) => zpu(transfer.fee), "number wide"],
  amount: ["Amount", (transfer) => zpu(transfer.amount), "number"],
};

const POOLED_A_PAGE = 100;

/** A page of the pool, or of its payments from and to `address`, and the links to the others. */
export async function pooled(query, here, address = null) {
  const offset = Number(query.get("offset") ?? 0);
  const pool = await get(["mempool"], { address, offset, limit: POOLED_A_PAGE });
  const at = (start) => `${here}?offset=${Math.max(start, 0)}`;
  const end = offset + pool.transactions.length;
  const range = end > offset ? `${whole(offset + 1)} to ${whole(end)}` : "none";
  const signed = ({ from, to, amount, fee }) =>
    from === address
      ? `−${zpu(BigInt(fee) + (to === address ? 0n : BigInt(amount)))}`
      : `+${zpu(amount)}`;
  const layout = { ...TRANSFER_COLUMNS, ...(address && { amount: ["Change", signed, "number"] }) };
  return {
    pool,
    shown: note(`${range} of ${whole(pool.matching)}`),
    list: [
      table(pool.transactions, "No transactions are waiting.", Object.values(layout)),
      pager(
        offset > 0 && ["← Sooner", at(offset - POOLED_A_PAGE)],
        end < pool.matching && ["Later →", at(end)],
      ),
    ],
  };
}

export async function mempool({ query }) {
  const { pool, shown, list } = await pooled(query, "#/mempool");
  return [
    heading("Mempool"),
    stats(
      ["Pending", whole(pool.pending), "ready for a block"],
      ["Queued", whole(pool.queued), "waiting for a nonce or funds"],
      ["Suggested fee", zpu(pool.fee_estimate), `the lowest is ${zpu(pool.minimum_fee)}`],
      ["Capacity", whole(pool.capacity), "transactions"],
    ),
    card("In the order of mining", shown, list),
  ];
}

export async function transaction({ id }) {
  const found = await get(["transactions", id]);
  const { block, from, to } = found;
  const waiting =
    found.status === "queued"
      ? "waiting for an earlier nonce, or for funds"
      : "waiting for a block";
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
