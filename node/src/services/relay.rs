//! Blocks from gossip: rebuilt from the pool, checked, and only then forwarded.
//!
//! Whatever cannot be settled here at small cost is dropped. If it matters, its sender's status
//! says so, and sync fetches it.

use std::{
    collections::HashSet,
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use zpu_consensus::{Fault, Proven, RuleError, Transaction};
use zpu_p2p::{
    Ban, CompactBlock, Gossip, PeerId,
    wire::{Request, Response, Topic},
};
use zpu_storage::Durability;

use super::{Node, announcement, blocking};
use crate::{
    chain::{ChainError, Placement, at_tip},
    clock,
};

/// Blocks whose missing transactions are being fetched, each from another peer. Each holds up to
/// 5 MB.
const MAX_FETCHES: usize = 8;
/// Claiming a newer version costs nothing and bans nobody, so it must not fill the log.
const VERSION_WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct Relay {
    node: Arc<Node>,
    fetching: Arc<Mutex<HashSet<PeerId>>>,
    warned_of_version: Arc<Mutex<Option<Instant>>>,
}

/// A block whose header is proven, with as much of its body as the pool has.
struct Partial {
    header: Proven,
    body: Vec<Option<Transaction>>,
}

/// The announcement of the block, if it is the new tip.
type Verdict = Result<Option<Vec<u8>>, ChainError>;

pub(super) async fn run(node: Arc<Node>, mut inbox: mpsc::Receiver<Gossip>) {
    let relay = Relay { node, fetching: Arc::default(), warned_of_version: Arc::default() };
    // One at a time, so that a parent is stored before its child is looked at.
    while let Some(gossip) = inbox.recv().await {
        let (peer, payload) = (gossip.peer, gossip.payload.clone());
        relay.clone().take(peer, payload, Some(gossip)).await;
    }
}

impl Relay {
    /// `gossip` is `None` for an early block whose time has come.
    fn take(
        self,
        peer: PeerId,
        payload: Vec<u8>,
        gossip: Option<Gossip>,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            let relay = self.clone();
            let wanted = gossip.is_none() || self.node.network.has_peer(&peer);
            let opened =
                if wanted { blocking(move || relay.open(peer, payload)).await } else { Ok(None) };
            let partial = match opened {
                Ok(Some(partial)) => partial,
                other => return self.conclude(peer, gossip, other.map(|_| None)),
            };
            let (header, count) = (partial.header, partial.body.len());
            let partial = match partial.body.iter().all(Option::is_some) {
                false => partial,
                true => match self.finish(partial).await {
                    // A short id may match the wrong pooled transaction.
                    Err(ChainError::Rule(RuleError::BadTxRoot { .. })) if count > 0 => {
                        Partial { header, body: vec![None; count] }
                    }
                    verdict => return self.conclude(peer, gossip, verdict),
                },
            };
            let room = self.fetching.lock().len() < MAX_FETCHES;
            if !room || !self.fetching.lock().insert(peer) {
                return self.conclude(peer, gossip, Ok(None));
            }
            tokio::spawn(async move {
                let verdict = self.fetch(peer, partial).await;
                self.fetching.lock().remove(&peer);
                self.conclude(peer, gossip, verdict);
            });
        })
    }

    /// Checks the header, and rebuilds what it can of the body.
    fn open(&self, peer: PeerId, payload: Vec<u8>) -> Result<Option<Partial>, ChainError> {
        let chain = &self.node.chain;
        let compact = CompactBlock::decode(&payload)?;
        let linked = match chain.link(&compact.header, clock::unix_ms()) {
            Err(ChainError::Rule(RuleError::TooEarly { wait_ms })) => {
                self.node.hold(&compact.header, wait_ms, self.clone().take(peer, payload, None))?;
                return Ok(None);
            }
            linked => linked?,
        };
        if !linked.outweighs(chain.snapshot().tip())
            || linked.total_work < chain.params().minimum_total_work
            || !chain.has_weights_for(&linked)
            // Or one valid header, repeated with other short ids, would search the pool each time.
            || self.fetching.lock().contains(&peer)
        {
            return Ok(None);
        }
        let header = chain.prove_one(linked)?;
        let body = compact.rebuild(chain.pool().0.all().map(|it| (it.id(), &**it)));
        Ok(Some(Partial { header, body }))
    }

    /// Asks the sender for what is missing, and for everything if that does not give `tx_root`.
    async fn fetch(&self, peer: PeerId, mut partial: Partial) -> Verdict {
        loop {
            let (header, count) = (partial.header, partial.body.len());
            let gaps = (0..=u16::MAX).zip(&partial.body).filter(|(_, it)| it.is_none());
            let gaps: Vec<u16> = gaps.map(|(index, _)| index).collect();
            let request = Request::Transactions(header.hash, gaps.clone());
            match self.node.network.request(peer, request).await {
                Ok(Response::Transactions(found)) if found.len() == gaps.len() => {
                    gaps.iter()
                        .zip(found)
                        .for_each(|(&at, it)| partial.body[usize::from(at)] = Some(it));
                }
                _ => return Ok(None),
            }
            partial = match self.finish(partial).await {
                Err(ChainError::Rule(RuleError::BadTxRoot { .. })) if gaps.len() < count => {
                    Partial { header, body: vec![None; count] }
                }
                verdict => return verdict,
            };
        }
    }

    async fn finish(&self, Partial { header, body }: Partial) -> Verdict {
        let node = self.node.clone();
        blocking(move || {
            let (chain, _relaying) = (&node.chain, node.relaying.read());
            if !header.outweighs(chain.snapshot().tip()) {
                return Ok(None);
            }
            let blocks =
                [at_tip(|| chain.check_body(header, body.into_iter().flatten().collect()))?];
            let placement = chain.connect(&blocks, Durability::Synced)?;
            Ok((placement == Placement::Tip).then(|| announcement(&blocks[0])))
        })
        .await
    }

    fn warn_of(&self, error: &RuleError) {
        if matches!(error, RuleError::BadVersion { .. }) {
            let mut warned = self.warned_of_version.lock();
            if warned.is_some_and(|at| at.elapsed() < VERSION_WARNING_INTERVAL) {
                return;
            }
            *warned = Some(Instant::now());
        }
        zpu_p2p::sync::warn_of(error);
    }

    fn conclude(&self, peer: PeerId, gossip: Option<Gossip>, verdict: Verdict) {
        let network = &self.node.network;
        let mut news = verdict.unwrap_or_else(|error| {
            match error {
                ChainError::Rule(error) if error.fault() == Fault::None => self.warn_of(&error),
                ChainError::Rule(error) => network.ban(Ban::for_breaking(peer, &error)),
                ChainError::Store(_) | ChainError::Stopping => {}
            }
            None
        });
        if let Some(gossip) = gossip {
            // A valid block may have come with false short ids, which must not travel on.
            let exact = news.take_if(|payload| *payload == gossip.payload).is_some();
            network.judge(gossip, exact);
        }
        if let Some(payload) = news {
            network.publish(Topic::Blocks, payload);
        }
    }
}
