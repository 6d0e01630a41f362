//! Questions about pools, in both directions.

use std::{collections::HashMap, time::Instant};

use libp2p::{
    PeerId,
    request_response::{Event, Message, OutboundRequestId},
};
use tokio::sync::mpsc;
use zpu_consensus::encode;

use super::Driver;
use crate::{
    network::{Ban, PoolQuery, Reply, RequestError},
    pools::{Answer, Question},
};

#[derive(Default)]
pub(super) struct Pools {
    /// Where questions go, once the node takes them.
    pub(super) queue: Option<mpsc::Sender<PoolQuery>>,
    asked: HashMap<OutboundRequestId, Reply<Answer>>,
}

impl Driver {
    pub(super) fn ask_pool(&mut self, peer: PeerId, question: &Question, reply: Reply<Answer>) {
        // libp2p would dial a peer that has left.
        if self.peers.contains_key(&peer) {
            let id = self.swarm.behaviour_mut().pools.send_request(&peer, encode(question));
            self.pools.asked.insert(id, reply);
        }
    }

    pub(super) fn on_pool_event(&mut self, event: Event<Vec<u8>, Vec<u8>>) {
        let (id, result) = match event {
            Event::Message { peer, message: Message::Request { request, channel, .. }, .. } => {
                self.bytes_received += request.len() as u64;
                let Some(asker) = self.peers.get_mut(&peer) else { return };
                let is_allowed = asker.allowance.pool.take(1, Instant::now());
                match (Question::decode(&request), &self.pools.queue) {
                    (Ok(question), Some(queue)) if is_allowed => {
                        queue.try_send(PoolQuery { question, channel }).ok();
                    }
                    // It may be a kind of question that a later version added.
                    _ => self.on_excess(peer),
                }
                return;
            }
            Event::Message {
                peer, message: Message::Response { request_id, response }, ..
            } => {
                self.bytes_received += response.len() as u64;
                let answer = Answer::decode(&response).map_err(|error| {
                    self.ban(Ban::for_breaking(peer, &error));
                    RequestError::Closed
                });
                (request_id, answer)
            }
            Event::OutboundFailure { request_id, error, .. } => (request_id, Err(error.into())),
            Event::InboundFailure { .. } | Event::ResponseSent { .. } => return,
        };
        if let Some(reply) = self.pools.asked.remove(&id) {
            reply.send(result).ok();
        }
    }
}
