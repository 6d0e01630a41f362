//! A database that is being made from a snapshot: headers first, and then accounts.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Account, Address, Entry, Hash, Linked, Params, RuleError};

use crate::{
    Durability, Edit, Store, StoreError, View,
    audit::AccountTotals,
    schema::{self, Column, Extent},
};

/// Headers that one commit takes back.
const TRUNCATED_AT_ONCE: u64 = 1 << 16;

#[derive(Default, BorshSerialize, BorshDeserialize)]
struct Progress {
    /// How many of the headers have transactions.
    blocks_with_payments: u64,
    download: Option<Download>,
    /// Whether each chunk of that download is stored.
    chunks: Vec<bool>,
}

/// The accounts that are being fetched.
#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Download {
    /// The block whose state they are.
    base: Hash,
    /// The id of their manifest.
    manifest: Hash,
}

/// A spare database that a snapshot is being written to. Its tip is the last header so far, and its
/// accounts do not match that tip until [`Staging::finish`].
pub struct Staging {
    store: Store,
    progress: Progress,
}

impl Staging {
    /// Carries on in a spare database, or begins in a new one. Gives `None` if the spare holds a
    /// chain that was not staged.
    pub fn open(store: Store) -> Result<Option<Self>, StoreError> {
        let view = store.view()?;
        let progress = match view.get(Column::Meta, schema::STAGING)? {
            Some(progress) => progress,
            None if view.tip().height() == 0 => Progress::default(),
            None => return Ok(None),
        };
        Ok(Some(Self { store, progress }))
    }

    /// The headers so far.
    pub fn view(&self) -> Result<View, StoreError> {
        self.store.view()
    }

    /// The most accounts that the chain of these headers can have made.
    pub fn max_accounts(&self, params: &Params) -> Result<u64, StoreError> {
        let payees = self.progress.blocks_with_payments * u64::from(params.largest_block());
        let miners = self.view()?.tip().height();
        Ok(params.allocations.len() as u64 + miners + payees)
    }

    /// Adds headers that follow the last.
    pub fn append(&mut self, headers: &[Linked]) -> Result<(), StoreError> {
        let mut edit = self.store.edit()?;
        for entry in headers.iter().map(|linked| **linked) {
            if entry.header.tx_root != Hash::ZERO {
                self.progress.blocks_with_payments += 1;
            }
            edit.store_body(entry, &[]);
            edit.put(Column::Best, &entry.height().to_be_bytes(), &entry.hash);
            edit.view.tip = entry;
        }
        self.commit(edit)
    }

    /// Takes back the headers above this height.
    pub fn truncate(&mut self, height: u64) -> Result<(), StoreError> {
        loop {
            let mut edit = self.store.edit()?;
            if edit.tip().height() <= height {
                return Ok(());
            }
            let last = height.max(edit.tip().height().saturating_sub(TRUNCATED_AT_ONCE));
            for entry in edit.best_entries(last + 1, usize::MAX)? {
                if entry.header.tx_root != Hash::ZERO {
                    self.progress.blocks_with_payments -= 1;
                }
                edit.delete(Column::Blocks, &entry.hash.0);
                edit.delete(Column::Best, &entry.height().to_be_bytes());
            }
            edit.view.tip = edit.best_entry(last)?;
            self.commit(edit)?;
        }
    }

    /// The block whose accounts were being fetched.
    pub fn base(&self) -> Option<Hash> {
        self.progress.download.map(|download| download.base)
    }

    /// Drops the accounts fetched so far.
    pub fn abandon_accounts(&mut self) -> Result<(), StoreError> {
        self.progress.download = None;
        self.progress.chunks = Vec::new();
        self.commit(self.store.edit()?)?;
        self.store.backend.clear(Column::Accounts)
    }

    /// Starts or resumes fetching the accounts of a manifest, and gives the chunks that it lacks.
    pub fn begin(
        &mut self,
        base: Hash,
        manifest: Hash,
        chunks: usize,
    ) -> Result<Vec<u32>, StoreError> {
        let download = Some(Download { base, manifest });
        if self.progress.download != download {
            self.abandon_accounts()?;
            self.progress.download = download;
            self.progress.chunks = vec![false; chunks];
        }
        let mut missing = Vec::new();
        for (index, is_stored) in self.progress.chunks.iter().enumerate() {
            if !is_stored {
                missing.push(index as u32);
            }
        }
        Ok(missing)
    }

    /// Stores one of those chunks.
    pub fn add_chunk(
        &mut self,
        index: u32,
        accounts: &[(Address, Account)],
    ) -> Result<(), StoreError> {
        let mut edit = self.store.edit()?;
        for (address, account) in accounts {
            edit.put(Column::Accounts, &address.0, account);
        }
        self.progress.chunks[index as usize] = true;
        self.commit(edit)
    }

    /// Checks that `count` accounts are stored, and that they are the state which `base` commits
    /// to. If so, that block becomes the tip.
    pub fn finish(
        &mut self,
        params: &Params,
        base: &Entry,
        count: u64,
    ) -> Result<Result<(), RuleError>, StoreError> {
        let AccountTotals { accumulator, count: found, supply: sum } =
            self.view()?.account_totals()?;
        let supply = params.supply(base.height());
        let computed = accumulator.root();
        let stated = base.header.state_root;
        if computed != stated {
            return Ok(Err(RuleError::BadStateRoot { computed, stated }));
        }
        if found != count || sum != supply {
            let reason =
                format!("{found} accounts hold {sum} units, where {count} should hold {supply}");
            return Ok(Err(RuleError::Malformed { reason }));
        }
        self.truncate(base.height())?;
        let mut edit = self.store.edit()?;
        edit.view.accumulator = Some(accumulator.into());
        let extent = Extent { earliest_body: base.height() + 1, unverified: base.height() };
        edit.put(Column::Meta, schema::EXTENT, &extent);
        self.commit(edit).map(Ok)
    }

    /// The database, to be promoted once it is finished.
    pub fn store(&mut self) -> &mut Store {
        &mut self.store
    }

    /// The database that [`Staging::store`] gives. After a promotion that is the old live one.
    pub fn into_store(self) -> Store {
        self.store
    }

    fn commit(&self, mut edit: Edit) -> Result<(), StoreError> {
        edit.put(Column::Meta, schema::STAGING, &self.progress);
        self.store.commit(edit, Durability::Lazy)
    }
}

impl View {
    /// Whether the database was begun by a [`Staging`].
    pub fn is_staged(&self) -> Result<bool, StoreError> {
        Ok(self.snapshot.get(Column::Meta, schema::STAGING)?.is_some())
    }
}
