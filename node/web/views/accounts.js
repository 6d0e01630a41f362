// The largest accounts, and how many there are.

import { get } from "../api.js";
import { balanceCaution } from "../certainty.js";
import { h } from "../dom.js";
import { UNKNOWN, brief, inZpu, percent, shorten, whole, zpu } from "../format.js";
import { list } from "../lists.js";
import { ring, shareBar } from "../shares.js";
import { card, heading, note, tile, tiles } from "../widgets.js";
import { buildingNotice, downloads, rankedAddress } from "./statistics.js";

const ACCOUNTS = ["stats", "accounts"];
const LISTED = 100;
const LARGEST_FEW = 10;

export async function accounts({ status }) {
  const options = { limit: LISTED };
  const report = await get(ACCOUNTS, options);
  const ranked = report.largest.map((account, rank) => ({ ...account, rank }));
  const asOf = () => balanceCaution(status) ?? note(`at block ${whole(report.height)}`);
  const few = ranked.slice(0, LARGEST_FEW).reduce((sum, account) => sum + account.share, 0);
  return [
    heading("Accounts", downloads("accounts", ACCOUNTS, options)),
    buildingNotice(report.coverage),
    tiles(
      tile("Accounts", report.accounts === null ? UNKNOWN : whole(report.accounts), asOf()),
      tile("Supply", zpu(report.supply), asOf()),
      tile("The ten largest", ranked.length > 0 ? percent(few) : UNKNOWN, "of the supply"),
    ),
    h(
      "div",
      { class: "with-ring" },
      ranked.length > 0 && ringCard(report),
      card("The largest", asOf(), accountList(report, ranked)),
    ),
  ];
}

function ringCard(report) {
  const parts = report.largest.map(({ address, share }) => ({ name: shorten(address), share }));
  const figure = brief(inZpu(report.supply));
  const label = "The largest accounts' shares of the supply";
  return card("Shares", null, ring(parts, { label, figure, caption: "ZPU" }));
}

function accountList(report, ranked) {
  return list(ranked, {
    name: "accounts",
    key: (account) => account.address,
    ifNone: report.coverage.building ? "They are still being counted." : "Nobody has coins yet.",
    columns: [
      { title: "Address", cell: rankedAddress },
      { title: "Balance", cell: (account) => zpu(account.balance), style: "number lead" },
      { title: "Share", cell: (account) => shareBar(account.share, account.rank), style: "number" },
    ],
  });
}
