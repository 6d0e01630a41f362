//! Takes transactions from gossip, and gossips our own.
//!
//! A node that forwarded a forged transaction would be banned in the forger's place. So a message
//! goes on unchanged only if the mempool has checked every signature in it.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;
use zpu_consensus::{Hash, RuleError, Transaction, encode};
use zpu_p2p::{
    Ban, Gossip, Verdict,
    limits::MAX_GOSSIP_TRANSACTIONS,
    wire::{Topic, decode_transactions},
};

use crate::{
    ledger::ChainError,
    mempool::{Admission, Refusal},
    services::context::Context,
    supervisor::blocking,
};

/// Transactions that wait to be gossiped.
pub(crate) const OUTGOING_QUEUE: usize = 16_384;
/// Messages go out at most this often, which keeps a node below the 5,000 transactions a second that
/// its peers allow.
const BATCH_INTERVAL: Duration = Duration::from_millis(30);

pub(crate) async fn receive(context: Arc<Context>, mut inbox: mpsc::Receiver<Gossip>) {
    while let Some(gossip) = inbox.recv().await {
        let context = context.clone();
        blocking(move || {
            let is_wanted =
                context.sync.progress().caught_up && context.network.has_peer(&gossip.peer);
            let verdict = if is_wanted { take(&context, &gossip) } else { Ok(Verdict::Drop) };
            if let Err(ChainError::Rule(error)) = &verdict {
                context.network.ban(Ban::for_breaking(gossip.peer, error));
            }
            context.network.judge(gossip, verdict.unwrap_or(Verdict::Drop));
        })
        .await;
    }
}

/// Says whether to forward the message as it is: only if we vouch for every signature in it, and
/// something in it is new. Otherwise what is new goes on in a message of our own.
fn take(context: &Context, gossip: &Gossip) -> Result<Verdict, ChainError> {
    let list = decode_transactions(&gossip.payload)?;
    let Offered { added, refused } = offer_all(context, list.items)?;
    if list.is_whole && refused.is_empty() && !added.is_empty() {
        return Ok(Verdict::Forward);
    }
    for transaction in added {
        context.submitter.gossip(transaction);
    }
    Ok(Verdict::Drop)
}

/// What the mempool made of a peer's transactions, apart from those that it knew.
#[derive(Default)]
pub(super) struct Offered {
    pub(super) added: Vec<Transaction>,
    pub(super) refused: Vec<Hash>,
}

/// Offers a peer's transactions to the mempool. It blocks. A forged one is the peer's fault, and
/// those after it are not looked at.
pub(super) fn offer_all(
    context: &Context,
    transactions: Vec<Transaction>,
) -> Result<Offered, ChainError> {
    let mut offered = Offered::default();
    for (transaction, index) in transactions.into_iter().zip(0..) {
        match context.chain.offer_cheaply(transaction.clone())? {
            Ok(Admission::Added) => offered.added.push(transaction),
            Ok(Admission::Known) => {}
            Err(Refusal::BadSignature) => return Err(RuleError::BadSignature { index }.into()),
            Err(_) => offered.refused.push(transaction.id()),
        }
    }
    Ok(offered)
}

pub(crate) async fn publish(context: Arc<Context>, mut queue: mpsc::Receiver<Transaction>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, MAX_GOSSIP_TRANSACTIONS).await > 0 {
        context.network.publish(Topic::Transactions, encode(&batch));
        batch.clear();
        tokio::time::sleep(BATCH_INTERVAL).await;
    }
}
