// One address: its balance, its payments in the pool and its history.

import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, whole, zpu } from "../format.js";
import { badge, card, full, heading, link, pager, stats, table } from "../widgets.js";
import { pooled } from "./transactions.js";

const ITEMS_A_PAGE = 25;

export async function address({ status, id, query }) {
  const cursor = query.get("cursor");
  const account = await get(["accounts", id]);
  const name = account.address;
  const [{ items, next, earliest_body: earliest }, waiting] = await Promise.all([
    get(["accounts", name, "history"], { cursor, limit: ITEMS_A_PAGE }),
    pooled(query, `#/address/${name}`, name),
  ]);
  // No transaction gave it this, so the node's history leaves it out.
  if (next === null && earliest === 0 && account.genesis_balance !== "0") {
    const origin = { kind: "genesis", height: 0, block_hash: status.genesis_hash };
    items.push({ ...origin, amount: account.genesis_balance });
  }
  return [
    heading("Address", full(name)),
    stats(
      [
        "Balance",
        zpu(account.balance),
        account.pending_out === "0" ? "confirmed" : `${zpu(account.pending_out)} is on its way out`,
      ],
      ["Payments made", whole(account.nonce), `the next nonce is ${account.next_nonce}`],
    ),
    waiting.pool.matching > 0 && card("Waiting for a block", waiting.shown, waiting.list),
    card(
      "History",
      null,
      table(items, "No transfers or rewards.", [
        ["Block", (item) => link("block", item.block_hash, whole(item.height))],
        ["Age", (item) => item.timestamp_ms && ago(item.timestamp_ms), "wide"],
        [
          "Kind",
          (item) =>
            item.id ? h("a", { href: `#/tx/${item.id}` }, badge(item.kind)) : badge(item.kind),
        ],
        ["Transaction", (item) => item.id && link("tx", item.id), "wide"],
        ["With", (item) => item.counterparty && link("address", item.counterparty), "wide"],
        ["Change", change, "number prose"],
      ]),
      items.at(-1)?.kind === "genesis" &&
        h("p", { class: "remark" }, "The chain's spec gave this address its first balance."),
      next === null &&
        earliest > 0 &&
        h("p", { class: "remark" }, `This node's history starts at block ${whole(earliest)}.`),
      pager(
        cursor !== null && ["← Newest", `#/address/${name}`],
        next !== null && ["Older →", `#/address/${name}?${new URLSearchParams({ cursor: next })}`],
      ),
    ),
  ];
}

/** What an item did to the balance, fee included. */
function change({ kind, amount, fee }) {
  if (kind === "sent") return `−${zpu(BigInt(amount) + BigInt(fee))}`;
  if (kind === "sent_to_self") return `−${zpu(fee)}`;
  return h("span", { class: "good" }, `+${zpu(amount)}`);
}
