//! Transactions to and from gossip.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;
use zpu_consensus::{RuleError, Transaction, encode};
use zpu_p2p::{
    Ban, Gossip,
    limits::MAX_GOSSIP_TRANSACTIONS,
    wire::{Topic, decode_known_transactions},
};

use super::Node;
use crate::{
    ledger::ChainError,
    mempool::{Admission, Refusal},
    supervisor::blocking,
};

/// Transactions that wait to be gossiped.
pub(super) const OUTGOING_QUEUE: usize = 16_384;
/// Messages go out at most this often, which keeps a node below its peers' rate of 5,000.
const BATCH_INTERVAL: Duration = Duration::from_millis(30);
/// Gossip reaches only the peers of the moment. So transactions that a block should have taken by
/// now are gossiped again, this many at this interval.
const REPEAT_INTERVAL: Duration = Duration::from_secs(15);
const REPEATED: usize = 1024;
/// What was pooled while we had no peer is repeated this soon after the first connects, by when it
/// has subscribed.
const FIRST_PEER_DELAY: Duration = Duration::from_secs(2);

pub(super) async fn receive(node: Arc<Node>, mut inbox: mpsc::Receiver<Gossip>) {
    while let Some(gossip) = inbox.recv().await {
        let node = node.clone();
        blocking(move || {
            let wanted = node.progress.borrow().caught_up && node.network.has_peer(&gossip.peer);
            let verdict = if wanted { take(&node, &gossip) } else { Ok(false) };
            if let Err(ChainError::Rule(error)) = &verdict {
                node.network.ban(Ban::for_breaking(gossip.peer, error));
            }
            node.network.judge(gossip, verdict == Ok(true));
        })
        .await;
    }
}

/// Says whether to forward the message as it is: only if we vouch for every signature in it, and
/// something in it is new. Otherwise what is new goes on in a message of our own.
fn take(node: &Node, gossip: &Gossip) -> Result<bool, ChainError> {
    let (transactions, mut all_good) = decode_known_transactions(&gossip.payload)?;
    let mut added = Vec::new();
    for (transaction, index) in transactions.into_iter().zip(0..) {
        match node.chain.ledger.watch(node.chain.mempool.offer_cheaply(transaction.clone()))? {
            Ok(Admission::Added) => added.push(transaction),
            Ok(Admission::Known) => {}
            Err(Refusal::BadSignature) => return Err(RuleError::BadSignature { index }.into()),
            Err(_) => all_good = false,
        }
    }
    let forward = all_good && !added.is_empty();
    if !forward {
        added.into_iter().for_each(|transaction| node.gossip(transaction));
    }
    Ok(forward)
}

pub(super) async fn publish(node: Arc<Node>, mut queue: mpsc::Receiver<Transaction>) {
    let mut repeat = tokio::time::interval(REPEAT_INTERVAL);
    let (mut batch, mut last_revision) = (Vec::new(), 0);
    let (mut info, mut alone) = (node.network.info(), true);
    loop {
        tokio::select! {
            _ = queue.recv_many(&mut batch, MAX_GOSSIP_TRANSACTIONS) => {
                node.network.publish(Topic::Transactions, encode(&std::mem::take(&mut batch)));
                tokio::time::sleep(BATCH_INTERVAL).await;
            }
            Ok(()) = info.changed() => {
                let was_alone = std::mem::replace(&mut alone, info.borrow().peers.is_empty());
                if was_alone && !alone {
                    repeat.reset_after(FIRST_PEER_DELAY);
                    last_revision = u64::MAX;
                }
            }
            _ = repeat.tick() => {
                let node = node.clone();
                last_revision = blocking(move || repeat_older_than(&node, last_revision)).await;
            }
        }
    }
}

/// Returns the pool's present revision.
fn repeat_older_than(node: &Node, revision: u64) -> u64 {
    let (pool, _) = node.chain.pool();
    let overdue = pool.best().take(REPEATED).filter(|(_, arrival)| *arrival < revision);
    overdue.for_each(|(transaction, _)| node.gossip((**transaction).clone()));
    pool.revision()
}
