// Peers, bans, and how to join this node.

import { get } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, ago, count, date, sentence, whole } from "../format.js";
import { heldKeys, list } from "../lists.js";
import { card, facts, full, heading, note } from "../widgets.js";

/** What peers found when they dialled the node back. */
const DIALLED_BACK = {
  direct: "reachable from outside",
  relayed: "reachable through relays",
  unreachable: "not reachable",
};
/** Until they have tried: from where peers have come. */
const DIALLED_FROM = {
  unknown: "reach not known yet",
  local_network: "reachable on the LAN",
  internet: "reachable from outside",
};

export function reach(status) {
  return DIALLED_BACK[status.reach] ?? DIALLED_FROM[status.reachable];
}

export async function peers({ status }) {
  const { peers: connected, bans, failed_dials: failedDials } = await get(["peers"]);
  return [
    heading("Peers"),
    connectedCard(connected),
    (bans.length > 0 || heldKeys("bans").length > 0) && bansCard(bans),
    (failedDials.length > 0 || heldKeys("dials").length > 0) && failedDialsCard(failedDials),
    ownCard(status),
  ];
}

function connectedCard(connected) {
  // Every id starts alike.
  const name = ({ peer_id: id }) => h("span", { class: "mono", title: id }, `…${id.slice(-8)}`);
  const software = (peer) => [
    h("bdi", {}, peer.agent),
    peer.rules_conflict && h("small", { class: "warn" }, sentence(peer.rules_conflict)),
  ];
  const ping = (peer) => (peer.ping_ms === null ? UNKNOWN : `${whole(peer.ping_ms)} ms`);
  return card(
    "Connected",
    note(count(connected.length, "peer")),
    list(connected, {
      name: "peers",
      key: (peer) => peer.peer_id,
      ifNone: "No peers.",
      ifGone: "No longer connected",
      columns: [
        { title: "Peer", cell: name },
        { title: "Address", cell: (peer) => full(peer.address), style: "prose" },
        { title: "Dialled by", cell: (peer) => (peer.outbound ? "us" : "them") },
        { title: "Software", cell: software, style: "prose" },
        { title: "Ping", cell: ping, style: "number" },
        { title: "Height", cell: (peer) => whole(peer.height), style: "number" },
      ],
    }),
  );
}

function bansCard(bans) {
  return card(
    "Banned",
    null,
    list(bans.toReversed(), {
      name: "bans",
      key: (ban) => ban.target,
      ifGone: "No longer banned",
      columns: [
        { title: "Peer or address", cell: (ban) => full(ban.target), style: "prose" },
        { title: "Reason", cell: (ban) => ban.reason, style: "prose" },
        { title: "Until", cell: (ban) => date(ban.until_ms), style: "prose" },
      ],
    }),
  );
}

function failedDialsCard(dials) {
  return card(
    "Failed dials",
    null,
    list(dials.toReversed(), {
      name: "dials",
      key: (dial) => dial.address,
      columns: [
        { title: "Address", cell: (dial) => full(dial.address), style: "prose" },
        { title: "Reason", cell: (dial) => dial.reason, style: "prose" },
        { title: "When", cell: (dial) => ago(dial.at_ms), style: "number" },
      ],
    }),
  );
}

function ownCard(status) {
  const { earliest_body: earliest, listen_addrs: addresses } = status;
  return card(
    "This node",
    null,
    facts(
      ["Genesis", full(status.genesis_hash)],
      ["Proof of work", status.pow_profile],
      ["Blocks kept", earliest === 0 ? "all" : `from ${whole(earliest)}`],
      ["Verified", verified(status)],
      ["Database", `${whole(Math.ceil(status.disk_bytes / 1e6))} MB`],
      ["Peer id", full(status.peer_id)],
      ["Inbound peers", [reach(status), status.reach_advice].filter(Boolean).join(". ")],
      ["Addresses", addresses.map((address) => h("p", {}, full(address)))],
    ),
  );
}

function verified(status) {
  if (!status.fully_verified) return "not yet: this node joins from a snapshot";
  return `from genesis to block ${whole(status.height)}`;
}
