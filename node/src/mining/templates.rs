//! Block templates for miners, built when one asks.
//!
//! A [`Body`] is a choice of transactions on a tip. With a timestamp it is a [`Template`], and with a
//! miner's address that is [`Work`]. Issued work is remembered so that a nonce can be submitted for it.
//! Any caller can ask for work for any number of addresses, so its count and its size are limited.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use zpu_consensus::{Address, Block, Branch, Changes, Draft, Entry, Header, Params, Transaction};
use zpu_p2p::sync::Now;

use crate::{
    chain::Chain,
    ledger::{ChainError, Snapshot, at_tip},
};

/// A stalled chain gets easier with the block's own timestamp, so work is renewed this often.
const REFRESH_MS: u64 = 1000;
/// A full block's state root takes tens of milliseconds. So the first work on a new tip has only
/// this many transactions, and is replaced after [`QUICK_MS`].
const QUICK_TRANSACTIONS: usize = 512;
const QUICK_MS: u64 = 50;
/// Work can be submitted for this long, while its parent is the tip.
pub(crate) const LIFETIME_MS: u64 = 30_000;
/// Each address gets work of its own, so callers could otherwise fill the memory with it.
const MAX_ISSUED: usize = 4096;
/// The transactions in all the bodies of that work: 32 full blocks, or 40 MB. Each new payment can
/// cause a new body.
const MAX_ISSUED_TRANSACTIONS: usize = 1 << 18;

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
    draft: Draft,
    /// Its parent was not on disk yet, so the mempool had not followed it, and it is empty.
    is_early: bool,
    /// The mempool's revision, unless the body was cut short to be quick.
    revision: Option<u64>,
}

/// Which payments some work must have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    /// It may lack those of the last second, and so comes at once after a new tip.
    Recent,
    /// Every one that has been accepted so far, as far as there is room.
    Whole,
}

/// One moment's body and timestamp, which the work of every miner shares.
#[derive(Clone)]
pub(crate) struct Template {
    body: Arc<Body>,
    timestamp_ms: u64,
    pub(crate) fresh_until_ms: u64,
}

impl Template {
    pub(crate) fn parent(&self) -> &Entry {
        self.body.branch.last()
    }

    pub(crate) fn transactions(&self) -> &Arc<[Transaction]> {
        &self.body.transactions
    }

    /// The work that pays `miner`, with id 0.
    pub(crate) fn for_miner(&self, params: &Params, miner: Address) -> Result<Work, ChainError> {
        let Body { snapshot, branch, draft, .. } = &*self.body;
        let (anchor, next_anchor) = branch.next_anchors(params);
        Ok(Work {
            id: 0,
            header: draft.pay(params, miner, snapshot.account(&miner)?, self.timestamp_ms)?.header,
            epoch_seed: params.epoch_seed(&anchor),
            next_epoch_seed: next_anchor.map(|anchor| params.epoch_seed(&anchor)),
            fresh_until_ms: self.fresh_until_ms,
        })
    }
}

/// The work that a node has handed out.
pub struct Templates {
    issued: Mutex<Issued>,
}

struct Issued {
    body: Option<Arc<Body>>,
    timestamp_ms: u64,
    fresh_until_ms: u64,
    last_id: u64,
    /// The last id from before the present body and timestamp.
    renewed_after: u64,
    /// On the present tip, oldest first.
    works: VecDeque<IssuedWork>,
}

/// All that it takes to make a block of a nonce.
struct IssuedWork {
    work: Work,
    transactions: Arc<[Transaction]>,
}

impl Templates {
    /// Ids count up from `first_id`, which should differ between runs.
    pub fn new(first_id: u32) -> Self {
        let last_id = u64::from(first_id) << 20;
        let issued = Issued {
            body: None,
            timestamp_ms: 0,
            fresh_until_ms: 0,
            last_id,
            renewed_after: last_id,
            works: VecDeque::new(),
        };
        Self { issued: Mutex::new(issued) }
    }

    /// The present work that pays `miner`. It comes at once after a new tip, and may lack the
    /// payments of the last second.
    pub fn work(&self, chain: &Chain, miner: Address, now: Now) -> Result<Work, ChainError> {
        self.issue(chain, miner, now, Contents::Recent)
    }

    /// The present template, for a caller that keeps its own record of the work.
    pub(crate) fn template(&self, chain: &Chain, now: Now) -> Result<Template, ChainError> {
        self.issued.lock().template(chain, now, Contents::Recent)
    }

    pub(super) fn issue(
        &self,
        chain: &Chain,
        miner: Address,
        now: Now,
        contents: Contents,
    ) -> Result<Work, ChainError> {
        let issued = &mut *self.issued.lock();
        let template = issued.template(chain, now, contents)?;
        let newest_first = issued.works.iter().rev().map(|each| &each.work);
        let mut fresh = newest_first.take_while(|work| work.id > issued.renewed_after);
        if let Some(work) = fresh.find(|work| work.header.miner == miner) {
            return Ok(work.clone());
        }

        issued.last_id += 1;
        let work = Work { id: issued.last_id, ..template.for_miner(chain.params(), miner)? };
        if issued.works.len() >= MAX_ISSUED {
            issued.works.pop_front();
        }
        let transactions = template.transactions().clone();
        issued.works.push_back(IssuedWork { work: work.clone(), transactions });
        Ok(work)
    }

    /// Lets go of the snapshot that it has built on, which may be of a database that is to be deleted.
    pub(crate) fn release_snapshot(&self) {
        self.issued.lock().body = None;
    }

