//! Exchanges the steward's latest checkpoint with each peer, when it connects and when there is a
//! later one.
//!
//! Specs may name different stewards, so a checkpoint that does not verify bans nobody. A peer
//! could send such ones without end, so it has a low rate for them, and each costs one signature
//! check at most.

use std::time::Instant;

use libp2p::{
    PeerId,
    request_response::{Event, Message, OutboundFailure, ResponseChannel},
};
use zpu_consensus::encode;

use super::state::Driver;
use crate::{steward::Steward, wire::checkpoints::LatestCheckpoint};

impl Driver {
    /// Tells our latest checkpoint to each peer that may lack it.
    pub(super) fn send_checkpoints(&mut self) {
        let Some(steward) = &self.steward else { return };
        let ours = LatestCheckpoint(steward.latest());
        for id in self.info.borrow().peers.keys() {
            if let Some(peer) = self.peers.get_mut(id)
                && peer.checkpoints.is_due(ours)
            {
                peer.checkpoints.note_sent(ours);
                self.swarm.behaviour_mut().checkpoints.send_request(id, encode(&ours));
            }
        }
    }

    pub(super) fn on_checkpoint_event(&mut self, event: Event<Vec<u8>, Vec<u8>>) {
        match event {
            Event::Message { peer, message: Message::Request { request, channel, .. }, .. } => {
                self.on_checkpoint_question(peer, &request, channel);
            }
            Event::Message { peer, message: Message::Response { response, .. }, .. } => {
                if let Some(known) = self.peers.get_mut(&peer) {
                    known.checkpoints.note_answered();
                }
                self.take_checkpoint(peer, &response);
            }
            Event::OutboundFailure { peer, error, .. } => {
                let Some(known) = self.peers.get_mut(&peer) else { return };
                match error {
                    OutboundFailure::UnsupportedProtocols => known.checkpoints.note_unsupported(),
                    _ => known.checkpoints.note_failed(),
                }
            }
            Event::InboundFailure { .. } | Event::ResponseSent { .. } => {}
        }
    }

    fn on_checkpoint_question(
        &mut self,
        id: PeerId,
        bytes: &[u8],
        channel: ResponseChannel<Vec<u8>>,
    ) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if !peer.allowance.checkpoints.take(1, Instant::now()) {
            return self.on_excess(id);
        }
        self.take_checkpoint(id, bytes);
        let ours = LatestCheckpoint(self.steward.as_ref().and_then(Steward::latest));
        // An error means that the peer no longer waits.
        self.swarm.behaviour_mut().checkpoints.send_response(channel, encode(&ours)).ok();
    }

    fn take_checkpoint(&mut self, peer: PeerId, bytes: &[u8]) {
        self.bytes_received += bytes.len() as u64;
        let Some(steward) = &self.steward else { return };
        // One that does not decode may be of a kind that a later version added.
        let Ok(LatestCheckpoint(Some(checkpoint))) = LatestCheckpoint::decode(bytes) else {
            return;
        };
        if steward.is_news(&checkpoint)
            && let Err(error) = steward.offer(checkpoint)
        {
            tracing::debug!(%peer, "{error}");
        }
    }
}
