//! A long run of blocks from one source, checked and written at the same time.

use std::{sync::mpsc, thread::ScopedJoinHandle};

use zpu_consensus::{Block, Branch, VerifiedBlock};
use zpu_storage::Durability;

use super::{
    batch::{Batch, Failure},
    state::Chain,
};
use crate::ledger::ChainError;

/// Why an import stopped early. The blocks before that one are kept.
#[derive(Debug)]
pub enum ImportError<E> {
    /// The source failed to give the block at this height.
    Source(u64, E),
    /// The block at this height was not taken.
    Block(u64, ChainError),
}

impl Chain {
    /// Takes blocks from height 1 until `next` has no more. Those already stored are skipped.
    pub fn import<E: Send>(
        &self,
        next: impl FnMut() -> Result<Option<Block>, E> + Send,
        now_ms: u64,
        progress: impl FnMut(u64),
    ) -> Result<(), ImportError<E>> {
        let (linked, to_verify) = mpsc::sync_channel(1);
        let (verified, to_write) = mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            let reading = scope.spawn(move || self.read(next, now_ms, &linked));
            let verifying = scope.spawn(move || self.verify_batches(to_verify, &verified));
            let written = self.write_batches(to_write, progress);
            let verified = join(verifying);
            let read = join(reading);
            // A later stage's failure is of an earlier block.
            written.and(verified).and(read)
        })
    }

    fn verify_batches<E>(
        &self,
        batches: mpsc::Receiver<Batch>,
        verified: &mpsc::SyncSender<Vec<VerifiedBlock>>,
    ) -> Result<(), ImportError<E>> {
        for batch in batches {
            let (blocks, failure) = batch.verify(self);
            let has_writer_left = verified.send(blocks).is_err();
            if let Some(Failure { height, error }) = failure {
                return Err(ImportError::Block(height, error.into()));
            }
            if has_writer_left {
                break;
            }
        }
        Ok(())
    }

    fn write_batches<E>(
        &self,
        batches: mpsc::Receiver<Vec<VerifiedBlock>>,
        mut progress: impl FnMut(u64),
    ) -> Result<(), ImportError<E>> {
        for blocks in batches {
            let Some(last) = blocks.last() else { continue };
            if let Err(error) = self.connect(&blocks, Durability::Lazy) {
                let first_missing =
                    blocks.iter().find(|block| self.ledger.has(&block.entry().hash) != Ok(true));
                return Err(ImportError::Block(
                    first_missing.unwrap_or(last).entry().height(),
                    error,
                ));
            }
            progress(last.entry().height());
        }
        Ok(())
    }

    fn read<E>(
        &self,
        mut next: impl FnMut() -> Result<Option<Block>, E>,
        now_ms: u64,
        batches: &mpsc::SyncSender<Batch>,
    ) -> Result<(), ImportError<E>> {
        let mut branch = Branch::genesis(self.params());
        let mut batch = Batch::default();
        let mut all_stored = true;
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
                batch.push(linked, block.transactions);
            }
            if batch.is_full() {
                let full = std::mem::take(&mut batch);
                if batches.send(full).is_err() {
                    return Ok(());
                }
            }
        };
        let result = read_all();
        batches.send(batch).ok();
        result
    }
}

/// Waits for a stage. Its panic is the caller's.
fn join<T>(stage: ScopedJoinHandle<T>) -> T {
    stage.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
