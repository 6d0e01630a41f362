//! Questions about snapshots, in both directions.
//!
//! An answer takes up to 2 MB until the peer has read it, so only a few are served at a time.

use std::time::Instant;

use libp2p::{
    PeerId,
    request_response::{Event, InboundRequestId, Message, ResponseChannel},
};
use zpu_consensus::encode;

use super::{
    questions::{Failure, OpenQuestion},
    state::Driver,
};
use crate::{
    limits::{MAX_SERVING_SNAPSHOTS, MAX_SERVING_SNAPSHOTS_PER_PEER},
    wire::snapshots::{Answer, Question},
};

impl Driver {
    pub(super) fn ask_snapshot(&mut self, peer: PeerId, open: OpenQuestion<Question, Answer>) {
        // libp2p would dial a peer that has left.
        if self.peers.contains_key(&peer) {
            let bytes = encode(&open.question);
            let id = self.swarm.behaviour_mut().snapshots.send_request(&peer, bytes);
            self.snapshots.asked.add(id, open);
        }
    }

    pub(super) fn send_snapshot_answer(
        &mut self,
        channel: ResponseChannel<Vec<u8>>,
        bytes: Vec<u8>,
    ) {
        // An error means that the peer no longer waits.
        self.swarm.behaviour_mut().snapshots.send_response(channel, bytes).ok();
    }

    pub(super) fn on_snapshot_event(&mut self, event: Event<Vec<u8>, Vec<u8>>) {
        match event {
            Event::Message { peer, message, .. } => match message {
                Message::Request { request_id, request, channel } => {
                    self.on_snapshot_question(peer, request_id, &request, channel);
                }
                Message::Response { request_id, response } => {
                    let result = self.take_answer(peer, &response, Answer::decode);
                    self.snapshots.asked.finish(request_id, result);
                }
            },
            Event::OutboundFailure { peer, connection_id, request_id, error } => {
                let failure = Failure::new(error, self.peers.get(&peer), connection_id);
                if let Some(open) = self.snapshots.asked.retry_or_fail(request_id, failure) {
                    self.ask_snapshot(peer, open);
                }
            }
            Event::InboundFailure { request_id, .. } | Event::ResponseSent { request_id, .. } => {
                self.snapshots.serving.remove(&request_id);
            }
        }
    }

    fn on_snapshot_question(
        &mut self,
        id: PeerId,
        request_id: InboundRequestId,
        bytes: &[u8],
        channel: ResponseChannel<Vec<u8>>,
    ) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let is_within_rate = peer.allowance.requests.take(1, Instant::now());
        let Ok(question) = Question::decode(bytes) else {
            return self.send_snapshot_answer(channel, encode(&Answer::Unavailable));
        };
        let Some(responder) = self.snapshots.responder.clone() else {
            return self.send_snapshot_answer(channel, encode(&Answer::Unavailable));
        };
        if !is_within_rate || !self.has_room_for_snapshot_question(id) {
            return self.send_snapshot_answer(channel, encode(&Answer::Busy));
        }
        self.snapshots.serving.insert(request_id, id);
        self.snapshots.answers.spawn_blocking(move || (channel, encode(&responder(question))));
    }

    fn has_room_for_snapshot_question(&self, peer: PeerId) -> bool {
        let serving = &self.snapshots.serving;
        // A task goes on after its asker has closed the stream.
        let in_all = serving.len().max(self.snapshots.answers.len());
        let for_peer = serving.values().filter(|asker| **asker == peer).count();
        in_all < MAX_SERVING_SNAPSHOTS && for_peer < MAX_SERVING_SNAPSHOTS_PER_PEER
    }
}
