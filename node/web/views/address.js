// One address: its balance, its payments in the mempool and its history.

import { get } from "../api.js";
import { balanceCaution, isFinal } from "../certainty.js";
import { h } from "../dom.js";
import { ago, whole, zpu } from "../format.js";
import { heldKeys, list, pager } from "../lists.js";
import { badge, card, full, heading, link, remark, tile, tiles } from "../widgets.js";
import { POOLED_LIST, TRANSFER_COLUMNS, getPooled, pooledCard } from "./transactions.js";

const ITEMS_A_PAGE = 25;
/** The last place in a block, as a cursor of the history names it. */
const END_OF_BLOCK = 2 ** 32 - 1;

export async function address({ status, id, query }) {
  const account = await get(["accounts", id.toLowerCase()]);
  const here = `#/address/${account.address}`;
  const [history, heldHistory, pooled] = await Promise.all([
    getHistory(status, account, query.get("cursor")),
    getHeldHistory(status, account),
    getPooled(query, account.address),
  ]);
  const hasPooled = pooled.total > 0 || heldKeys(POOLED_LIST.name).length > 0;
  return [
    heading("Address", full(account.address)),
    tiles(
      tile("Balance", zpu(account.balance), balanceDetail(status, account)),
      tile("Payments made", whole(account.nonce), `the next nonce is ${account.next_nonce}`),
    ),
    hasPooled && pooledCard("Waiting for a block", pooled, here, pooledColumns(account.address)),
    historyCard(status, history, heldHistory, here),
  ];
}

function balanceDetail(status, account) {
  const caution = balanceCaution(status);
  if (account.pending_out === "0") return caution ?? "confirmed";
  return [caution && [caution, "; "], `${zpu(account.pending_out)} is on its way out`];
}

async function getHistory(status, account, cursor) {
  const route = ["accounts", account.address, "history"];
  let history = await get(route, { cursor, limit: ITEMS_A_PAGE });
  // A reorganisation or pruning has emptied this page.
  if (history.items.length === 0 && history.previous) {
    history = await get(route, { cursor: history.previous, limit: ITEMS_A_PAGE });
  }
  // No transaction gave it this, so the node's history leaves it out.
  if (history.next === null && history.earliest_body === 0 && account.genesis_balance !== "0") {
    const origin = { kind: "genesis", height: 0, block_hash: status.genesis_hash };
    history.items.push({ ...origin, amount: account.genesis_balance });
  }
  return history;
}

/** The items from the top row of a held list down, since new ones push them off the first page. */
async function getHeldHistory(status, account) {
  const [topKey] = heldKeys("history");
  if (!topKey) return [];
  const history = await getHistory(status, account, `${parseInt(topKey, 10)}-${END_OF_BLOCK}`);
  return history.items;
}

function historyCard(status, history, heldHistory, here) {
  const { items, next, previous, earliest_body: earliest } = history;
  const at = (cursor) => cursor && `${here}?cursor=${cursor}`;
  const kind = (item) => [badge(item.kind), isFinal(status, item.height) && [" ", badge("final")]];
  return card(
    "History",
    null,
    list(items, {
      name: "history",
      key: (item) => `${item.height} ${item.block_hash} ${item.id}`,
      others: heldHistory,
      ifNone: "No transfers or rewards.",
      ifGone: "No longer on this page of the history",
      columns: [
        { title: "Block", cell: (item) => link("block", item.block_hash, whole(item.height)) },
        { title: "Age", cell: (item) => item.timestamp_ms && ago(item.timestamp_ms) },
        { title: "Kind", cell: kind },
        { title: "Transaction", cell: (item) => item.id && link("tx", item.id) },
        { title: "With", cell: (item) => item.counterparty && link("address", item.counterparty) },
        { title: "Change", cell: confirmedChange, style: "number lead" },
      ],
    }),
    items.at(-1)?.kind === "genesis" &&
      remark("The chain's spec gave this address its first balance."),
    next === null &&
      earliest > 0 &&
      remark(`This node's history starts at block ${whole(earliest)}.`),
    pager({ text: "← Newer", href: at(previous) }, { text: "Older →", href: at(next) }),
  );
}

/** What an item did to the balance, fee included. */
function confirmedChange({ kind, amount, fee }) {
  if (kind === "sent") return `−${zpu(BigInt(amount) + BigInt(fee))}`;
  if (kind === "sent_to_self") return `−${zpu(fee)}`;
  return h("span", { class: "good" }, `+${zpu(amount)}`);
}

function pooledColumns(owner) {
  const change = ({ from, to, amount, fee }) => {
    if (from !== owner) return `+${zpu(amount)}`;
    if (to === owner) return `−${zpu(fee)}`;
    return `−${zpu(BigInt(amount) + BigInt(fee))}`;
  };
  const amount = { ...TRANSFER_COLUMNS.amount, title: "Change", cell: change };
  return Object.values({ ...TRANSFER_COLUMNS, amount });
}
