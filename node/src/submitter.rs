//! The handle through which the API and the miners hand in blocks and payments.
//!
//! What it takes is stored, and passed on to peers. Every method blocks, unless it says otherwise.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc;
use zpu_consensus::{Address, Block, Hash, RuleError, Transaction};
use zpu_p2p::{Network, wire::Topic};

use crate::{
    chain::{Chain, PinsError},
    clock,
    ledger::{ChainError, Placement},
    mempool::{Admission, Claim, Refusal},
    supervisor::{Supervisor, blocking},
};

/// Blocks that wait for their time. Each may hold a body of 2.5 MB, so a miner whose clock is ahead
/// must not add them without end.
const MAX_EARLY_BLOCKS: usize = 16;

/// What a payment may do to those that the mempool has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PaymentTerms {
    /// It may replace others, and may have been sent before.
    MayReplace,
    /// It replaces nothing, and has not been sent before.
    New,
    /// Like `New`, but no other payer can have sent the same bytes, so a second copy is no error.
    Unique,
}

/// Why a payment was not taken.
pub(crate) enum PaymentError {
    Refused(Refusal),
    /// Another payment has its nonce, or needs the same money.
    NonceTaken {
        nonce: u64,
    },
    /// The mempool cannot be saved.
    DiskFull,
    Chain(ChainError),
}

impl From<ChainError> for PaymentError {
    fn from(error: ChainError) -> Self {
        Self::Chain(error)
    }
}

pub(crate) struct Submitter {
    chain: Arc<Chain>,
    network: Network,
    supervisor: Supervisor,
    /// Payments that wait to be gossiped.
    outgoing: mpsc::Sender<Transaction>,
    early_blocks: Mutex<HashSet<Hash>>,
    /// Held for reading while a payment is pooled. It is false from before the mempool's last save,
    /// which would miss a later one.
    takes_payments: RwLock<bool>,
}

impl Submitter {
    pub(crate) fn new(
        chain: Arc<Chain>,
        network: Network,
        supervisor: Supervisor,
        outgoing: mpsc::Sender<Transaction>,
    ) -> Arc<Self> {
        Arc::new(Self {
            chain,
            network,
            supervisor,
            outgoing,
            early_blocks: Mutex::default(),
            takes_payments: RwLock::new(true),
        })
    }

    /// Takes a block, and announces it if it is the new tip. It returns once the block is on disk, and
    /// the announcement does not wait for that.
    pub(crate) fn submit_block(self: &Arc<Self>, block: Block) -> Result<Placement, ChainError> {
        self.submit_watched_block(block, || {})
    }

    /// Like [`Submitter::submit_block`]. It calls `on_proof` once a new block's proof has passed,
    /// before the block is stored or announced.
    pub(crate) fn submit_watched_block(
        self: &Arc<Self>,
        block: Block,
        on_proof: impl FnOnce(),
    ) -> Result<Placement, ChainError> {
        if self.chain.has_block(&block.header.hash())? {
            return Ok(Placement::Known);
        }
        let header = match self.chain.link_header(&block.header, clock::unix_ms()) {
            Err(ChainError::Rule(RuleError::TooEarly { wait_ms })) => {
                self.hold_early_block(block, wait_ms, on_proof)?;
                return Err(RuleError::TooEarly { wait_ms }.into());
            }
            linked => linked?,
        };
        let announce = |payload| self.network.publish(Topic::Blocks, payload);
        self.chain.submit_linked(header, block.transactions, on_proof, announce)
    }

    /// Submits the block again after `wait_ms`, if it is within twice the future limit and its proof
    /// passes. Other early blocks are dropped, and sync finds them again.
    fn hold_early_block(
        self: &Arc<Self>,
        block: Block,
        wait_ms: u64,
        on_proof: impl FnOnce(),
    ) -> Result<(), ChainError> {
        let limit = u64::from(self.chain.params().max_future_ms);
        let Ok(linked) = self.chain.link_header(&block.header, clock::unix_ms() + limit) else {
            return Ok(());
        };
        let has_room = self.early_blocks.lock().len() < MAX_EARLY_BLOCKS;
        if !has_room || !self.chain.prove_if_cheap(linked)? {
            return Ok(());
        }
        let is_new = self.early_blocks.lock().insert(linked.hash);
        if is_new {
            on_proof();
            zpu_p2p::sync::warn_of(&RuleError::TooEarly { wait_ms });
            let submitter = self.clone();
            self.supervisor.short_task("early-block", async move {
                tokio::time::sleep(Duration::from_millis(wait_ms + 1)).await;
                submitter.early_blocks.lock().remove(&linked.hash);
                blocking(move || submitter.submit_block(block)).await.ok();
            });
        }
        Ok(())
    }

    /// Waits until a sender's reverted payments are back in the mempool, without blocking a thread.
    pub(crate) async fn restored_for(&self, sender: &Address) {
        self.chain.restored_for(sender).await;
    }

    /// Rules out a block with its descendants, and says whether that is new.
    pub(crate) fn exclude(&self, hash: Hash) -> Result<bool, PinsError> {
        self.chain.exclude(hash)
    }

    /// Takes back a block's exclusion and its mark as invalid, and says whether it had either.
    pub(crate) fn reconsider(&self, hash: Hash) -> Result<bool, PinsError> {
        self.chain.reconsider(hash)
    }

    /// Adds a payment to the mempool, and gossips it if it is new there.
    pub(crate) fn submit_payment(
        &self,
        payment: Transaction,
        terms: PaymentTerms,
    ) -> Result<(), PaymentError> {
        let id = payment.id();
        let takes_payments = self.takes_payments.read();
        if !*takes_payments {
            return Err(ChainError::Stopping.into());
        }
        if !self.chain.can_save_mempool() && !self.chain.has_had_payment(&id)? {
            return Err(PaymentError::DiskFull);
        }
        match self.add_to_mempool(payment.clone(), terms) {
            Ok(Admission::Added) => self.gossip(payment),
            Ok(Admission::Known) => {}
            Err(_) if terms == PaymentTerms::Unique && self.chain.has_had_payment(&id)? => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn add_to_mempool(
        &self,
        payment: Transaction,
        terms: PaymentTerms,
    ) -> Result<Admission, PaymentError> {
        if terms == PaymentTerms::MayReplace {
            return self.chain.access(|chain| chain.offer(payment))?.map_err(PaymentError::Refused);
        }
        let nonce = payment.nonce;
        granted(self.chain.claim(payment)?, nonce)?;
        Ok(Admission::Added)
    }

    /// Keeps a trial's nonce from other trials, if its payment would be taken as a new one.
    pub(crate) fn reserve_nonce(&self, trial: Transaction) -> Result<(), PaymentError> {
        if !self.chain.can_save_mempool() {
            return Err(PaymentError::DiskFull);
        }
        let nonce = trial.nonce;
        granted(self.chain.reserve(trial)?, nonce)
    }

    /// Gossips a payment that the mempool has taken. It does not block: if the queue is full, peers get
    /// the payment when they next compare mempools.
    pub(crate) fn gossip(&self, payment: Transaction) {
        self.outgoing.try_send(payment).ok();
    }

    /// Waits for the payments that are being added, and takes no more.
    pub(crate) fn stop_taking_payments(&self) {
        *self.takes_payments.write() = false;
    }
}

fn granted(claim: Claim, nonce: u64) -> Result<(), PaymentError> {
    match claim {
        Claim::Granted => Ok(()),
        Claim::Refused(refusal) => Err(PaymentError::Refused(refusal)),
        Claim::Contested => Err(PaymentError::NonceTaken { nonce }),
    }
}
