//! The way between a topic and the node.

use std::time::Instant;

use libp2p::{
    PeerId,
    gossipsub::{self, MessageAcceptance, MessageId},
};
use zpu_consensus::Transaction;

use super::Driver;
use crate::{network::Gossip, wire::Topic};

/// A block counts once more against a peer's rate for each this many bytes.
const BLOCK_COST_BYTES: usize = 16 << 10;

impl Driver {
    pub(super) fn publish(&mut self, topic: Topic, payload: Vec<u8>) {
        let name = self.topics.0[topic as usize].0.hash();
        if let Err(error) = self.swarm.behaviour_mut().gossip.publish(name, payload) {
            tracing::debug!(?topic, %error, "not published");
        }
    }

    pub(super) fn judge(&mut self, peer: PeerId, id: &MessageId, forward: bool) {
        let verdict = if forward { MessageAcceptance::Accept } else { MessageAcceptance::Ignore };
        self.swarm.behaviour_mut().gossip.report_message_validation_result(id, &peer, verdict);
    }

    pub(super) fn on_gossip(&mut self, peer: PeerId, id: MessageId, message: gossipsub::Message) {
        let (size, now) = (message.data.len(), Instant::now());
        self.bytes_received += size as u64;
        let topic = self.topics.0.iter().position(|(topic, _)| topic.hash() == message.topic);
        let within_rate = self.peers.get_mut(&peer).is_some_and(|sender| match topic {
            Some(0) => sender.allowance.blocks.take(1 + size / BLOCK_COST_BYTES, now),
            Some(_) => sender.allowance.transactions.take(1 + size / Transaction::SIZE, now),
            None => false,
        });
        let gossip = Gossip { peer, payload: message.data, id: id.clone() };
        match topic.filter(|_| within_rate) {
            Some(topic) if self.topics.0[topic].1.try_send(gossip).is_ok() => return,
            Some(_) => {}
            None => self.on_excess(peer),
        }
        self.judge(peer, &id, false);
    }
}
