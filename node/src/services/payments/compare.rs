//! Compares the pool with each peer's, when it connects and from time to time.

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
    Ban, PeerId, PoolQuery,
    limits::MAX_POOL_ANSWER,
    pools::{Answer, Question},
    wire::Offer,
};

use super::gossip::pool_all;
use crate::{ledger::ChainError, mempool::CAPACITY, services::Node, supervisor::blocking};

/// Between two comparisons with one peer, unless the last brought something.
const INTERVAL: Duration = Duration::from_secs(10);
/// Peers are asked in turn, so that they do not all send the same. One that is slow to answer
/// holds up the next for this long.
const TURN: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);
/// Filters, and transactions that we refuse, may take this many bytes a second from all peers. So
/// pools that can never agree cost little.
const WASTE_PER_SECOND: f64 = 8000.0;
/// A refused transaction is not asked for again for this long.
const REFUSAL_TIME: Duration = Duration::from_secs(30);
/// After answering, we rest this many times as long, so that peers cannot keep the pool locked.
const REST_FACTOR: u32 = 3;

/// How a comparison went.
struct Turn {
    peer: PeerId,
    /// The peer is likely to have more.
    goes_on: bool,
    wasted_bytes: usize,
}

/// Refused ids, oldest first, each with the time at which it is wanted again.
type Refused = Arc<Mutex<LinkedHashMap<Hash, Instant>>>;

fn shareable(node: &Node) -> Vec<VerifiedTransaction> {
    node.chain.pool().0.shareable().cloned().collect()
}

pub(crate) async fn answer(node: Arc<Node>, mut queries: mpsc::Receiver<PoolQuery>) {
    while let Some(query) = queries.recv().await {
        let (node, began) = (node.clone(), Instant::now());
        blocking(move || {
            let answer = query.question.answer(&shareable(&node));
            node.network.answer_pool(query, answer);
        })
        .await;
        sleep(REST_FACTOR * began.elapsed()).await;
    }
}

pub(crate) async fn ask(node: Arc<Node>) {
    let (offers, refused) = (node.network.offers(), Refused::default());
    let (report, mut turns) = mpsc::unbounded_channel::<Turn>();
    let (mut due, mut asked) = (BTreeMap::new(), BTreeSet::new());
    let mut not_before = Instant::now();
    loop {
        let now = Instant::now();
        let comparing = offers
            .borrow()
            .iter()
            .filter(|(_, offer)| offer.services & Offer::POOL != 0)
            .map(|(peer, _)| (*peer, *due.get(peer).unwrap_or(&now)))
            .collect();
        due = comparing;
        let waiting = due.iter().filter(|(peer, time)| **time <= now && !asked.contains(*peer));
        let next = waiting.min_by_key(|(_, time)| **time).map(|(peer, _)| *peer);
        let mut patience = POLL;
        if let Some(peer) = next.filter(|_| now >= not_before && node.progress.borrow().caught_up) {
            asked.insert(peer);
            patience = TURN;
            let (asker, refused, report) = (node.clone(), refused.clone(), report.clone());
            node.supervisor.errand("pool-comparison", async move {
                let fruitless = Turn { peer, goes_on: false, wasted_bytes: 0 };
                report.send(compare(asker, peer, refused).await.unwrap_or(fruitless)).ok();
            });
        }
        if let Ok(Some(Turn { peer, goes_on, wasted_bytes })) =
            timeout(patience, turns.recv()).await
        {
            let now = Instant::now();
            asked.remove(&peer);
            due.insert(peer, if goes_on { now } else { now + INTERVAL });
            not_before = not_before.max(now)
                + Duration::from_secs_f64(wasted_bytes as f64 / WASTE_PER_SECOND);
        }
    }
}

/// `None` if the peer has nothing new, or does not answer.
async fn compare(node: Arc<Node>, peer: PeerId, refused: Refused) -> Option<Turn> {
    let ours = node.clone();
    let question = blocking(move || Question::compare(fastrand::u64(..), &shareable(&ours))).await;
    node.network.ask_pool(peer, question).await.ok().filter(|answer| *answer == Answer::Differs)?;

    let (ours, declined) = (node.clone(), refused.clone());
    let question =
        blocking(move || Question::fetch(fastrand::u64(..), &unwanted(&ours, &declined))).await;
    let asked_bytes = borsh::object_length(&question).unwrap_or(0);
    let Ok(Answer::Missing(missing)) = node.network.ask_pool(peer, question).await else {
        return Some(Turn { peer, goes_on: false, wasted_bytes: asked_bytes });
    };
    blocking(move || {
        let sent = missing.len();
        let taken = pool_all(&node, missing).inspect_err(|error| {
            if let ChainError::Rule(error) = error {
                node.network.ban(Ban::for_breaking(peer, error));
            }
        });
        let (taken, until) = (taken.ok()?, Instant::now() + REFUSAL_TIME);
        refused.lock().extend(taken.refused.iter().map(|id| (*id, until)));
        let added = taken.added.len();
        // Our other peers may have missed them too.
        taken.added.into_iter().for_each(|transaction| node.gossip(transaction));
        // What the peer sends in vain pauses us for one interval at most.
        let in_vain = ((sent - added) * Transaction::SIZE)
            .min((WASTE_PER_SECOND * INTERVAL.as_secs_f64()) as usize);
        let wasted_bytes = (asked_bytes + in_vain).saturating_sub(added * Transaction::SIZE);
        Some(Turn {
            peer,
            goes_on: added > 0 || (sent == MAX_POOL_ANSWER && !taken.refused.is_empty()),
            wasted_bytes,
        })
    })
    .await
}

/// What we hold, and what we have lately refused.
fn unwanted(node: &Node, refused: &Refused) -> Vec<Hash> {
    let mut ids: Vec<_> = node.chain.pool().0.all().map(VerifiedTransaction::id).collect();
    let mut refused = refused.lock();
    while refused.front().is_some_and(|(_, until)| *until <= Instant::now())
        || refused.len() > CAPACITY
    {
        refused.pop_front();
    }
    ids.extend(refused.keys());
    ids
}
