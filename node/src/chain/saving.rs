//! Where an unconfirmed payment is on disk.
//!
//! It is in the pool's file, or in a block that a record of the database marks as abandoned. Such a
//! record is deleted only after the file has the branch's payments.

use std::path::PathBuf;

use super::Chain;
use crate::{ledger::ChainError, mempool::PoolFile};

impl Chain {
    /// Takes back what the last run had pooled, and keeps the pool in this file from here on.
    pub(crate) fn keep_pool_in(&self, path: PathBuf) -> Result<(), ChainError> {
        let file = self.pool_file.get_or_init(|| PoolFile::new(path));
        self.mempool.restore(file.load())?;
        if file.save_whole(&self.mempool) {
            self.ledger.forget_abandoned(&self.snapshot().abandoned()?)?;
            self.ledger.forget_stranded()?;
        }
        Ok(())
    }

    /// Whether a payment that is pooled now can be expected to reach the disk.
    pub(crate) fn can_save_pool(&self) -> bool {
        let pooled = self.pool().0.len();
        self.pool_file.get().is_some_and(|file| file.is_writable(pooled))
    }

    /// Puts the pool on disk, and says whether it could.
    pub(crate) fn save_pool(&self) -> bool {
        self.pool_file.get().is_some_and(|file| file.save(&self.mempool))
    }

    /// Takes no more blocks, and saves the pool for the last time.
    pub(crate) fn close_pool(&self) {
        // A reorganisation that is under way has payments that are in neither the chain nor the pool.
        self.ledger.halt();
        self.mempool.wait_restored();
        if let Some(file) = self.pool_file.get() {
            // The first needs less room, and so may succeed where the second fails.
            file.save(&self.mempool);
            file.save_whole(&self.mempool);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use zpu_consensus::{Address, Hash};
    use zpu_storage::{MemoryDisk, Store};

    use super::*;
    use crate::{Admission, Tuning, mempool::RELAY_FLOOR};

    fn open(path: PathBuf) -> Chain {
        let params = Arc::new(zpu_genesis::builtin("dev").unwrap());
        let store = Store::in_memory(&MemoryDisk::default(), &params).unwrap();
        let chain = Chain::open(params, store, Tuning::default()).unwrap();
        chain.keep_pool_in(path).unwrap();
        chain
    }

    fn pooled(chain: &Chain) -> Vec<Hash> {
        chain.pool().0.all().map(|pooled| pooled.id()).collect()
    }

    #[test]
    fn the_file_stays_small_however_much_passes_through_the_pool() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("mempool.bin");
        let chain = open(path.clone());
        let genesis = chain.params().genesis().hash;
        let key = zpu_genesis::dev_key(0);
        let mut fee = RELAY_FLOOR;
        // Without a rewrite, these replacements would take 1.5 MB.
        for _ in 0..30 {
            for nonce in 0..250 {
                let payment = key.transfer(&genesis, Address([7; 32]), 1, fee, nonce);
                assert_eq!(chain.offer(payment), Ok(Ok(Admission::Added)));
            }
            assert!(chain.save_pool());
            assert!(path.metadata().unwrap().len() < 1_100_000);
            fee += fee / 8;
        }
        assert_eq!(pooled(&open(path)), pooled(&chain));
    }
}
