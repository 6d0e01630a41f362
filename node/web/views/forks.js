// Reorganisations, stale blocks, the known branches and the pins. And one reorganisation.

import { ApiError, find, get } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, ago, attempts, count, date, percent, whole, zpu } from "../format.js";
import { list, offsetIn, offsetPager, pageWithRows, range } from "../lists.js";
import { badge, card, empty, facts, heading, link, note, remark, tile, tiles } from "../widgets.js";
import { TRANSFER_COLUMNS } from "./transactions.js";

const RECORD = ["reorganisations"];
const REORGANISATIONS_A_PAGE = 25;

/** The words and the colour for each state of a branch. */
const BRANCH_STATES = {
  best: ["best chain", "good"],
  side: ["side branch", "muted"],
  invalid: ["invalid", "bad"],
  excluded: ["excluded", "bad"],
  checkpoint: ["misses a pin", "warn"],
};
/** What each state of the steward's checkpoint means. */
const CHECKPOINT_STATES = {
  final: "This block and all below it are final.",
  waiting: "This node has not reached that block yet.",
  overruled: "This node's operator has pins or exclusions that contradict it.",
};

export async function forks({ status, query }) {
  const [page, branches, checkpoint] = await Promise.all([
    pageWithRows({
      offset: offsetIn(query),
      size: REORGANISATIONS_A_PAGE,
      getPage: (offset) => get(RECORD, { offset, limit: REORGANISATIONS_A_PAGE }),
      totalOf: (record) => record.kept,
    }),
    get(["tips"]),
    find(["checkpoint"]),
  ]);
  const record = page.reply;
  const stale = `${percent(record.stale_rate)} over the last ${count(record.stale_window, "block")}`;
  return [
    heading("Forks"),
    tiles(
      tile("Reorganisations", whole(record.total), "seen by this node"),
      tile(
        "The deepest",
        record.total > 0 ? count(record.deepest, "block") : UNKNOWN,
        "reverted at once",
      ),
      tile("Stale blocks", whole(record.stale_blocks), stale),
      finalTile(status),
    ),
    pinCard(checkpoint, branches.pins),
    recordCard(page),
    branchesCard(branches.tips),
  ];
}

function finalTile({ final_height: height, height: tip }) {
  if (height === null) return tile("Final up to", UNKNOWN, "no block is pinned");
  return tile("Final up to", whole(height), `${count(tip - height, "block")} below the tip`);
}

function blockAt(height) {
  return link("block", height, whole(height));
}

function pinCard(checkpoint, pins) {
  const pin = checkpoint ?? pins.toSorted((a, b) => a.height - b.height).at(-1);
  if (!pin) {
    const text =
      "This node follows no pin, so the chain with the most work wins, however deep it forks.";
    return card("The latest pin", null, empty(text));
  }
  const steward = checkpoint?.steward;
  const state = checkpoint?.state ?? (pin.reached ? "final" : "waiting");
  return card(
    "The latest pin",
    badge(state),
    facts(
      ["Height", whole(pin.height)],
      ["Block", link("block", pin.hash, pin.hash)],
      [
        "Set by",
        checkpoint ? "the steward's signature" : "the chain's spec, or this node's operator",
      ],
      ["Steward", steward && link("address", steward, steward)],
    ),
    remark(CHECKPOINT_STATES[state]),
  );
}

function recordCard(page) {
  const name = ({ number }) => h("a", { href: `#/reorganisation/${number}` }, `#${whole(number)}`);
  const lost = (each) => h("span", { class: each.lost > 0 && "bad" }, whole(each.lost));
  return card(
    "Reorganisations",
    note(range(page)),
    list(page.reply.reorganisations, {
      name: "reorganisations",
      key: (each) => String(each.number),
      ifNone: "No block has left this node's best chain.",
      columns: [
        { title: "Number", cell: name },
        { title: "When", cell: (each) => ago(each.time_ms) },
        { title: "Forked at", cell: (each) => blockAt(each.fork_height) },
        { title: "Reverted", cell: (each) => count(each.reverted, "block"), style: "number lead" },
        { title: "Payments undone", cell: (each) => whole(each.unconfirmed), style: "number" },
        { title: "Payments lost", cell: lost, style: "number" },
      ],
    }),
    offsetPager(page, "#/forks", "Newer", "Older"),
  );
}

function branchesCard(tips) {
  const sideOnly = (cell) => (tip) => (tip.state === "best" ? null : cell(tip));
  return card(
    "Known branches",
    note("the best chain, and then the heaviest"),
    list(tips, {
      name: "branches",
      // The best chain's row stays while its tip moves on.
      key: (tip) => (tip.state === "best" ? "best" : tip.hash),
      columns: [
        { title: "Tip", cell: (tip) => link("block", tip.hash) },
        {
          title: "State",
          cell: (tip) => badge(...(BRANCH_STATES[tip.state] ?? [tip.state])),
          style: "lead",
        },
        { title: "Height", cell: (tip) => whole(tip.height), style: "number" },
        { title: "Forked at", cell: sideOnly((tip) => blockAt(tip.fork_height)), style: "number" },
        { title: "Length", cell: sideOnly((tip) => count(tip.length, "block")), style: "number" },
        { title: "Work", cell: (tip) => attempts(tip.total_work), style: "number" },
      ],
    }),
  );
}

export async function reorganisation({ id }) {
  const found = await getReorganisation(Number(id));
  const { id: name, from, to, amount } = TRANSFER_COLUMNS;
  const outcome = (payment) => (payment.lost ? badge("lost", "bad") : badge("returned"));
  return [
    heading(`Reorganisation ${whole(found.number)}`),
    tiles(
      tile("Reverted", count(found.reverted, "block"), `${attempts(found.reverted_work)} of work`),
      tile("Payments undone", whole(found.unconfirmed), "that the new branch lacked"),
      tile("Payments lost", whole(found.lost), "that could not return to the mempool"),
    ),
    card(
      "Details",
      null,
      facts(
        ["Time", date(found.time_ms)],
        ["Last shared block", blockAt(found.fork_height)],
        ["Old tip", link("block", found.old_tip, found.old_tip)],
        ["New tip", link("block", found.new_tip, found.new_tip)],
      ),
    ),
    card(
      "Payments undone",
      note(range({ offset: 0, size: found.payments.length, total: found.unconfirmed })),
      list(found.payments, {
        name: "undone",
        key: (payment) => payment.id,
        ifNone: "None.",
        columns: [name, { title: "At the time", cell: outcome }, from, to, amount],
      }),
    ),
  ];
}

async function getReorganisation(number) {
  const { total } = await get(RECORD, { limit: 1 });
  // A few more may have been recorded between the two requests.
  const page = await get(RECORD, { offset: Math.max(total - number, 0), limit: 5 });
  const found = page.reorganisations.find((each) => each.number === number);
  if (!found) throw new ApiError(404, `This node has no record of reorganisation ${number}.`);
  return found;
}
