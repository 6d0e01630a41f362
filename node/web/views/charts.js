// The network's rate, difficulty, block time, payments and fees over a period.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { UNKNOWN, attempts, brief, count, inZpu, span, whole, zpu } from "../format.js";
import { attemptsTile, columns, heading, tile, tiles } from "../widgets.js";
import {
  buildingNotice,
  downloads,
  eachStep,
  periodIn,
  periodPicker,
  pointsOf,
} from "./statistics.js";

const SERIES = ["stats", "series"];

export async function charts({ status, query }) {
  const period = periodIn(query, "day");
  const series = await get(SERIES, { period });
  const plot = (valueOf, options) =>
    chart(pointsOf(series, valueOf), {
      isLarge: true,
      ifNone: "This period has too few blocks for a chart.",
      ...options,
    });
  const inCoins = (coins) => `${brief(coins)} ZPU`;
  return [
    heading(
      "Charts",
      downloads(`series-${period}`, SERIES, { period }),
      periodPicker("#/charts", period),
    ),
    buildingNotice(series.coverage),
    summary(series.points),
    plot((point) => point.attempts_per_s, {
      title: "Network rate",
      aside: "attempts a second",
      describe: (rate) => `${attempts(rate)}/s`,
    }),
    columns(
      plot((point) => point.difficulty, {
        title: "Difficulty",
        aside: "attempts a block",
        describe: attempts,
      }),
      plot((point) => point.block_time_s, {
        title: "Block time",
        aside: `the aim is ${span(status.block_time_s)}`,
        label: (seconds) => `${brief(seconds)} s`,
        goal: status.block_time_s,
      }),
    ),
    columns(
      plot((point) => point.payments, {
        title: "Payments",
        aside: eachStep(series),
        describe: (payments) => count(payments, "payment"),
        hasBars: true,
        isWhole: true,
      }),
      plot((point) => (point.fees === null ? null : inZpu(point.fees)), {
        title: "Fees",
        aside: `ZPU ${eachStep(series)}`,
        describe: inCoins,
        hasBars: true,
      }),
    ),
    footnote(series),
  ];
}

function summary(points) {
  const sum = (some, valueOf) => some.reduce((total, point) => total + valueOf(point), 0);
  const timed = points.filter((point) => point.block_time_s !== null);
  const seconds = sum(timed, (point) => point.blocks * point.block_time_s);
  const timedBlocks = sum(timed, (point) => point.blocks);
  const work = sum(timed, (point) => point.blocks * point.difficulty);
  const fees = points.reduce((total, point) => total + BigInt(point.fees ?? 0), 0n);
  return tiles(
    tile("Blocks", whole(sum(points, (point) => point.blocks)), "in this period"),
    attemptsTile("Mean rate", seconds > 0 ? work / seconds : null, "a second"),
    tile(
      "Mean block time",
      timedBlocks > 0 ? span(seconds / timedBlocks) : UNKNOWN,
      "between blocks",
    ),
    tile("Payments", whole(sum(points, (point) => point.payments ?? 0)), "in this period"),
    tile("Fees", zpu(fees), "paid to miners"),
  );
}

function footnote({ coverage }) {
  const height = coverage.payments_from_height;
  const lacksPayments = !coverage.building && height > 1;
  return h(
    "p",
    { class: "footnote" },
    "Times are in UTC, and the period ends at the latest block.",
    lacksPayments &&
      ` This node lacks older blocks, so payments and fees start at block ${whole(height)}.`,
  );
}
