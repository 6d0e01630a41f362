//! Saves the mempool so that an unconfirmed payment is always somewhere on disk.
//!
//! It is in the mempool's file, or in a block that a record of the database marks as abandoned. Such a
//! record is deleted only after the file has the branch's payments.

use std::path::PathBuf;

use zpu_storage::StoreError;

use super::state::{Chain, Restored};
use crate::mempool::MempoolFile;

impl Chain {
    /// Takes back what the last run had pooled, and keeps the mempool in this file from here on.
    pub(crate) fn keep_mempool_in(&self, path: PathBuf) -> Result<(), StoreError> {
        let file = self.mempool_file.get_or_init(|| MempoolFile::new(path));
        file.recall_replacements(&self.mempool);
        self.mempool.restore(file.load())?;
        self.save_mempool();
        Ok(())
    }

    /// Whether a payment that is pooled now can be expected to reach the disk.
    pub(crate) fn can_save_mempool(&self) -> bool {
        let pooled = self.mempool().len();
        self.mempool_file.get().is_some_and(|file| file.is_writable(pooled))
    }

    /// Says whether it could make sure that a restart finds the mempool as it is now.
    pub(crate) fn save_mempool(&self) -> bool {
        let Some(file) = self.mempool_file.get() else { return false };
        let mut restored = self.restored.lock();
        // A branch may have been left once more since it was restored. Its record must stay.
        let unfinished = self.mempool.tips_being_restored();
        if !file.save(&self.mempool) {
            return false;
        }
        // The other records are deleted. While they stand, a restart would bring back a payment that
        // has been displaced since.
        let mut saved =
            Restored { abandoned_tips: Vec::new(), has_stranded: restored.has_stranded };
        restored.has_stranded = false;
        for tip in std::mem::take(&mut restored.abandoned_tips) {
            if unfinished.contains(&tip) {
                restored.abandoned_tips.push(tip);
            } else {
                saved.abandoned_tips.push(tip);
            }
        }
        let deleted = self.delete_records(&saved);
        self.ledger.stop_on_failure(deleted).is_ok()
    }

    /// Takes no more blocks, and saves the mempool for the last time.
    pub(crate) fn close_mempool(&self) {
        self.ledger.halt();
        // So that the next start need not restore the branch again.
        self.wait_restored();
        // This needs less room than a whole file, and so may succeed where that fails.
        self.save_mempool();
        if let Some(file) = self.mempool_file.get() {
            file.save_whole(&self.mempool);
        }
    }

    fn delete_records(&self, restored: &Restored) -> Result<(), StoreError> {
        if restored.abandoned_tips.is_empty() && !restored.has_stranded {
            return Ok(());
        }
        self.ledger.amend(|edit| {
            if restored.has_stranded {
                edit.set_stranded(&[]);
            }
            for tip in &restored.abandoned_tips {
                edit.remove_abandoned(tip)?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use zpu_api::RELAY_FLOOR;
    use zpu_consensus::{Address, Hash, Terms};
    use zpu_storage::{MemoryDisk, Store};

    use super::*;
    use crate::{Admission, Tuning};

    fn open(path: PathBuf) -> Chain {
        let params = Arc::new(zpu_genesis::builtin("dev").unwrap());
        let store = Store::in_memory(&MemoryDisk::default(), &params).unwrap();
        let chain = Chain::open(params, store, Tuning::default()).unwrap();
        chain.keep_mempool_in(path).unwrap();
        chain
    }

    fn pooled(chain: &Chain) -> Vec<Hash> {
        chain.mempool().all().map(|pooled| pooled.id()).collect()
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
                let payment =
                    key.transfer(&genesis, Terms { to: Address([7; 32]), amount: 1, fee, nonce });
                assert_eq!(chain.offer(payment), Ok(Ok(Admission::Added)));
            }
            assert!(chain.save_mempool());
            assert!(path.metadata().unwrap().len() < 1_100_000);
            fee += fee / 8;
        }
        assert_eq!(pooled(&open(path)), pooled(&chain));
    }
}
