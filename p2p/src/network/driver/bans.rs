//! Imposes and lifts bans, for broken rules and for the operator.

use libp2p::PeerId;
use zpu_consensus::RuleError;
use zpu_support::time::unix_ms;

use super::state::Driver;
use crate::{
    ban::{Ban, BanTarget, TimedBan},
    limits::BAN_TIME,
    wire::RequestError,
};

const MAX_RECENT_BANS: usize = 100;

impl Driver {
    pub(super) fn is_banned(&self, target: BanTarget) -> bool {
        self.swarm.behaviour().gate.bans.contains(target)
    }

    /// Bans a peer that broke a rule, and its address.
    pub(super) fn ban(&mut self, ban: Ban) {
        if self.is_banned(BanTarget::Peer(ban.peer)) {
            return;
        }
        tracing::warn!(peer = %ban.peer, code = %ban.code, "banned a peer: {}", ban.reason);
        let origin = match self.peers.get(&ban.peer) {
            Some(peer) => peer.origin(),
            None => self.departed.origin_of(ban.peer),
        };
        let until_ms = unix_ms() + BAN_TIME.as_millis() as u64;
        let reason = format!("{} ({})", ban.reason, ban.code);
        // A ban of the address that is in force may be longer, and stays as it is.
        if let Some(target) = origin.map(BanTarget::Origin)
            && !self.is_banned(target)
        {
            self.impose(TimedBan { target, until_ms, reason: reason.clone() });
        }
        self.impose(TimedBan { target: BanTarget::Peer(ban.peer), until_ms, reason });

        let in_force = self.swarm.behaviour().gate.bans.all().to_vec();
        self.info.send_modify(|info| {
            info.saved.bans = in_force;
            if info.recent_bans.len() == MAX_RECENT_BANS {
                info.recent_bans.remove(0);
            }
            info.recent_bans.push(ban);
        });
    }

    /// Counts and decodes the answer to a question of ours. One that does not decode bans its peer.
    pub(super) fn take_answer<A>(
        &mut self,
        peer: PeerId,
        bytes: &[u8],
        decode: impl FnOnce(&[u8]) -> Result<A, RuleError>,
    ) -> Result<A, RequestError> {
        self.bytes_received += bytes.len() as u64;
        match decode(bytes) {
            Ok(answer) => Ok(answer),
            Err(error) => {
                self.ban(Ban::for_breaking(peer, &error));
                Err(RequestError::Closed)
            }
        }
    }

    /// Puts a ban in force, and disconnects the peers that it covers.
    pub(super) fn impose(&mut self, ban: TimedBan) {
        for peer in self.swarm.behaviour_mut().gate.ban(ban) {
            self.dialler.planner.forget(&peer);
            self.disconnect(peer);
        }
    }

    /// Lifts a ban, and says whether there was one.
    pub(super) fn unban(&mut self, target: BanTarget) -> bool {
        self.info
            .send_modify(|info| info.recent_bans.retain(|ban| BanTarget::Peer(ban.peer) != target));
        self.swarm.behaviour_mut().gate.bans.lift(target)
    }

    /// Leaves a peer without banning it, and says whether it was connected or added.
    pub(super) fn drop_peer(&mut self, peer: PeerId) -> bool {
        let was_added = self.bootnodes.remove(peer);
        let was_connected = self.peers.contains_key(&peer);
        self.dialler.avoid(&peer);
        self.disconnect(peer);
        was_added || was_connected
    }
}
