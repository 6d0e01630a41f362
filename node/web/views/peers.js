// Peers, bans, and how to join this node.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { card, facts, full, heading, note, table } from "../widgets.js";

const DIALLED_BACK = {
  direct: "reachable from outside",
  relayed: "reachable through relays",
  unreachable: "not reachable",
};
const DIALLED_FROM = {
  unknown: "none from outside",
  local_network: "reachable on the LAN",
  internet: "reachable from outside",
};

export function reach(status) {
  return DIALLED_BACK[status.reach] ?? DIALLED_FROM[status.reachable];
}

export async function peers({ status }) {
  const { peers: connected, bans, failed_dials: failed } = await get(["peers"]);
  // Every id starts alike.
  const name = [
    "Peer",
    ({ peer_id: id }) => h("span", { class: "mono", title: id }, `…${id.slice(-8)}`),
  ];
  return [
    heading("Peers"),
    card(
      "Connected",
      note(count(connected.length, "peer")),
      table(connected, "No peers.", [
        name,
        ["Address", (peer) => full(peer.address), "wide prose"],
        ["Dialled by", (peer) => (peer.outbound ? "us" : "them"), "wide"],
        ["Software", (peer) => peer.agent, "wide prose"],
        ["Ping", (peer) => (peer.ping_ms === null ? "–" : `${peer.ping_ms} ms`), "number"],
        ["Height", (peer) => whole(peer.height), "number"],
      ]),
    ),
    bans.length > 0 &&
      card(
        "Banned",
        null,
        table(bans.reverse(), null, [
          ["Peer or address", (ban) => full(ban.target), "prose"],
          ["Reason", (ban) => ban.reason, "prose"],
          ["Until", (ban) => new Date(ban.until_ms).toLocaleString(), "wide"],
        ]),
      ),
    failed.length > 0 &&
      card(
        "Failed dials",
        null,
        table(failed.reverse(), null, [
          ["Address", (dial) => full(dial.address), "prose"],
          ["Reason", (dial) => dial.reason, "prose"],
        ]),
      ),
    card(
      "This node",
      null,
      facts(
        ["Genesis", full(status.genesis_hash)],
        ["Proof of work", status.pow_profile],
        ["Blocks kept", status.earliest_body === 0 ? "all" : `from ${whole(status.earliest_body)}`],
        ["Verified", status.fully_verified ? "from genesis" : "from a snapshot, so far"],
        ["Database", `${whole(Math.ceil(status.disk_bytes / 1e6))} MB`],
        ["Peer id", full(status.peer_id)],
        ["Inbound peers", [reach(status), status.reach_advice].filter(Boolean).join(". ")],
        ["Addresses", status.listen_addrs.map((address) => h("p", {}, full(address)))],
      ),
    ),
  ];
}
