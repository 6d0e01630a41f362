// The rigs that mine to the node, and a day's earnings.

import { spark } from "../chart.js";
import { h } from "../dom.js";
import { ago, brief, count, span, whole, zpu } from "../format.js";
import { badge, card, link, note, pager, stats, table } from "../widgets.js";

const LISTED = 100;
/** Those that need looking at come first. */
const STATES = ["silent", "offline", "mining"];

function stateOf(rig) {
  return rig.silent ? "silent" : rig.connected ? "mining" : "offline";
}

/** The workers and the rigs together. */
export function totals({ farm, rigs }) {
  const period = `in the last ${span((Date.now() - farm.since_ms) / 1000)}`;
  const working = rigs.filter((rig) => stateOf(rig) === "mining").length;
  return stats(
    ["Total rate", brief(farm.attempts_per_s), "attempts a second"],
    ["Rigs", whole(working), `at work, of ${whole(rigs.length)}`],
    ["Earnings", zpu(farm.earned), period],
    [
      "Luck",
      farm.luck === null ? "–" : `${whole(Math.round(100 * farm.luck))}%`,
      `${count(farm.blocks, "block")} of ${brief(farm.expected_blocks)} expected; ${whole(farm.orphaned)} orphaned`,
    ],
    ["A block", farm.expected_block_s === null ? "–" : span(farm.expected_block_s), "on average"],
  );
}

export function rigList(rigs, query) {
  const offset = Number(query.get("offset") ?? 0);
  const rank = (rig) => STATES.indexOf(stateOf(rig));
  const listed = rigs.toSorted((a, b) => rank(a) - rank(b)).slice(offset, offset + LISTED);
  const page = (text, from) => [text, `#/mining?offset=${Math.max(from, 0)}`];
  const under = (text) => h("small", { class: "muted" }, text);
  const name = (rig) => [
    h("bdi", { class: "rig-name" }, rig.name),
    under(link("address", rig.address)),
  ];
  const rate = (rig) => [
    `${brief(rig.attempts_per_s)}/s`,
    spark(rig.history, `the rate of ${rig.name} over the last hour`),
  ];
  const shares = (rig) => [
    whole(rig.shares),
    under(`${whole(rig.stale)} stale, ${whole(rig.invalid)} invalid`),
  ];
  return card(
    "Rigs",
    note("with each one's last hour"),
    table(listed, "No rig has connected yet.", [
      ["Rig", name],
      ["Rate", rate],
      ["Shares", shares, "number wide"],
      ["Blocks", (rig) => whole(rig.blocks), "number wide"],
      ["Last seen", (rig) => [badge(stateOf(rig)), under(ago(rig.last_seen_ms))], "number"],
    ]),
    pager(
      offset > 0 && page("Previous", offset - LISTED),
      offset + LISTED < rigs.length && page("Next", offset + LISTED),
    ),
  );
}
