// Chooses the view that the address names.

import { sentence } from "../format.js";
import { route } from "../route.js";
import { messagePage } from "../widgets.js";
import { accounts } from "./accounts.js";
import { address } from "./address.js";
import { block, blocks } from "./blocks.js";
import { charts } from "./charts.js";
import { forks, reorganisation } from "./forks.js";
import { join } from "./join.js";
import { miners } from "./miners.js";
import { mining } from "./mining.js";
import { overview } from "./overview.js";
import { peers } from "./peers.js";
import { raw } from "./raw.js";
import { search } from "./search.js";
import { supply } from "./supply.js";
import { mempool, transaction } from "./transactions.js";

/** Each takes `{status, id, query}`, and gives the page's elements. */
const PUBLIC_VIEWS = {
  "": overview,
  accounts,
  address,
  block,
  blocks,
  charts,
  forks,
  join,
  mempool,
  miners,
  raw,
  reorganisation,
  search,
  supply,
  tx: transaction,
};
/** With those that the explorer's listener does not have. */
const ALL_VIEWS = { ...PUBLIC_VIEWS, mining, peers };

export async function render(status) {
  const { name, id, query, isDamaged } = route();
  const views = status.explorer ? PUBLIC_VIEWS : ALL_VIEWS;
  if (isDamaged) return messagePage("Nothing found", "This link is damaged or cut short.");
  if (!Object.hasOwn(views, name)) return messagePage("Nothing found", "There is no such page.");
  try {
    return await views[name]({ status, id, query });
  } catch (error) {
    if (error.status !== 400 && error.status !== 404) throw error;
    return messagePage("Nothing found", sentence(error.message));
  }
}
