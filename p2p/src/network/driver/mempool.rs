//! Questions about mempools, in both directions.
//!
//! Each question costs the node a pass over its whole mempool, so a peer has a low rate for them.

use std::time::Instant;

use libp2p::{
    PeerId,
    request_response::{Event, Message, OutboundRequestId, ResponseChannel},
};
use zpu_consensus::encode;

use super::state::Driver;
use crate::{
    ban::Ban,
    network::{command::Reply, frame::request_error, inbox::MempoolQuery},
    wire::{
        RequestError,
        mempool::{Answer, Question},
    },
};

impl Driver {
    pub(super) fn ask_mempool(&mut self, peer: PeerId, question: &Question, reply: Reply<Answer>) {
        // libp2p would dial a peer that has left.
        if self.peers.contains_key(&peer) {
            let id = self.swarm.behaviour_mut().mempool.send_request(&peer, encode(question));
            self.mempool_questions.insert(id, reply);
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
                    self.on_mempool_answer(peer, request_id, &response)
                }
            },
            Event::OutboundFailure { request_id, error, .. } => {
                self.finish_mempool_question(request_id, Err(request_error(error)));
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

    fn on_mempool_answer(&mut self, peer: PeerId, id: OutboundRequestId, bytes: &[u8]) {
        self.bytes_received += bytes.len() as u64;
        match Answer::decode(bytes) {
            Ok(answer) => self.finish_mempool_question(id, Ok(answer)),
            Err(error) => {
                self.ban(Ban::for_breaking(peer, &error));
                self.finish_mempool_question(id, Err(RequestError::Closed));
            }
        }
    }

    fn finish_mempool_question(
        &mut self,
        id: OutboundRequestId,
        result: Result<Answer, RequestError>,
    ) {
        if let Some(reply) = self.mempool_questions.remove(&id) {
            reply.send(result).ok();
        }
    }
}
