//! Compares the mempool with each peer's, when it connects and from time to time.
//!
//! Two mempools may never agree, and a peer may see to that on purpose. So the bytes that bring us
//! nothing are limited over all peers, and so is the share of time that we spend on answering.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use zpu_consensus::{Hash, Transaction, VerifiedTransaction};
use zpu_p2p::{
    Ban, MempoolQuery, PeerId,
    limits::MAX_MEMPOOL_ANSWER,
    wire::{
        Offer,
        mempool::{Answer, Question},
    },
};

use super::gossip::offer_all;
use crate::{
    ledger::ChainError, mempool::CAPACITY, services::context::Context, supervisor::blocking,
};

/// The time between two comparisons with one peer, unless the last brought something.
const INTERVAL: Duration = Duration::from_secs(10);
/// Peers are asked one after another, so that they do not all send the same. One that is slow to
/// answer holds up the next for this long.
const SLOW_PEER_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);
/// Filters, and transactions that we refuse, may take this many bytes a second from all peers.
const WASTE_PER_SECOND: usize = 8000;
/// What one peer sends in vain pauses the comparisons for one interval at most.
const MAX_WASTE_PER_ANSWER: usize = WASTE_PER_SECOND * INTERVAL.as_secs() as usize;
/// A refused transaction is not asked for again for this long.
const REFUSAL_TIME: Duration = Duration::from_secs(30);
/// After answering, we pause this many times as long, so that peers cannot keep the mempool locked.
const PAUSE_FACTOR: u32 = 3;

/// How a comparison went.
#[derive(Default)]
struct Comparison {
    /// The peer is likely to have more.
    has_more: bool,
    wasted_bytes: usize,
}

/// Refused ids, oldest first, each with the time at which it is wanted again.
type Refused = Arc<Mutex<LinkedHashMap<Hash, Instant>>>;

/// When to compare with whom.
struct Schedule {
    /// When each peer's next comparison is due.
    due: BTreeMap<PeerId, Instant>,
    under_way: BTreeSet<PeerId>,
    /// No comparison starts before this, to make up for wasted bytes.
    not_before: Instant,
}

impl Schedule {
    /// Takes the peers that compare mempools. A new one is due at once.
    fn set_peers(&mut self, context: &Context) {
        let before = std::mem::take(&mut self.due);
        for peer in context.network.peer_reports() {
            if peer.offer.services & Offer::MEMPOOL != 0 {
                let due = before.get(&peer.id).copied().unwrap_or_else(Instant::now);
                self.due.insert(peer.id, due);
            }
        }
    }

    /// Starts with the peer that has been due the longest.
    fn start_next(&mut self) -> Option<PeerId> {
        let now = Instant::now();
        if now < self.not_before {
            return None;
        }
        let waiting =
            self.due.iter().filter(|(peer, due)| **due <= now && !self.under_way.contains(*peer));
        let (&peer, _) = waiting.min_by_key(|(_, due)| **due)?;
        self.under_way.insert(peer);
        Some(peer)
    }

    fn finish(&mut self, peer: PeerId, comparison: &Comparison) {
        let now = Instant::now();
        self.under_way.remove(&peer);
        self.due.insert(peer, if comparison.has_more { now } else { now + INTERVAL });
        let pause =
            Duration::from_secs_f64(comparison.wasted_bytes as f64 / WASTE_PER_SECOND as f64);
        self.not_before = self.not_before.max(now) + pause;
    }
}

/// Answers peers' questions about our mempool.
pub(crate) async fn answer(context: Arc<Context>, mut queries: mpsc::Receiver<MempoolQuery>) {
    while let Some(query) = queries.recv().await {
        let context = context.clone();
        let began = Instant::now();
        blocking(move || {
            let answer = query.question.answer(&shareable(&context));
            context.network.answer_mempool(query, answer);
        })
        .await;
        sleep(PAUSE_FACTOR * began.elapsed()).await;
    }
}

