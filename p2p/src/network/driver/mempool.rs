//! Questions about mempools, in both directions.
//!
//! Each question costs the node a pass over its whole mempool, so a peer has a low rate for them.

use std::time::Instant;

use libp2p::{
    PeerId,
    request_response::{Event, Message, ResponseChannel},
};
use zpu_consensus::encode;

use super::{
    questions::{Failure, OpenQuestion},
    state::Driver,
};
use crate::{
    network::inbox::MempoolQuery,
    wire::mempool::{Answer, Question},
};

impl Driver {
    pub(super) fn ask_mempool(&mut self, peer: PeerId, open: OpenQuestion<Question, Answer>) {
        // libp2p would dial a peer that has left.
        if self.peers.contains_key(&peer) {
            let id = self.swarm.behaviour_mut().mempool.send_request(&peer, encode(&open.question));
            self.mempool_questions.add(id, open);
        }
    }

    pub(super) fn answer_mempool(&mut self, channel: ResponseChannel<Vec<u8>>, answer: &Answer) {
        // An error means that the peer no longer waits.
        self.swarm.behaviour_mut().mempool.send_response(channel, encode(answer)).ok();
    }

    pub(super) fn on_mempool_event(&mut self, event: Event<Vec<u8>, Vec<u8>>) {
        match event {
            Event::Message { peer, message, .. } => match message {
                Message::Request { request, channel, .. } => {
                    self.on_mempool_question(peer, &request, channel)
                }
                Message::Response { request_id, response } => {
                    let result = self.take_answer(peer, &response, Answer::decode);
                    self.mempool_questions.finish(request_id, result);
                }
            },
            Event::OutboundFailure { peer, connection_id, request_id, error } => {
                let failure = Failure::new(error, self.peers.get(&peer), connection_id);
                if let Some(open) = self.mempool_questions.retry_or_fail(request_id, failure) {
                    self.ask_mempool(peer, open);
                }
            }
            Event::InboundFailure { .. } | Event::ResponseSent { .. } => {}
        }
    }

    fn on_mempool_question(&mut self, id: PeerId, bytes: &[u8], channel: ResponseChannel<Vec<u8>>) {
        self.bytes_received += bytes.len() as u64;
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let is_within_rate = peer.allowance.mempool.take(1, Instant::now());
        match Question::decode(bytes) {
            Ok(question) if is_within_rate => {
                self.inbox.mempool_queries.try_send(MempoolQuery { question, channel }).ok();
            }
            // One that does not decode may be of a kind that a later version added, so it earns no
            // ban.
            _ => self.on_excess(id),
        }
    }
}
