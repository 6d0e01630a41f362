//! Bans, and the operator's orders.

use super::{Driver, unix_ms};
use crate::{
    limits::BAN_TIME,
    network::{Ban, BanTarget, FailedDial, Memory, Roster, TimedBan, roster::Order},
};

const SHOWN_BANS: usize = 100;

impl Driver {
    /// Bans a peer that broke a rule, and its address.
    pub(super) fn ban(&mut self, ban: Ban) {
        let origin = match self.peers.get(&ban.peer) {
            Some(peer) => peer.origin(),
            None => {
                self.departed.iter().rfind(|left| left.id == ban.peer).and_then(|left| left.origin)
            }
        };
        if self.swarm.behaviour().gate.bans.cover(Some(ban.peer), None) {
            return;
        }
        tracing::warn!(peer = %ban.peer, code = %ban.code, "banned a peer: {}", ban.reason);
        let until_ms = unix_ms() + BAN_TIME.as_millis() as u64;
        // A longer ban of the address stays as it is.
        let origin =
            origin.filter(|origin| !self.swarm.behaviour().gate.bans.cover(None, Some(*origin)));
        for target in origin.map(BanTarget::origin).into_iter().chain([BanTarget::peer(ban.peer)]) {
            self.impose(TimedBan::new(target, until_ms, format!("{} ({})", ban.reason, ban.code)));
        }
        self.shown.info.send_modify(|info| {
            info.bans.drain(..info.bans.len().saturating_sub(SHOWN_BANS - 1));
            info.bans.push(ban);
        });
    }

    pub(super) fn impose(&mut self, ban: TimedBan) {
        for peer in self.swarm.behaviour_mut().gate.ban(ban) {
            self.finding.planner.forget(&peer);
            if let Some(kademlia) = self.swarm.behaviour_mut().kademlia.as_mut() {
                kademlia.record(&peer, &[]);
            }
            self.disconnect(peer);
        }
    }

    /// A reply fails only if nobody waits for it any more.
    pub(super) fn manage(&mut self, order: Order) {
        match order {
            Order::List(reply) => _ = reply.send(self.roster()),
            Order::Add(address, reply) => _ = reply.send(self.bootnodes.add(address, true)),
            Order::Drop(peer, reply) => {
                let was_known = self.bootnodes.remove(peer) | self.peers.contains_key(&peer);
                self.finding.shun(&peer);
                self.disconnect(peer);
                _ = reply.send(was_known);
            }
            Order::Ban(ban, reply) => {
                self.impose(ban);
                _ = reply.send(());
            }
            Order::Unban(target, reply) => {
                self.shown.info.send_modify(|info| {
                    info.bans.retain(|ban| !target.covers(Some(ban.peer), None))
                });
                _ = reply.send(self.swarm.behaviour_mut().gate.bans.lift(&target));
            }
        }
    }

    fn roster(&self) -> Roster {
        let planner = &self.finding.planner;
        let memory = Memory {
            tried: planner
                .saved()
                .filter(|(_, is_tried)| *is_tried)
                .map(|((peer, _), _)| peer)
                .collect(),
            anchors: planner.anchors(),
            bans: self.swarm.behaviour().gate.bans.0.iter().cloned().collect(),
        };
        let unjoined = self.bootnodes.errors(false).map(|(address, error)| FailedDial {
            address: address.to_string(),
            reason: error.clone(),
            at_ms: unix_ms(),
        });
        Roster {
            memory,
            failed_dials: self.finding.failed_dials.iter().cloned().chain(unjoined).collect(),
        }
    }
}
