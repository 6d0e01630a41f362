// The rigs that mine to the node, and a day's earnings.

import { pathOf, text } from "../api.js";
import { spark } from "../chart.js";
import { h } from "../dom.js";
import {
  UNKNOWN,
  ago,
  brief,
  count,
  inZpu,
  secondsSince,
  sentence,
  span,
  whole,
  zpu,
} from "../format.js";
import { list, offsetIn, offsetPager, offsetWithRows, range } from "../lists.js";
import { askForToken } from "../unlock.js";
import {
  attemptsTile,
  badge,
  card,
  link,
  nodeMessage,
  note,
  tile,
  tiles,
  under,
} from "../widgets.js";

const RIGS_A_PAGE = 100;
/** Those that need looking at come first. */
const STATES = ["silent", "no_work", "offline", "starting", "mining", "retired"];
/** It puts rig-7 before rig-69. */
const BY_NAME = new Intl.Collator("en", { numeric: true });

/** Why a rig could not be removed, by its id. */
const refusals = new Map();

/** The workers and the rigs together. */
export function totals({ farm, rigs }) {
  const working = rigs.filter((rig) => rig.state === "mining");
  const active = rigs.filter((rig) => rig.state !== "retired");
  const period = `in the last ${span(secondsSince(farm.since_ms))}`;
  const luck = farm.luck === null ? UNKNOWN : `${whole(Math.round(100 * farm.luck))}%`;
  const found = `${count(farm.blocks, "block")} of ${brief(farm.expected_blocks)} expected`;
  const wait = farm.expected_block_s === null ? UNKNOWN : span(farm.expected_block_s);
  return tiles(
    attemptsTile("Total rate", farm.attempts_per_s, "a second"),
    tile("Rigs", whole(working.length), `at work, of ${whole(active.length)}`),
    tile("Earnings", zpu(farm.earned), period),
    tile("Luck", luck, `${found}; ${whole(farm.orphaned)} orphaned`),
    tile("Expected wait", wait, "for a block, on average"),
    tile("Expected a day", estimate(farm.expected_per_day), "at the present rate"),
  );
}

function estimate(units) {
  return units === null ? UNKNOWN : `${brief(inZpu(units))} ZPU`;
}

export function rigsCard(rigs, query) {
  const sorted = rigs.toSorted(
    (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || BY_NAME.compare(a.name, b.name),
  );
  const offset = offsetWithRows(offsetIn(query), rigs.length, RIGS_A_PAGE);
  const page = { offset, size: RIGS_A_PAGE, total: rigs.length };
  return card(
    "Rigs",
    note(range(page)),
    list(sorted.slice(offset, offset + RIGS_A_PAGE), {
      name: "rigs",
      key: (rig) => rig.id,
      others: rigs,
      ifNone: "No rig has connected yet.",
      ifGone: "Removed",
      columns: [
        { title: "Rig", cell: nameOf, style: "prose" },
        { title: "State", cell: stateOf, style: "lead prose" },
        { title: "Rate", cell: rateOf },
        { title: "Shares", cell: sharesOf, style: "number" },
        { title: "Earned", cell: earningsOf, style: "number" },
        { title: "Expected", cell: outlookOf, style: "number" },
        { title: "Last seen", cell: lastSeen, style: "number" },
      ],
    }),
    offsetPager(page, "#/mining", "Previous", "Next"),
  );
}

function nameOf(rig) {
  return [h("bdi", {}, rig.name), under(link("address", rig.address))];
}

function stateOf(rig) {
  return [badge(rig.state), rig.reason && under(nodeMessage(rig.reason))];
}

function rateOf(rig) {
  const lastHour = spark(rig.history, `the rate of ${rig.name} over the last hour`);
  return [`${brief(rig.attempts_per_s)}/s`, lastHour];
}

function sharesOf(rig) {
  // Only Stratum has shares.
  if (rig.protocol !== "stratum") return UNKNOWN;
  return [whole(rig.shares), under(`${whole(rig.stale)} stale, ${whole(rig.invalid)} invalid`)];
}

function earningsOf(rig) {
  const orphaned = rig.orphaned > 0 && `, ${whole(rig.orphaned)} orphaned`;
  return [amountEarned(rig), under(count(rig.blocks, "block"), orphaned)];
}

/** What a rig's blocks have paid, as far as the node has recorded that. */
function amountEarned(rig) {
  if (rig.blocks_without_amount === 0) return zpu(rig.earned);
  return rig.earned === "0" ? "not recorded" : `at least ${zpu(rig.earned)}`;
}

function outlookOf(rig) {
  if (rig.expected_block_s === null) return UNKNOWN;
  const wait = under(`a block in ${span(rig.expected_block_s)}`);
  return [`${estimate(rig.expected_per_day)} a day`, wait];
}

function lastSeen(rig) {
  const attributes = {
    class: "quiet",
    "aria-label": `Remove ${rig.name}`,
    onclick: () => remove(rig),
  };
  return [
    ago(rig.last_seen_ms),
    !rig.connected && under(h("button", attributes, "Remove")),
    refusals.has(rig.id) && h("small", { class: "bad prose" }, refusals.get(rig.id)),
  ];
}

/** The next refresh shows what came of it. */
async function remove(rig) {
  refusals.delete(rig.id);
  try {
    await text(pathOf(["rigs", rig.id]), "DELETE");
  } catch (error) {
    if (error.status === 401 || error.status === 403) askForToken(() => remove(rig));
    else refusals.set(rig.id, sentence(error.message));
  }
}
