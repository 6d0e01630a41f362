//! Questions about snapshots, in both directions.

use std::{collections::HashMap, time::Instant};

use libp2p::{
    PeerId,
    request_response::{Event, InboundRequestId, Message, OutboundRequestId, ResponseChannel},
};
use tokio::task::JoinSet;
use zpu_consensus::encode;

use super::Driver;
use crate::{
    limits::{MAX_SERVING_SNAPSHOTS, MAX_SERVING_SNAPSHOTS_PER_PEER},
    network::{Ban, Reply, RequestError, SnapshotResponder},
    snapshots::{Answer, Question},
};

#[derive(Default)]
pub(super) struct Snapshots {
    pub(super) responder: Option<SnapshotResponder>,
    asked: HashMap<OutboundRequestId, Reply<Answer>>,
    /// Questions whose answer is being read or sent.
    serving: HashMap<InboundRequestId, PeerId>,
    pub(super) answers: JoinSet<(ResponseChannel<Vec<u8>>, Vec<u8>)>,
}

impl Driver {
    pub(super) fn ask_snapshot(&mut self, peer: PeerId, question: Question, reply: Reply<Answer>) {
        // libp2p would dial a peer that has left.
        if self.peers.contains_key(&peer) {
            let id = self.swarm.behaviour_mut().snapshots.send_request(&peer, encode(&question));
            self.snapshots.asked.insert(id, reply);
        }
    }

    pub(super) fn on_snapshot_event(&mut self, event: Event<Vec<u8>, Vec<u8>>) {
        let (id, result) = match event {
            Event::Message {
                peer,
                message: Message::Request { request_id, request, channel },
                ..
            } => {
                return self.on_snapshot_question(peer, request_id, &request, channel);
            }
            Event::Message {
                peer, message: Message::Response { request_id, response }, ..
            } => {
                self.bytes_received += response.len() as u64;
                let answer = Answer::decode(&response)
                    .inspect_err(|error| self.ban(Ban::for_breaking(peer, error)));
                (request_id, answer.map_err(|_| RequestError::Closed))
            }
            Event::OutboundFailure { request_id, error, .. } => (request_id, Err(error.into())),
            Event::InboundFailure { request_id, .. } | Event::ResponseSent { request_id, .. } => {
                self.snapshots.serving.remove(&request_id);
                return;
            }
        };
        if let Some(reply) = self.snapshots.asked.remove(&id) {
            reply.send(result).ok();
        }
    }

    fn on_snapshot_question(
        &mut self,
        peer: PeerId,
        id: InboundRequestId,
        question: &[u8],
        channel: ResponseChannel<Vec<u8>>,
    ) {
        let Some(asker) = self.peers.get_mut(&peer) else { return };
        let Snapshots { responder, serving, answers, .. } = &mut self.snapshots;
        let has_room = asker.allowance.requests.take(1, Instant::now())
            && serving.len().max(answers.len()) < MAX_SERVING_SNAPSHOTS
            && serving.values().filter(|served| **served == peer).count()
                < MAX_SERVING_SNAPSHOTS_PER_PEER;
        let refusal = match (Question::decode(question), responder.clone()) {
            (Ok(question), Some(responder)) if has_room => {
                serving.insert(id, peer);
                answers.spawn_blocking(move || (channel, encode(&responder(question))));
                return;
            }
            (Ok(_), Some(_)) => Answer::Busy,
            _ => Answer::Unavailable,
        };
        self.swarm.behaviour_mut().snapshots.send_response(channel, encode(&refusal)).ok();
    }
}
