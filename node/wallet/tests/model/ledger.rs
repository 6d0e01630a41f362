//! One node's chain and mempool, for the one account that pays.

use std::collections::{BTreeMap, HashMap, HashSet};

use zpu_api::{RELAY_FLOOR, TransactionStatus};
use zpu_consensus::{Hash, VerifiedTransaction};
use zpu_wallet::node::BlockId;

/// The mempool takes nonces up to this far above the account's.
const NONCE_WINDOW: u64 = 6;

#[derive(Clone)]
pub(crate) struct Chain {
    /// By height.
    pub(crate) hashes: Vec<Hash>,
    /// By nonce, each with the height of its block.
    pub(crate) payments: Vec<(u64, VerifiedTransaction)>,
}

impl Chain {
    pub(crate) fn tip(&self) -> BlockId {
        let height = self.hashes.len() - 1;
        BlockId { height: height as u64, hash: self.hashes[height] }
    }

    pub(crate) fn nonce(&self) -> u64 {
        self.payments.len() as u64
    }

    pub(crate) fn height_of(&self, id: Hash) -> Option<u64> {
        self.payments.iter().find(|(_, payment)| payment.id() == id).map(|(height, _)| *height)
    }
}

pub(crate) struct Ledger {
    pub(crate) chain: Chain,
    pub(crate) mempool: BTreeMap<u64, VerifiedTransaction>,
    /// What it has taken since it last started.
    pub(crate) taken: HashSet<Hash>,
    /// The id of the trial that has reserved each nonce, until the next block.
    reserved: HashMap<u64, Hash>,
    /// It has pruned the blocks below this height.
    pub(crate) earliest: u64,
    pub(crate) is_synced: bool,
    pub(crate) minimum_fee: u64,
}

impl Ledger {
    pub(crate) fn new(genesis: Hash) -> Self {
        Self {
            chain: Chain { hashes: vec![genesis], payments: Vec::new() },
            mempool: BTreeMap::new(),
            taken: HashSet::new(),
            reserved: HashMap::new(),
            earliest: 0,
            is_synced: true,
            minimum_fee: RELAY_FLOOR,
        }
    }

    /// The lowest nonce that neither a block nor the mempool has.
    pub(crate) fn next_nonce(&self) -> u64 {
        (self.chain.nonce()..).find(|nonce| !self.mempool.contains_key(nonce)).unwrap()
    }

    /// Where the node says that a payment is.
    pub(crate) fn status(&self, id: Hash) -> Option<TransactionStatus> {
        if self.chain.height_of(id).is_some_and(|height| height >= self.earliest) {
            return Some(TransactionStatus::Confirmed);
        }
        let waiting = self.mempool.values().find(|payment| payment.id() == id)?;
        Some(match waiting.nonce < self.next_nonce() {
            true => TransactionStatus::Pending,
            false => TransactionStatus::Queued,
        })
    }

    /// Takes a payment into the mempool, or gives the API's code for why not.
    pub(crate) fn admit(
        &mut self,
        payment: &VerifiedTransaction,
        may_replace: bool,
    ) -> Result<(), &'static str> {
        if may_replace && self.status(payment.id()).is_some() {
            return Ok(());
        }
        self.screen(payment, may_replace)?;
        self.mempool.insert(payment.nonce, payment.clone());
        self.taken.insert(payment.id());
        Ok(())
    }

    pub(crate) fn reserve(&mut self, trial: &VerifiedTransaction) -> Result<(), &'static str> {
        self.screen(trial, false)?;
        let holder = self.reserved.entry(trial.nonce).or_insert(trial.id());
        if *holder == trial.id() { Ok(()) } else { Err("nonce_taken") }
    }

    fn screen(&self, payment: &VerifiedTransaction, may_replace: bool) -> Result<(), &'static str> {
        let rival = self.mempool.get(&payment.nonce);
        if payment.nonce < self.chain.nonce() {
            return Err(if may_replace { "bad_nonce" } else { "nonce_taken" });
        }
        if rival.is_some() && !may_replace {
            return Err("nonce_taken");
        }
        if payment.nonce >= self.chain.nonce() + NONCE_WINDOW {
            return Err("pool_full");
        }
        if payment.fee < RELAY_FLOOR || rival.is_some_and(|it| payment.fee < it.fee + it.fee / 10) {
            return Err("fee_too_low");
        }
        if rival.is_none() && payment.fee < self.minimum_fee {
            return Err("pool_full");
        }
        Ok(())
    }

    /// Adds a block with up to `most` waiting payments.
    pub(crate) fn mine(&mut self, hash: Hash, most: usize) {
        self.chain.hashes.push(hash);
        self.reserved.clear();
        for _ in 0..most {
            let Some(payment) = self.mempool.remove(&self.chain.nonce()) else { return };
            self.chain.payments.push((self.chain.tip().height, payment));
        }
    }

    /// Takes another chain as its best. Payments of its own that the chain lacks wait again.
    pub(crate) fn adopt(&mut self, chain: Chain) {
        let old = std::mem::replace(&mut self.chain, chain);
        for (_, payment) in old.payments {
            self.mempool.insert(payment.nonce, payment);
        }
        self.mempool = self.mempool.split_off(&self.chain.nonce());
    }

    pub(crate) fn restart_without_mempool(&mut self) {
        self.mempool.clear();
        self.taken.clear();
        self.reserved.clear();
    }
}
