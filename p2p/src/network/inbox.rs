//! What peers send that the node itself has to judge or answer.

use libp2p::{PeerId, gossipsub::MessageId, request_response::ResponseChannel};
use tokio::sync::mpsc;

use crate::{
    limits::{GOSSIP_QUEUE, MEMPOOL_QUEUE},
    wire::{Topic, mempool::Question},
};

/// A gossip message. It travels on only after [`crate::Network::judge`] accepts it.
#[derive(Debug)]
pub struct Gossip {
    /// The peer that passed it to us.
    pub peer: PeerId,
    /// Its bytes, not decoded yet.
    pub payload: Vec<u8>,
    pub(super) id: MessageId,
    pub(super) topic: Topic,
}

/// A peer's question about our mempool. Dropping it ends the peer's wait.
#[derive(Debug)]
pub struct MempoolQuery {
    /// What it asks.
    pub question: Question,
    pub(super) channel: ResponseChannel<Vec<u8>>,
}

/// What has arrived. Messages for a queue that is full or has been dropped are discarded.
pub struct Inbox {
    /// Messages of [`Topic::Blocks`].
    pub blocks: mpsc::Receiver<Gossip>,
    /// Messages of [`Topic::Transactions`].
    pub transactions: mpsc::Receiver<Gossip>,
    /// Questions about our mempool.
    pub mempool_queries: mpsc::Receiver<MempoolQuery>,
}

/// The driver's ends of an [`Inbox`]'s queues.
pub(crate) struct InboxSender {
    pub(super) blocks: mpsc::Sender<Gossip>,
    pub(super) transactions: mpsc::Sender<Gossip>,
    pub(super) mempool_queries: mpsc::Sender<MempoolQuery>,
}

pub(super) fn channel() -> (InboxSender, Inbox) {
    let (block_sender, blocks) = mpsc::channel(GOSSIP_QUEUE);
    let (transaction_sender, transactions) = mpsc::channel(GOSSIP_QUEUE);
    let (query_sender, mempool_queries) = mpsc::channel(MEMPOOL_QUEUE);
    let sender = InboxSender {
        blocks: block_sender,
        transactions: transaction_sender,
        mempool_queries: query_sender,
    };
    (sender, Inbox { blocks, transactions, mempool_queries })
}
