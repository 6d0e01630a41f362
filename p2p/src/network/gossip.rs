//! Gossipsub's settings, and the way from a topic to the node.

use std::time::{Duration, Instant};

use libp2p::{
    PeerId,
    gossipsub::{
        self, IdentTopic, IdentityTransform, MessageAcceptance, MessageAuthenticity, MessageId,
        ValidationMode, WhitelistSubscriptionFilter,
    },
};
use tokio::sync::mpsc;
use zpu_consensus::{Hash, Transaction};

use super::{Gossip, driver::Driver};
use crate::{
    limits::{GOSSIP_SEND_QUEUE, MAX_GOSSIP_SIZE},
    wire::{self, Topic},
};

pub(super) type Gossipsub = gossipsub::Behaviour<IdentityTransform, WhitelistSubscriptionFilter>;

/// A verdict counts only within this many one-second heartbeats. Fetching and checking a full
/// block's transactions can take several.
const HISTORY_HEARTBEATS: usize = 12;
/// How long a message's id is remembered. It is less than the 15 s after which a node repeats
/// waiting transactions, or the repeat would be dropped as a duplicate. Nothing can circle, since
/// only what is new to a node is forwarded.
const DUPLICATE_TIME: Duration = Duration::from_secs(HISTORY_HEARTBEATS as u64 + 1);
/// A block counts once more against a peer's rate for each this many bytes.
const BLOCK_COST_BYTES: usize = 16 << 10;

/// The topics' names and queues, in the order of [`Topic`].
pub(super) struct Topics([(IdentTopic, mpsc::Sender<Gossip>); 2]);

impl Topics {
    pub(super) fn new(
        genesis: &Hash,
        blocks: mpsc::Sender<Gossip>,
        transactions: mpsc::Sender<Gossip>,
    ) -> Self {
        let queues = [(Topic::Blocks, blocks), (Topic::Transactions, transactions)];
        Self(queues.map(|(topic, queue)| (IdentTopic::new(topic.name(genesis)), queue)))
    }

    pub(super) fn gossipsub(&self) -> Result<Gossipsub, Box<dyn std::error::Error>> {
        let config = gossipsub::ConfigBuilder::default()
            .max_transmit_size(MAX_GOSSIP_SIZE)
            .validate_messages()
            .validation_mode(ValidationMode::Anonymous)
            .message_id_fn(|it| MessageId::new(&wire::message_id(it.topic.as_str(), &it.data)))
            .history_length(HISTORY_HEARTBEATS)
            .duplicate_cache_time(DUPLICATE_TIME)
            .heartbeat_initial_delay(Duration::from_millis(200))
            .connection_handler_queue_len(GOSSIP_SEND_QUEUE)
            .build()?;
        let ours = WhitelistSubscriptionFilter(self.0.iter().map(|(it, _)| it.hash()).collect());
        let mut gossipsub =
            Gossipsub::new_with_subscription_filter(MessageAuthenticity::Anonymous, config, ours)?;
        for (topic, _) in &self.0 {
            gossipsub.subscribe(topic)?;
        }
        Ok(gossipsub)
    }
}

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
        let within_rate = self.peers.get_mut(&peer).is_some_and(|it| match topic {
            Some(0) => it.allowance.blocks.take(1 + size / BLOCK_COST_BYTES, now),
            Some(_) => it.allowance.transactions.take(1 + size / Transaction::SIZE, now),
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
