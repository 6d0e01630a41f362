// The coins issued so far, the reward, and when that changes next.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { balanceCaution } from "../certainty.js";
import { brief, count, inZpu, span, whole, zpu } from "../format.js";
import { card, columns, empty, facts, heading, note, tile, tiles } from "../widgets.js";
import {
  buildingNotice,
  downloads,
  eachStep,
  periodIn,
  periodPicker,
  pointsOf,
} from "./statistics.js";

const SERIES = ["stats", "series"];
const DAY_S = 86_400;

export async function supply({ status, query }) {
  const period = periodIn(query, "all");
  const [stats, series] = await Promise.all([get(["stats"]), get(SERIES, { period })]);
  const coinsADay = (inZpu(stats.reward) * DAY_S) / stats.block_time_s;
  const options = { isLarge: true, ifNone: "This period has too few blocks for a chart." };
  const inCoins = (coins) => `${coins.toLocaleString("en-US", { maximumFractionDigits: 8 })} ZPU`;
  return [
    heading(
      "Supply",
      downloads(`series-${period}`, SERIES, { period }),
      periodPicker("#/supply", period),
    ),
    buildingNotice(series.coverage),
    tiles(
      tile(
        "Issued so far",
        zpu(stats.supply),
        balanceCaution(status) ?? `at block ${whole(stats.height)}`,
      ),
      tile("Reward", zpu(stats.reward), "for the next block"),
      tile(
        "New coins a day",
        `${brief(coinsADay)} ZPU`,
        `at a block every ${span(stats.block_time_s)}`,
      ),
    ),
    columns(
      chart(
        pointsOf(series, (point) => inZpu(point.supply)),
        {
          ...options,
          title: "All coins",
          aside: "ZPU, with those of genesis",
          isZoomed: true,
          label: (coins) => coins.toLocaleString("en-US"),
          describe: inCoins,
        },
      ),
      chart(pointsOf(series, newCoins), {
        ...options,
        title: "New coins",
        aside: `ZPU ${eachStep(series)}`,
        describe: inCoins,
        hasBars: true,
      }),
    ),
    columns(halvingCard(stats), upgradeCard(stats)),
  ];
}

function newCoins(point, before) {
  return before ? inZpu(BigInt(point.supply) - BigInt(before.supply)) : null;
}

function halvingCard(stats) {
  const halving = stats.next_halving;
  if (!halving) {
    const text = stats.next_upgrade
      ? "None comes before the next upgrade."
      : "The reward halves no more.";
    return card("Next halving", null, empty(text));
  }
  return card(
    "Next halving",
    note(`in about ${span(secondsUntil(stats, halving.height))}`),
    facts(...when(stats, halving.height), ["Reward from then", zpu(halving.reward)]),
  );
}

function upgradeCard(stats) {
  const upgrade = stats.next_upgrade;
  if (!upgrade) return card("Next upgrade", null, empty("The chain's spec plans none."));
  return card(
    "Next upgrade",
    note(`in about ${span(secondsUntil(stats, upgrade.height))}`),
    facts(
      ...when(stats, upgrade.height),
      ["Reward from then", zpu(upgrade.reward)],
      ["Block time from then", span(upgrade.block_time_s)],
    ),
  );
}

function when(stats, height) {
  return [
    ["At block", whole(height)],
    ["To go", count(height - stats.height, "block")],
  ];
}

function secondsUntil(stats, height) {
  return (height - stats.height) * stats.block_time_s;
}