/// Asks peers about their mempools, once the node has caught up.
pub(crate) async fn ask(context: Arc<Context>) {
    let refused = Refused::default();
    let (results, mut finished) = mpsc::unbounded_channel();
    let mut schedule =
        Schedule { due: BTreeMap::new(), under_way: BTreeSet::new(), not_before: Instant::now() };
    loop {
        schedule.set_peers(&context);
        let has_caught_up = context.sync.progress().caught_up;
        let mut wait = POLL;
        if has_caught_up && let Some(peer) = schedule.start_next() {
            wait = SLOW_PEER_WAIT;
            let comparing = compare(context.clone(), peer, refused.clone());
            let results = results.clone();
            context.supervisor.short_task("mempool-comparison", async move {
                results.send((peer, comparing.await)).ok();
            });
        }
        if let Ok(Some((peer, comparison))) = timeout(wait, finished.recv()).await {
            schedule.finish(peer, &comparison);
        }
    }
}

async fn compare(context: Arc<Context>, peer: PeerId, refused: Refused) -> Comparison {
    let digest = blocking({
        let context = context.clone();
        move || Question::compare(fastrand::u64(..), &shareable(&context))
    });
    if context.network.ask_mempool(peer, digest.await).await != Ok(Answer::Differs) {
        return Comparison::default();
    }
    let filter = blocking({
        let context = context.clone();
        let refused = refused.clone();
        move || Question::fetch(fastrand::u64(..), &unwanted(&context, &refused))
    })
    .await;
    let filter_bytes = borsh::object_length(&filter).unwrap_or(0);
    let Ok(Answer::Missing(missing)) = context.network.ask_mempool(peer, filter).await else {
        return Comparison { has_more: false, wasted_bytes: filter_bytes };
    };
    blocking(move || {
        take_missing(&context, missing, &refused, filter_bytes).unwrap_or_else(|error| {
            if let ChainError::Rule(error) = error {
                context.network.ban(Ban::for_breaking(peer, &error));
            }
            Comparison::default()
        })
    })
    .await
}

/// Offers the mempool what a peer has sent in answer to a filter of this size. It blocks.
fn take_missing(
    context: &Context,
    missing: Vec<Transaction>,
    refused: &Refused,
    filter_bytes: usize,
) -> Result<Comparison, ChainError> {
    let sent_count = missing.len();
    let offered = offer_all(context, missing)?;
    let wanted_again = Instant::now() + REFUSAL_TIME;
    refused.lock().extend(offered.refused.iter().map(|id| (*id, wanted_again)));

    let useful_bytes = offered.added.len() * Transaction::SIZE;
    let useless_bytes = (sent_count * Transaction::SIZE - useful_bytes).min(MAX_WASTE_PER_ANSWER);
    // The next filter will hold the refused ones, so a full answer of those can be followed by
    // others.
    let is_full_of_refused = sent_count == MAX_MEMPOOL_ANSWER && !offered.refused.is_empty();
    let comparison = Comparison {
        has_more: !offered.added.is_empty() || is_full_of_refused,
        wasted_bytes: (filter_bytes + useless_bytes).saturating_sub(useful_bytes),
    };
    // Our other peers may have missed them too.
    for transaction in offered.added {
        context.submitter.gossip(transaction);
    }
    Ok(comparison)
}

/// The transactions that another mempool would take as new.
fn shareable(context: &Context) -> Vec<VerifiedTransaction> {
    let mempool = context.chain.mempool();
    mempool.shareable().cloned().collect()
}

/// The ids of what we hold, and of what we have lately refused.
fn unwanted(context: &Context, refused: &Refused) -> Vec<Hash> {
    let mut ids: Vec<Hash> = {
        let mempool = context.chain.mempool();
        mempool.all().map(VerifiedTransaction::id).collect()
    };
    let now = Instant::now();
    let mut refused = refused.lock();
    while refused.len() > CAPACITY || refused.front().is_some_and(|(_, until)| *until <= now) {
        refused.pop_front();
    }
    ids.extend(refused.keys());
    ids
}