    /// The block that a nonce makes of some work, or `None` if that work is stale.
    pub fn solve(&self, chain: &Chain, id: u64, nonce: u64) -> Option<Block> {
        let issued = self.issued.lock();
        let IssuedWork { work, transactions } =
            issued.works.iter().rfind(|each| each.work.id == id)?;
        if work.header.parent != chain.latest().tip().hash {
            return None;
        }
        Some(Block { header: Header { nonce, ..work.header }, transactions: transactions.to_vec() })
    }
}

impl Issued {
    fn template(
        &mut self,
        chain: &Chain,
        now: Now,
        contents: Contents,
    ) -> Result<Template, ChainError> {
        let is_fresh = now.steady_ms < self.fresh_until_ms;
        let has_contents = |body: &Body| contents == Contents::Recent || body.is_whole(chain);
        let body = match self.body.take().filter(|body| body.is_current(chain)) {
            Some(body) if is_fresh && has_contents(&body) => body,
            stale => self.renew(chain, stale, now, contents)?,
        };
        self.body = Some(body.clone());
        Ok(Template { body, timestamp_ms: self.timestamp_ms, fresh_until_ms: self.fresh_until_ms })
    }

    /// `stale` is the last body, if it is on the present tip.
    fn renew(
        &mut self,
        chain: &Chain,
        stale: Option<Arc<Body>>,
        now: Now,
        contents: Contents,
    ) -> Result<Arc<Body>, ChainError> {
        let revision = Some(chain.mempool().revision());
        let body = match stale {
            Some(body) if body.revision == revision => body,
            None if contents == Contents::Recent => Body::build(chain, QUICK_TRANSACTIONS)?.into(),
            _ => Body::build(chain, usize::MAX)?.into(),
        };
        let parent = body.branch.last();
        self.works.retain(|IssuedWork { work, .. }| {
            work.header.parent == parent.hash && now.steady_ms < work.fresh_until_ms + LIFETIME_MS
        });
        self.forget_oldest_bodies();
        self.renewed_after = self.last_id;
        self.timestamp_ms = now.unix_ms.max(parent.header.timestamp_ms + 1);
        let fresh_ms = if body.revision.is_some() { REFRESH_MS } else { QUICK_MS };
        self.fresh_until_ms = now.steady_ms + fresh_ms;
        Ok(body)
    }

    /// Keeps the issued work within [`MAX_ISSUED_TRANSACTIONS`].
    fn forget_oldest_bodies(&mut self) {
        let mut held = 0;
        let mut newer_body = None;
        let mut first_kept = 0;
        for (index, IssuedWork { transactions: body, .. }) in self.works.iter().enumerate().rev() {
            // Neighbours that share a body hold it once.
            if !newer_body.is_some_and(|newer| Arc::ptr_eq(newer, body)) {
                held += body.len();
            }
            newer_body = Some(body);
            if held > MAX_ISSUED_TRANSACTIONS {
                first_kept = index + 1;
                break;
            }
        }
        self.works.drain(..first_kept);
    }
}

impl Body {
    /// Takes up to `most` of the best pooled transactions.
    fn build(chain: &Chain, most: usize) -> Result<Self, ChainError> {
        let latest = chain.latest();
        let (mempool, pooled_on) = chain.mempool_with_snapshot();
        let is_early = latest.tip().outweighs(pooled_on.tip());
        let snapshot = if is_early { latest } else { pooled_on };
        let room = room_after(chain, snapshot.tip());
        let most = if is_early { 0 } else { most.min(room) };
        let transactions: Arc<[_]> =
            mempool.best().take(most).map(|pooled| (**pooled).clone()).collect();
        let is_whole = transactions.len() == mempool.pending().min(room);
        let revision = is_whole.then(|| mempool.revision());
        drop(mempool);

        let changes = Changes::load(&transactions, None, |addresses| snapshot.accounts(addresses))?;
        let accumulator = snapshot.accumulator()?;
        let draft = at_tip(|| Draft::new(snapshot.tip(), accumulator, changes, &transactions))?;
        let branch = chain.tip_branch(&snapshot)?;
        Ok(Self { snapshot, branch, transactions, draft, is_early, revision })
    }

    /// Whether it is full, or has all that the mempool has.
    fn is_whole(&self, chain: &Chain) -> bool {
        self.transactions.len() == room_after(chain, self.snapshot.tip())
            || self.revision == Some(chain.mempool().revision())
    }

    /// Whether it is on the present tip. A body that was left empty for having come early is
    /// outdated too once its parent is on disk.
    fn is_current(&self, chain: &Chain) -> bool {
        let parent = self.snapshot.tip();
        if parent != chain.latest().tip() {
            return false;
        }
        let was_left_empty = self.is_early && self.revision.is_none();
        !was_left_empty || parent != chain.snapshot().tip()
    }
}

/// The most transactions in a child of `parent`.
fn room_after(chain: &Chain, parent: &Entry) -> usize {
    chain.params().rules(parent.height() + 1).max_block_transactions as usize
}

/// A profile as miners are told of it.
pub(crate) fn describe(profile: zpu_pow::Profile) -> zpu_api::Profile {
    let zpu_pow::Profile { id, d_in, hidden, n_hidden, d_out, shift_in, shift_hidden } = profile;
    zpu_api::Profile { id, d_in, hidden, n_hidden, d_out, shift_in, shift_hidden }
}
