//! A long run of blocks from one source, checked and written at the same time.

use std::sync::mpsc;

use zpu_consensus::{Block, Branch, Linked, Transaction, VerifiedBlock};
use zpu_p2p::limits::MAX_HEADERS;
use zpu_storage::{Durability, Position, View};

use super::Chain;
use crate::ledger::ChainError;

/// A batch takes blocks until it has this many transactions.
const BATCH_TRANSACTIONS: usize = 8192;

/// Why an import stopped early. The blocks before that one are kept.
#[derive(Debug)]
pub enum ImportError<E> {
    /// The source failed to give the block at this height.
    Source(u64, E),
    /// The block at this height was not taken.
    Block(u64, ChainError),
}

type Batch = Vec<(Linked, Vec<Transaction>)>;

impl Chain {
    /// Takes blocks from height 1 until `next` has no more. Those already stored are skipped.
    pub fn import<E: Send>(
        &self,
        next: impl FnMut() -> Result<Option<Block>, E> + Send,
        now_ms: u64,
        mut progress: impl FnMut(u64),
    ) -> Result<(), ImportError<E>> {
        let (linked, to_verify) = mpsc::sync_channel(1);
        let (verified, to_write) = mpsc::sync_channel::<Vec<VerifiedBlock>>(1);
        std::thread::scope(|scope| {
            let reading = scope.spawn(move || self.read(next, now_ms, &linked));
            let verifying = scope.spawn(move || {
                for batch in to_verify {
                    let (blocks, result) = self.verify_batch(batch);
                    if verified.send(blocks).is_err() || result.is_err() {
                        return result;
                    }
                }
                Ok(())
            });
            let written = to_write.into_iter().try_for_each(|blocks| {
                let result = self.connect(&blocks, Durability::Lazy);
                let missing =
                    |block: &&VerifiedBlock| self.ledger.has(&block.entry().hash) != Ok(true);
                if let Some(last) = blocks.last() {
                    let height = last.entry().height();
                    let first_missing = || {
                        blocks.iter().find(missing).map_or(height, |block| block.entry().height())
                    };
                    result.map_err(|error| ImportError::Block(first_missing(), error))?;
                    progress(height);
                }
                Ok(())
            });
            // A later stage's failure is of an earlier block.
            let [verified, read] = [verifying, reading]
                .map(|stage| stage.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            written.and(verified).and(read)
        })
    }

    fn read<E>(
        &self,
        mut next: impl FnMut() -> Result<Option<Block>, E>,
        now_ms: u64,
        batches: &mpsc::SyncSender<Batch>,
    ) -> Result<(), ImportError<E>> {
        let mut branch = Branch::genesis(self.params());
        let (mut batch, mut transactions, mut all_stored) = (Vec::new(), 0, true);
        let mut read_all = || loop {
            let height = branch.last().height() + 1;
            let refused = |error: ChainError| ImportError::Block(height, error);
            let Some(block) = next().map_err(|error| ImportError::Source(height, error))? else {
                return Ok(());
            };
            let linked = branch
                .extend(self.params(), &block.header, now_ms)
                .map_err(|error| refused(error.into()))?;
            all_stored = all_stored && self.ledger.has(&linked.hash).map_err(refused)?;
            if !all_stored {
                transactions += block.transactions.len();
                batch.push((linked, block.transactions));
            }
            if batch.len() == MAX_HEADERS || transactions >= BATCH_TRANSACTIONS {
                transactions = 0;
                if batches.send(std::mem::take(&mut batch)).is_err() {
                    return Ok(());
                }
            }
        };
        let result = read_all();
        batches.send(batch).ok();
        result
    }

    /// Verifies what a pruned database holds: the cheap rules of every header, and the proof, the
    /// signatures and the index rows of every block that has its body. Gives what is wrong.
    pub(crate) fn check_kept(
        &self,
        view: &View,
        mut progress: impl FnMut(u64) -> Result<(), ChainError>,
    ) -> Result<Option<String>, ChainError> {
        let (mut branch, mut batch, mut transactions) =
            (Branch::genesis(self.params()), Vec::new(), 0);
        for height in 1..=view.tip().height() {
            let entry = view.best_entry(height)?;
            let linked = branch.extend(self.params(), &entry.header, u64::MAX);
            let Some(linked) = linked.ok().filter(|linked| **linked == entry) else {
                return Ok(Some(format!("block {height} does not follow from its parent")));
            };
            if !view.is_pruned(&entry) {
                let body = view.block(&entry)?.transactions;
                for (id, index) in Transaction::ids(&body).iter().zip(0..) {
                    if view.position(id)? != Some(Position { height, index }) {
                        return Ok(Some(format!(
                            "the index lacks a transaction of block {height}"
                        )));
                    }
                }
                transactions += body.len();
                batch.push((linked, body));
            }
            if batch.len() == MAX_HEADERS
                || transactions >= BATCH_TRANSACTIONS
                || entry == *view.tip()
            {
                if let Err(ImportError::<()>::Block(height, error)) =
                    self.verify_batch(std::mem::take(&mut batch)).1
                {
                    return Ok(Some(format!("block {height} fails: {error}")));
                }
                transactions = 0;
                progress(height)?;
            }
        }
        Ok(None)
    }

    /// The blocks up to the first that fails, and that failure.
    fn verify_batch<E>(&self, batch: Batch) -> (Vec<VerifiedBlock>, Result<(), ImportError<E>>) {
        let (headers, bodies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let (mut proven, mut blocks) = (Vec::new(), Vec::new());
        let proofs = self.ledger.prove(&headers, &mut proven);
        let checked = self.check_bodies(proven.into_iter().zip(bodies).collect());
        let bodies =
            checked.into_iter().try_for_each(|result| result.map(|block| blocks.push(block)));
        let refused =
            |error| ImportError::Block(headers[blocks.len()].height(), ChainError::Rule(error));
        let result = bodies.and(proofs).map_err(refused);
        (blocks, result)
    }
}
