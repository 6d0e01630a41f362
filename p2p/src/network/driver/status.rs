//! The exchange of status, which tells each end of a connection the other's tip.

use libp2p::PeerId;
use zpu_consensus::Params;
use zpu_support::time::unix_ms;

use super::state::Driver;
use crate::{
    network::{codec::Envelope, command::OwnStatus, info::PeerInfo},
    wire::{Request, StatusMessage, Upgrades},
};

/// How a peer's status has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    InRequest,
    InResponse,
}

fn status_message(own: OwnStatus, params: &Params) -> StatusMessage {
    StatusMessage {
        status: own.status,
        offer: own.offer,
        clock_ms: Some(unix_ms()),
        upgrades: Some(Upgrades::at(params, own.status.height)),
    }
}

impl Driver {
    pub(super) fn own_status_message(&self) -> StatusMessage {
        status_message(*self.own_status.borrow(), &self.params)
    }

    /// Tells our status to each peer that needs it.
    pub(super) fn send_statuses(&mut self) {
        let own = *self.own_status.borrow();
        for (id, peer) in &mut self.peers {
            if peer.needs_status(own) {
                let envelope = Envelope::outgoing(
                    Request::Status(status_message(own, &self.params)),
                    peer.traffic.clone(),
                );
                let request_id = self.swarm.behaviour_mut().requests.send_request(id, envelope);
                peer.note_status_sent(own, request_id);
            }
        }
    }

    /// Takes a peer's status. With its first, the peer has *joined*, and is shown to the node.
    pub(super) fn on_status(&mut self, id: PeerId, message: StatusMessage, arrival: Arrival) {
        let StatusMessage { status, offer, clock_ms, upgrades } = message;
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if let Some(offset_ms) = clock_ms.and_then(|theirs| theirs.checked_signed_diff(unix_ms())) {
            peer.note_clock_offset(offset_ms);
        }
        let clock_offset_ms = peer.clock_offset_ms();
        let disagreement = Upgrades::compare(upgrades, status.height, &self.params);
        // Each change of our own tip brings a status in answer, so this stays current.
        let higher_tip = status.height.max(self.own_status.borrow().status.height);
        let has_other_rules = disagreement.is_some_and(|how| how.has_split_at(higher_tip));
        let mut is_first = false;
        self.info.send_if_modified(|info| {
            if let Some(known) = info.peers.get_mut(&id) {
                known.clock_offset_ms = clock_offset_ms;
                known.upgrades = upgrades;
                known.disagreement = disagreement;
                known.has_other_rules = has_other_rules;
                return update_status(known, message, arrival);
            }
            is_first = true;
            let joined = PeerInfo {
                address: peer.address.clone(),
                outbound: peer.outbound,
                agent: peer.agent.clone(),
                ping_ms: None,
                is_on_other_branch: false,
                upgrades,
                disagreement,
                has_other_rules,
                is_excused: false,
                status,
                offer,
                clock_offset_ms,
                traffic: peer.traffic.clone(),
            };
            info.peers.insert(id, joined);
            true
        });
        if is_first {
            tracing::info!(peer = %id, address = %peer.address, height = status.height, "peer connected");
            self.on_joined(id);
        }
    }
}

/// Takes a later status of a peer, and says whether its tip has changed.
///
/// A request and a response can overtake each other, so an older status may arrive last. Hence a
/// peer that has caught up stays so, and a response may only raise its work. A request may lower
/// it, as when a pin takes the peer to a lighter branch. Requests are in order, as a peer sends
/// them one at a time, and it sends one after each change.
fn update_status(known: &mut PeerInfo, message: StatusMessage, arrival: Arrival) -> bool {
    let had_caught_up = known.offer.has_caught_up;
    known.offer = message.offer;
    known.offer.has_caught_up |= had_caught_up;
    let is_heavier = message.status.total_work > known.status.total_work;
    if message.status == known.status || (arrival == Arrival::InResponse && !is_heavier) {
        return false;
    }
    known.status = message.status;
    true
}
