// Each miner's share of the blocks of a period.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, nounFor, percent, shorten, utc, whole } from "../format.js";
import { list } from "../lists.js";
import { ring, shareBar } from "../shares.js";
import { badge, card, heading, note, notice, remark } from "../widgets.js";
import { buildingNotice, downloads, periodIn, periodPicker, rankedAddress } from "./statistics.js";

const MINERS = ["stats", "miners"];
const LISTED = 100;

export async function miners({ query }) {
  const period = periodIn(query, "day");
  const options = { period, limit: LISTED };
  const report = await get(MINERS, options);
  const ranked = report.miners.map((miner, rank) => ({ ...miner, rank }));
  const majority = ranked.find((miner) => miner.majority);
  return [
    heading(
      "Miners",
      downloads(`miners-${period}`, MINERS, options),
      periodPicker("#/miners", period),
    ),
    buildingNotice(report.coverage),
    majority &&
      notice(
        "warn",
        `One address mined ${percent(majority.share)} of these blocks. `,
        "A miner with over half of the work can rewrite any block that is not final.",
      ),
    h(
      "div",
      { class: "with-ring" },
      ranked.length > 0 && ringCard(report),
      listCard(report, ranked),
    ),
  ];
}

function ringCard(report) {
  const parts = report.miners.map(({ address, share }) => ({ name: shorten(address), share }));
  const figure = whole(report.blocks);
  const label = "The largest miners' shares of the blocks";
  return card("Shares", null, ring(parts, { label, figure, caption: nounFor(figure, "block") }));
}

function listCard(report, ranked) {
  const mark = (miner) => miner.majority && [badge("over_half", "warn"), " "];
  return card(
    "By blocks mined",
    report.start_ms !== null && note(`since ${utc(report.start_ms)}`),
    list(ranked, {
      name: "miners",
      key: (miner) => miner.address,
      ifNone: report.coverage.building
        ? "They are still being counted."
        : "No block has been mined in this period.",
      columns: [
        { title: "Miner", cell: rankedAddress },
        { title: "Blocks", cell: (miner) => whole(miner.blocks), style: "number" },
        {
          title: "Share",
          cell: (miner) => [mark(miner), shareBar(miner.share, miner.rank)],
          style: "number lead",
        },
      ],
    }),
    remark(
      report.other_blocks > 0 && `Smaller miners found ${count(report.other_blocks, "block")}. `,
      "A miner is known only by the address that it is paid at, and may use several.",
    ),
  );
}
