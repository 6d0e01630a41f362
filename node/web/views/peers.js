// Peers, bans, and how to join this node.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { card, facts, full, heading, note, table } from "../widgets.js";

export const REACH = {
  unknown: "none from outside",
  local_network: "reachable on the LAN",
  internet: "reachable from outside",
};

export async function peers({ status }) {
  const { peers: connected, banned } = await get(["peers"]);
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
    banned.length > 0 &&
      card(
        "Banned",
        null,
        table(banned.reverse(), null, [
          name,
          ["Rule", (ban) => ban.code],
          ["Reason", (ban) => ban.reason, "prose"],
        ]),
      ),
    card(
      "This node",
      null,
      facts(
        ["Genesis", full(status.genesis_hash)],
        ["Proof of work", status.pow_profile],
        ["Peer id", full(status.peer_id)],
        ["Inbound peers", REACH[status.reachable]],
        ["Addresses", status.listen_addrs.map((address) => h("p", {}, full(address)))],
      ),
    ),
  ];
}
