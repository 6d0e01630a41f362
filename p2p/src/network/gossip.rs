//! Gossipsub's settings, and its topics.
//!
//! Gossipsub forwards nothing before the node's verdict, so a peer cannot use us to spread invalid
//! messages. It also ignores subscriptions to other topics, with which a peer could fill our
//! memory.

use std::time::Duration;

use libp2p::gossipsub::{
    self, IdentTopic, IdentityTransform, MessageAuthenticity, MessageId, TopicHash, ValidationMode,
    WhitelistSubscriptionFilter,
};
use zpu_consensus::Hash;

use crate::{
    limits::{GOSSIP_SEND_QUEUE, MAX_GOSSIP_SIZE},
    wire::{self, Topic},
};

pub(super) type Gossipsub = gossipsub::Behaviour<IdentityTransform, WhitelistSubscriptionFilter>;

/// A verdict counts only within this many one-second heartbeats. Fetching a full block's
/// transactions takes ten on a link of 1 Mbit/s.
const HISTORY_HEARTBEATS: usize = 30;
/// How long a message may wait for a small uplink. A full block's announcement takes half a second
/// of it.
const QUEUE_TIME: Duration = Duration::from_secs(15);
/// Ids in one control message. Receivers refuse one of over 16 KiB, and five refusals end gossip.
const MAX_IDS: usize = 500;
/// How long a message's id is remembered at least. Nothing can circle for longer, since only what
/// is new to a node is forwarded.
const DUPLICATE_TIME: Duration = Duration::from_secs(HISTORY_HEARTBEATS as u64 + 1);

/// The names of one network's topics.
pub(super) struct Topics {
    blocks: IdentTopic,
    transactions: IdentTopic,
}

impl Topics {
    pub(super) fn new(genesis: &Hash) -> Self {
        Self {
            blocks: IdentTopic::new(Topic::Blocks.name(genesis)),
            transactions: IdentTopic::new(Topic::Transactions.name(genesis)),
        }
    }

    pub(super) fn name_of(&self, topic: Topic) -> TopicHash {
        match topic {
            Topic::Blocks => self.blocks.hash(),
            Topic::Transactions => self.transactions.hash(),
        }
    }

    pub(super) fn named(&self, name: &TopicHash) -> Option<Topic> {
        [Topic::Blocks, Topic::Transactions].into_iter().find(|topic| self.name_of(*topic) == *name)
    }

    /// A gossipsub that is subscribed to both topics.
    pub(super) fn gossipsub(&self) -> Result<Gossipsub, Box<dyn std::error::Error>> {
        let config = gossipsub::ConfigBuilder::default()
            .max_transmit_size(MAX_GOSSIP_SIZE)
            .validate_messages()
            .validation_mode(ValidationMode::Anonymous)
            .message_id_fn(|message| {
                MessageId::new(&wire::message_id(message.topic.as_str(), &message.data))
            })
            .history_length(HISTORY_HEARTBEATS)
            .duplicate_cache_time(DUPLICATE_TIME)
            .heartbeat_initial_delay(Duration::from_millis(200))
            .connection_handler_queue_len(GOSSIP_SEND_QUEUE)
            // Our own messages go to the mesh, and not to every peer.
            .flood_publish(false)
            .publish_queue_duration(QUEUE_TIME)
            .forward_queue_duration(QUEUE_TIME)
            .max_control_messages_sent(MAX_IDS)
            .build()?;
        let ours =
            WhitelistSubscriptionFilter([self.blocks.hash(), self.transactions.hash()].into());
        let mut gossipsub =
            Gossipsub::new_with_subscription_filter(MessageAuthenticity::Anonymous, config, ours)?;
        gossipsub.subscribe(&self.blocks)?;
        gossipsub.subscribe(&self.transactions)?;
        Ok(gossipsub)
    }
}
