//! Block templates for miners, built when one asks.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use zpu_consensus::{
    Accumulator, Address, Block, Branch, Change, Changes, Hash, Header, Transaction, merkle,
};
use zpu_p2p::sync::Now;

use crate::chain::{Chain, ChainError, Snapshot, at_tip};

/// A stalled chain gets easier with the block's own timestamp, so work is renewed this often.
const REFRESH_MS: u64 = 1000;
/// A full block's state root takes tens of milliseconds. So the first work on a new tip has only
/// this many transactions, and is replaced after [`QUICK_MS`].
const QUICK_TRANSACTIONS: usize = 512;
const QUICK_MS: u64 = 50;
/// Work can be submitted for this long, while its parent is the tip.
const LIFETIME_MS: u64 = 30_000;
const MAX_ISSUED: usize = 4096;

/// A block that lacks only its nonce.
#[derive(Clone, Debug)]
pub struct Work {
    /// Names it in [`Templates::solve`].
    pub id: u64,
    /// The header, with nonce 0.
    pub header: Header,
    /// The seed of its weights.
    pub epoch_seed: [u8; 32],
    /// The next epoch's seed, once it is known.
    pub next_epoch_seed: Option<[u8; 32]>,
    /// The steady time at which there will be newer work, if the tip stays.
    pub fresh_until_ms: u64,
}

/// Transactions applied to a tip, with no miner paid yet.
struct Body {
    snapshot: Snapshot,
    branch: Branch,
    transactions: Arc<[Transaction]>,
    tx_root: Hash,
    changes: Changes,
    accumulator: Accumulator,
    fees: u64,
    /// The pool's revision, unless the body was cut short to be quick.
    revision: Option<u64>,
}

/// The work that a node has handed out.
pub struct Templates(Mutex<Issued>);

struct Issued {
    body: Option<Body>,
    timestamp_ms: u64,
    fresh_until_ms: u64,
    last_id: u64,
    /// On the present tip, oldest first.
    works: VecDeque<(Work, Arc<[Transaction]>)>,
}

impl Templates {
    /// Ids count up from `first_id`, which should differ between runs.
    pub fn new(first_id: u32) -> Self {
        let last_id = u64::from(first_id) << 20;
        Self(Mutex::new(Issued {
            body: None,
            timestamp_ms: 0,
            fresh_until_ms: 0,
            last_id,
            works: VecDeque::new(),
        }))
    }

    /// The present work that pays `miner`.
    pub fn work(&self, chain: &Chain, miner: Address, now: Now) -> Result<Work, ChainError> {
        let issued = &mut *self.0.lock();
        let tip = chain.snapshot().tip().hash;
        let body = match issued.body.take().filter(|body| body.snapshot.tip().hash == tip) {
            Some(body) if now.steady_ms < issued.fresh_until_ms => body,
            stale => issued.renew(chain, stale, now)?,
        };
        let body = issued.body.insert(body);
        let fresh = issued
            .works
            .iter()
            .rev()
            .take_while(|(it, _)| it.fresh_until_ms == issued.fresh_until_ms);
        if let Some((work, _)) = { fresh }.find(|(work, _)| work.header.miner == miner) {
            return Ok(work.clone());
        }

        let (params, parent) = (chain.params(), body.branch.last());
        let (anchor, next_anchor) = body.branch.next_anchors(params);
        let header = Header {
            version: Header::VERSION,
            height: parent.height() + 1,
            parent: parent.hash,
            tx_root: body.tx_root,
            state_root: body.state_root(miner, params.reward(parent.height() + 1))?,
            miner,
            timestamp_ms: issued.timestamp_ms,
            difficulty: params.difficulty(parent, issued.timestamp_ms),
            nonce: 0,
        };
        issued.last_id += 1;
        let work = Work {
            id: issued.last_id,
            header,
            epoch_seed: params.epoch_seed(&anchor),
            next_epoch_seed: next_anchor.map(|anchor| params.epoch_seed(&anchor)),
            fresh_until_ms: issued.fresh_until_ms,
        };
        issued.works.drain(..issued.works.len().saturating_sub(MAX_ISSUED - 1));
        issued.works.push_back((work.clone(), body.transactions.clone()));
        Ok(work)
    }

    /// The block that a nonce makes of some work, or `None` if that work is stale.
    pub fn solve(&self, chain: &Chain, id: u64, nonce: u64) -> Option<Block> {
        let issued = self.0.lock();
        let (work, transactions) = issued.works.iter().rfind(|(work, _)| work.id == id)?;
        (work.header.parent == chain.snapshot().tip().hash).then(|| Block {
            header: Header { nonce, ..work.header },
            transactions: transactions.to_vec(),
        })
    }
}

impl Issued {
    /// `stale` is the last body, if it is on the present tip.
    fn renew(&mut self, chain: &Chain, stale: Option<Body>, now: Now) -> Result<Body, ChainError> {
        let revision = Some(chain.pool().0.revision());
        let body = match stale {
            Some(body) if body.revision == revision => body,
            Some(_) => Body::build(chain, usize::MAX)?,
            None => Body::build(chain, QUICK_TRANSACTIONS)?,
        };
        let parent = body.branch.last();
        self.works.retain(|(work, _)| {
            work.header.parent == parent.hash && now.steady_ms < work.fresh_until_ms + LIFETIME_MS
        });
        self.timestamp_ms = now.unix_ms.max(parent.header.timestamp_ms + 1);
        self.fresh_until_ms =
            now.steady_ms + if body.revision.is_some() { REFRESH_MS } else { QUICK_MS };
        Ok(body)
    }
}

impl Body {
    fn build(chain: &Chain, most: usize) -> Result<Self, ChainError> {
        let room = chain.params().max_block_transactions as usize;
        let (pool, snapshot) = chain.pool();
        let best = pool.best().take(most.min(room));
        let (ids, transactions): (Vec<_>, Vec<_>) =
            best.map(|(it, _)| (it.id(), (**it).clone())).unzip();
        let revision = (ids.len() == pool.pending().min(room)).then(|| pool.revision());
        drop(pool);

        let mut changes = Changes::load(&transactions, None, |it| snapshot.accounts(it))?;
        let fees = changes.transfer(&transactions)?;
        let mut accumulator = snapshot.accumulator()?;
        at_tip(|| accumulator.apply(&changes));
        let (branch, tx_root) = (chain.tip_branch(&snapshot)?, at_tip(|| merkle::root(&ids)));
        let transactions = transactions.into();
        Ok(Self { snapshot, branch, transactions, tx_root, changes, accumulator, fees, revision })
    }

    fn state_root(&self, address: Address, reward: u64) -> Result<Hash, ChainError> {
        let before =
            self.changes.get(&address).map_or_else(|| self.snapshot.account(&address), Ok)?;
        let after = before.credited(self.fees)?.credited(reward)?;
        let mut accumulator = self.accumulator.clone();
        accumulator.apply(&[Change { address, before, after }]);
        Ok(accumulator.root())
    }
}
