//! What follows a change of branch: its transactions return to the mempool, and it goes on record.

use zpu_api::{ReorganisationRecord, RevertedPayment};
use zpu_consensus::{ChainIndex, Entry, Hash, Transaction};
use zpu_storage::{Durability, Store, StoreError, View};

use super::state::Chain;
use crate::{
    clock,
    mempool::{CAPACITY, Restoration, Senders},
    reorganisations::{DEEP, LISTED_PAYMENTS},
};

/// A change of tip in which blocks have left the best chain.
pub(super) struct BranchChange {
    /// The last block that both branches share.
    pub(super) fork: Entry,
    pub(super) old_tip: Entry,
    pub(super) new_tip: Entry,
}

/// The payments of an abandoned branch that the best chain lacks.
#[derive(Default)]
struct Unconfirmed {
    count: u64,
    lost_count: u64,
    /// The first of those that could not return to the mempool.
    lost: Vec<RevertedPayment>,
    /// The first of the others.
    returned: Vec<RevertedPayment>,
}

impl Unconfirmed {
    fn add(&mut self, payment: RevertedPayment) {
        self.count += 1;
        self.lost_count += u64::from(payment.lost);
        let listed = if payment.lost { &mut self.lost } else { &mut self.returned };
        if listed.len() < LISTED_PAYMENTS {
            listed.push(payment);
        }
    }

    fn into_record(self, change: &BranchChange) -> ReorganisationRecord {
        let BranchChange { fork, old_tip, new_tip } = change;
        ReorganisationRecord {
            // The log numbers it.
            number: 0,
            time_ms: clock::unix_ms(),
            fork_height: fork.height(),
            reverted: old_tip.height() - fork.height(),
            reverted_work: old_tip.total_work - fork.total_work,
            old_tip: old_tip.hash,
            new_tip: new_tip.hash,
            new_height: new_tip.height(),
            unconfirmed: self.count,
            lost: self.lost_count,
            payments: self.lost.into_iter().chain(self.returned).take(LISTED_PAYMENTS).collect(),
        }
    }
}

/// Walks from `old_tip` down to the best chain of `best`. Gives the blocks on the way of which
/// `source` holds any transaction, oldest first, and the block at which the two chains meet.
fn blocks_off(
    best: &View,
    source: &View,
    old_tip: Entry,
) -> Result<(Vec<Hash>, Entry), StoreError> {
    let mut blocks = Vec::new();
    let mut fork = old_tip;
    while !best.is_best(&fork)? {
        if !source.is_pruned(&fork) && source.transaction_count(&fork)? > 0 {
            blocks.push(fork.hash);
        }
        fork = source.stored(&fork.header.parent)?;
    }
    blocks.reverse();
    Ok((blocks, fork))
}

fn senders_in(source: &View, blocks: &[Hash]) -> Result<Senders, StoreError> {
    let mut senders = Senders::default();
    for hash in blocks {
        for transaction in source.block(&source.stored(hash)?)?.transactions {
            senders.insert(&transaction.from);
        }
    }
    Ok(senders)
}

/// Writes into `new` the transactions that only `old` has confirmed, as many as a mempool takes. After
/// the swap, a start would find them nowhere else.
pub(super) fn record_stranded(old: &View, new: &Store) -> Result<(), StoreError> {
    let mut edit = new.edit()?;
    let mut stranded = Vec::new();
    let (blocks, _) = blocks_off(&edit, old, *old.tip())?;
    for hash in blocks {
        for transaction in old.block(&old.stored(&hash)?)?.transactions {
            if edit.position(&transaction.id())?.is_none() {
                stranded.push(transaction);
            }
        }
        if stranded.len() >= CAPACITY {
            stranded.truncate(CAPACITY);
            break;
        }
    }
    edit.set_stranded(&stranded);
    new.commit(edit, Durability::Lazy)
}

impl Chain {
    /// Takes back the payments of a branch that an earlier run has left, which may have ended before
    /// it could save them, or record the change.
    pub(super) fn restore_abandoned(&self, old_tip: &Hash) -> Result<(), StoreError> {
        let snapshot = self.snapshot();
        let old_tip = snapshot.stored(old_tip)?;
        let (blocks, fork) = blocks_off(&snapshot, &snapshot, old_tip)?;
        let unconfirmed = self.restore_blocks(&snapshot, &blocks)?;
        if fork != old_tip {
            let change = BranchChange { fork, old_tip, new_tip: *snapshot.tip() };
            self.reorganisation_log.lock().add(unconfirmed.into_record(&change));
        }
        Ok(())
    }

    /// `source` holds the blocks of the old branch.
    pub(super) fn finish_reorganisation(
        &self,
        source: &View,
        change: &BranchChange,
        restoration: &Restoration<'_>,
    ) -> Result<(), StoreError> {
        let (blocks, _) = blocks_off(&self.snapshot(), source, change.old_tip)?;
        restoration.name_senders(senders_in(source, &blocks)?);
        let record = self.restore_blocks(source, &blocks)?.into_record(change);
        self.reorganisation_log.lock().add(record.clone());
        // From here the database's mark of the branch may be deleted, so the record comes first.
        self.restored.lock().abandoned_tips.push(change.old_tip.hash);
        log_change(change, &record);
        Ok(())
    }

    /// Returns the transactions of these blocks to the mempool, a block at a time, so that there may
    /// be any number.
    fn restore_blocks(&self, source: &View, blocks: &[Hash]) -> Result<Unconfirmed, StoreError> {
        let mut unconfirmed = Unconfirmed::default();
        for hash in blocks {
            let entry = source.stored(hash)?;
            let transactions = source.block(&entry)?.transactions;
            self.mempool.restore(transactions.clone())?;
            for (id, transaction) in Transaction::ids(&transactions).into_iter().zip(transactions) {
                let (mempool, snapshot) = self.mempool_with_snapshot();
                let is_pooled = mempool.contains(&id);
                drop(mempool);
                if is_pooled || snapshot.position(&id)?.is_none() {
                    let Transaction { from, to, amount, .. } = transaction;
                    let height = entry.height();
                    let lost = !is_pooled;
                    unconfirmed.add(RevertedPayment { id, from, to, amount, height, lost });
                }
            }
        }
        Ok(unconfirmed)
    }
}

fn log_change(change: &BranchChange, record: &ReorganisationRecord) {
    let &ReorganisationRecord { fork_height, reverted, lost, .. } = record;
    let work = record.reverted_work;
    let height = record.new_height;
    let what = if change.new_tip.outweighs(&change.old_tip) {
        "changed to a heavier branch"
    } else {
        "left a branch that a pin or an exclusion rules out"
    };
    if reverted >= DEEP {
        tracing::warn!(fork_height, reverted, %work, height, "{what}, in a deep reorganisation");
    } else {
        tracing::info!(fork_height, reverted, height, "{what}");
    }
    if lost > 0 {
        tracing::warn!(
            lost,
            "the change of branch lost payments: others took their nonces, or the pool is full"
        );
    }
}
