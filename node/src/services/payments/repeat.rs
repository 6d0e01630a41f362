//! Gossips waiting payments again, while there is a peer of a release that cannot compare pools.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use zpu_consensus::{Transaction, encode};
use zpu_p2p::{
    limits::MAX_GOSSIP_TRANSACTIONS,
    wire::{Offer, Topic},
};

use crate::{services::Node, supervisor::blocking};

/// Also how long such a peer has to subscribe, after it connects.
const POLL: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_secs(15);
/// Each round goes on where the last ended, with this many: 157 kB.
const ROUND: usize = 1024;
/// A new such peer gets up to this many, a full block. That many go out once in this time at most.
const WELCOME: usize = 8192;
const WELCOME_INTERVAL: Duration = Duration::from_secs(60);
/// Between two messages, which makes 150 kB a second.
const PACE: Duration = Duration::from_millis(125);
/// Gossipsub drops bytes that it has seen, on a quiet network for ever. So a message ends with up
/// to this many copies of its last transaction, one more each round.
const MAX_PADDING: usize = 8;

pub(crate) async fn run(node: Arc<Node>) {
    let offers = node.network.offers();
    let (mut next_round, mut next_welcome) = (Instant::now(), Instant::now());
    let (mut served, mut padding) = (BTreeSet::new(), fastrand::usize(..MAX_PADDING));
    // How far the rounds have come, and the pool's revision at the last.
    let (mut place, mut revision) = (0, 0);
    loop {
        let old_peers: BTreeSet<_> = offers
            .borrow()
            .iter()
            .filter(|(_, offer)| offer.services & Offer::POOL == 0)
            .map(|(peer, _)| *peer)
            .collect();
        sleep(POLL).await;
        let is_welcome = !old_peers.is_subset(&served) && Instant::now() >= next_welcome;
        if old_peers.is_empty() || !(is_welcome || Instant::now() >= next_round) {
            continue;
        }
        let (skipped, count, before) =
            if is_welcome { (0, WELCOME, u64::MAX) } else { (place, ROUND, revision) };
        let pooled = node.clone();
        let due;
        (due, revision) = blocking(move || waiting(&pooled, skipped, count, before)).await;
        place = if due.len() == count { skipped + count } else { 0 };
        if is_welcome {
            served = old_peers;
            next_welcome =
                Instant::now() + WELCOME_INTERVAL.mul_f64(due.len() as f64 / WELCOME as f64);
        }
        padding = padding % MAX_PADDING + 1;
        for batch in due.chunks(MAX_GOSSIP_TRANSACTIONS - MAX_PADDING) {
            let copies = batch.last().into_iter().cycle().take(padding);
            node.network
                .publish(Topic::Transactions, encode(&Vec::from_iter(batch.iter().chain(copies))));
            sleep(PACE).await;
        }
        next_round = Instant::now() + INTERVAL;
    }
}

/// Some of the transactions that came before a revision, in the order of mining, and the present revision.
fn waiting(node: &Node, skipped: usize, count: usize, before: u64) -> (Vec<Transaction>, u64) {
    let (pool, _) = node.chain.pool();
    let overdue = pool.best().filter(|(_, arrival)| *arrival < before).skip(skipped).take(count);
    (overdue.map(|(transaction, _)| (**transaction).clone()).collect(), pool.revision())
}
