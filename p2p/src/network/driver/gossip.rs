//! The way between a topic and the node.

use std::time::Instant;

use libp2p::{
    PeerId,
    gossipsub::{self, MessageAcceptance, MessageId},
};
use zpu_consensus::Transaction;

use super::Driver;
use crate::{
    network::Gossip,
    wire::{Topic, message_id},
};

/// A block counts once more against a peer's rate for each this many bytes.
const BLOCK_COST_BYTES: usize = 16 << 10;
/// Announcements that were dropped, and that may yet be passed on. Each holds up to 131 kB.
const MAX_SET_ASIDE: usize = 16;

impl Driver {
    pub(super) fn publish(&mut self, topic: Topic, payload: Vec<u8>) {
        let name = self.topics.0[topic as usize].0.hash();
        // Gossipsub takes the announcement of a block that we dropped, and have synced since, for a
        // duplicate. But it still waits for the first one's verdict.
        let id = MessageId::new(&message_id(name.as_str(), &payload));
        if let Some(index) = self.set_aside.iter().position(|(_, dropped)| *dropped == id)
            && let Some((peer, id)) = self.set_aside.remove(index)
        {
            self.report(peer, &id, true);
        }
        if let Err(error) = self.swarm.behaviour_mut().gossip.publish(name, payload) {
            tracing::debug!(?topic, %error, "not published");
        }
    }

    pub(super) fn judge(&mut self, Gossip { peer, id, topic, .. }: Gossip, forward: bool) {
        if forward || topic != Topic::Blocks {
            return self.report(peer, &id, forward);
        }
        self.set_aside.push_back((peer, id));
        if self.set_aside.len() > MAX_SET_ASIDE
            && let Some((peer, id)) = self.set_aside.pop_front()
        {
            self.report(peer, &id, false);
        }
    }

    fn report(&mut self, peer: PeerId, id: &MessageId, forward: bool) {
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
        let gossip = Gossip {
            peer,
            payload: message.data,
            id: id.clone(),
            topic: if topic == Some(0) { Topic::Blocks } else { Topic::Transactions },
        };
        match topic.filter(|_| within_rate) {
            Some(topic) if self.topics.0[topic].1.try_send(gossip).is_ok() => return,
            Some(_) => {}
            None => self.on_excess(peer),
        }
        self.report(peer, &id, false);
    }
}
