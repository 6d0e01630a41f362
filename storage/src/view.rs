//! Reading blocks and accounts from one snapshot.

use std::{ops::Range, sync::Arc};

use borsh::BorshDeserialize;
use zpu_consensus::{
    Account, Accumulator, Address, Block, ChainIndex, Entry, Hash, RuleError, Transaction,
};

use crate::{
    Reorganisation, StoreError,
    backend::{Scan, Snapshot, Visitor},
    schema::{self, BlockRecord, CHUNK_TRANSACTIONS, Column, Extent},
    writes::Writes,
};

/// The database at one moment. Later commits do not show in it.
#[derive(Clone)]
pub struct View {
    pub(crate) snapshot: Arc<dyn Snapshot>,
    /// Empty, except in an [`crate::Edit`].
    pub(crate) overlay: Box<Writes>,
    /// The accumulator, once an edit has changed it.
    pub(crate) accumulator: Option<Box<Accumulator>>,
    pub(crate) tip: Entry,
    pub(crate) extent: Extent,
}

impl View {
    pub(crate) fn new(snapshot: Arc<dyn Snapshot>) -> Result<Self, StoreError> {
        let read = |column: Column, key: &[u8]| {
            snapshot.get(column, key)?.ok_or(StoreError::Damaged("its tip is missing".into()))
        };
        let tip_hash = read(Column::Meta, schema::TIP)?;
        let tip = BlockRecord::entry_in(&read(Column::Blocks, &tip_hash)?)?;
        let extent = match snapshot.get(Column::Meta, schema::EXTENT)? {
            Some(bytes) => Column::Meta.decode(&bytes)?,
            None => Extent::default(),
        };
        Ok(Self { snapshot, overlay: Box::default(), accumulator: None, tip, extent })
    }

    pub(crate) fn get<T: BorshDeserialize>(
        &self,
        column: Column,
        key: &[u8],
    ) -> Result<Option<T>, StoreError> {
        match self.overlay.get(column, key) {
            Some(written) => written.map(|bytes| column.decode(bytes)).transpose(),
            None => self.snapshot.get(column, key)?.map(|bytes| column.decode(&bytes)).transpose(),
        }
    }

    /// Reads a record that another one refers to.
    pub(crate) fn require<T: BorshDeserialize>(
        &self,
        column: Column,
        key: &[u8],
    ) -> Result<T, StoreError> {
        let missing = || StoreError::Damaged(format!("a record in `{}` is missing", column.name()));
        self.get(column, key)?.ok_or_else(missing)
    }

    /// Scans what is committed.
    pub(crate) fn scan(
        &self,
        column: Column,
        scan: Scan<'_>,
        visit: Visitor<'_>,
    ) -> Result<(), StoreError> {
        self.snapshot.scan(column, scan, visit)
    }

    /// Visits the committed rows of [`Column::Meta`] whose keys start with `prefix`, ascending.
    pub(crate) fn for_each_with_prefix(
        &self,
        prefix: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.scan(Column::Meta, Scan::UpFrom(prefix), &mut |key, value| {
            if !key.starts_with(prefix) {
                return Ok(false);
            }
            visit(key, value)?;
            Ok(true)
        })
    }

    /// Visits every committed block, on any branch, in no useful order.
    pub(crate) fn for_each_block(
        &self,
        mut visit: impl FnMut(Entry) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.scan(Column::Blocks, Scan::All, &mut |_, record| {
            visit(BlockRecord::entry_in(record)?)?;
            Ok(true)
        })
    }

    /// Visits every committed account, in ascending order of address.
    pub(crate) fn for_each_account(
        &self,
        mut visit: impl FnMut(Address, Account),
    ) -> Result<(), StoreError> {
        self.scan(Column::Accounts, Scan::All, &mut |address, account| {
            visit(Column::Accounts.decode(address)?, Column::Accounts.decode(account)?);
            Ok(true)
        })
    }

    /// The addresses that the best chain's block at `height` touched, ascending, each with its
    /// account before that block.
    pub(crate) fn undo_record(&self, height: u64) -> Result<Vec<(Address, Account)>, StoreError> {
        self.require(Column::Undo, &height.to_be_bytes())
    }

    /// The last block of the best chain. The accounts are as it left them.
    pub fn tip(&self) -> &Entry {
        &self.tip
    }

    /// The height from which it holds every body, undo record and index row; 0 in an archive.
    pub fn earliest_body(&self) -> u64 {
        self.extent.earliest_body
    }

    /// Whether a stored block's body is gone, which is no damage. Ask before reading one.
    pub fn is_pruned(&self, entry: &Entry) -> bool {
        (1..self.earliest_body()).contains(&entry.height())
    }

    /// Whether a row has been pruned. A scan shows such a row until its space is reclaimed.
    pub(crate) fn is_pruned_row(&self, column: Column, key: &[u8], value: &[u8]) -> bool {
        column.height_of(key, value).is_some_and(|height| height < self.earliest_body())
    }

    /// The height of the snapshot that it began with, if any. Those accounts match the header's
    /// `state_root`, but the blocks up to there have not been replayed.
    pub fn unverified_height(&self) -> Option<u64> {
        match self.extent.unverified {
            0 => None,
            height => Some(height),
        }
    }

    /// Whether the best chain can be undone as far as a stored block's branch leaves it.
    pub fn can_change_to(&self, entry: &Entry) -> Result<bool, StoreError> {
        let mut fork = *entry;
        while self.earliest_body() > 0 && !self.is_best(&fork)? {
            fork = self.stored(&fork.header.parent)?;
        }
        Ok(fork.height() + 1 >= self.earliest_body())
    }

    /// Up to `count` committed blocks of the best chain from this height, faster than one by one.
    pub fn best_entries(&self, from: u64, count: usize) -> Result<Vec<Entry>, StoreError> {
        let mut hashes = Vec::new();
        self.scan(Column::Best, Scan::UpFrom(&from.to_be_bytes()), &mut |_, hash| {
            hashes.push(hash.to_vec());
            Ok(hashes.len() < count)
        })?;
        hashes.truncate(count);
        hashes.sort_unstable();
        let keys: Vec<_> = hashes.iter().map(Vec::as_slice).collect();
        let mut entries = Vec::with_capacity(keys.len());
        for record in self.snapshot.get_many(Column::Blocks, &keys)? {
            // A missing record fails to decode, and so is reported as damage.
            entries.push(BlockRecord::entry_in(&record.unwrap_or_default())?);
        }
        entries.sort_by_cached_key(Entry::height);
        Ok(entries)
    }

    /// The accumulator of the accounts.
    pub fn accumulator(&self) -> Result<Accumulator, StoreError> {
        match &self.accumulator {
            Some(edited) => Ok(Accumulator::clone(edited)),
            None => self.require(Column::Meta, schema::ACCUMULATOR),
        }
    }

    /// The reorganisation that is under way, if any.
    pub fn reorganisation(&self) -> Result<Option<Reorganisation>, StoreError> {
        self.get(Column::Meta, schema::REORGANISATION)
    }

    /// Waits until the disk has every commit up to this one.
    pub fn sync(&self) -> Result<(), StoreError> {
        self.snapshot.sync()
    }

    /// A block that is known to be stored, such as a stored block's parent.
    pub fn stored(&self, hash: &Hash) -> Result<Entry, StoreError> {
        Ok(self.require::<BlockRecord>(Column::Blocks, &hash.0)?.entry)
    }

    /// The block of the best chain at a height up to the tip's.
    pub fn best_entry(&self, height: u64) -> Result<Entry, StoreError> {
        self.stored(&self.require(Column::Best, &height.to_be_bytes())?)
    }

    /// Why a stored block is invalid, if it has proved so.
    pub fn invalidity(&self, hash: &Hash) -> Result<Option<RuleError>, StoreError> {
        self.get(Column::Invalid, &hash.0)
    }

    /// Every committed block that has proved invalid.
    pub fn invalid_blocks(&self) -> Result<Vec<(Hash, RuleError)>, StoreError> {
        let mut all = Vec::new();
        self.scan(Column::Invalid, Scan::All, &mut |hash, error| {
            all.push((Column::Invalid.decode(hash)?, Column::Invalid.decode(error)?));
            Ok(true)
        })?;
        Ok(all)
    }

    /// How many transactions a stored block has.
    pub fn transaction_count(&self, entry: &Entry) -> Result<usize, StoreError> {
        if entry.header.tx_root == Hash::ZERO {
            return Ok(0);
        }
        Ok(self.require::<BlockRecord>(Column::Blocks, &entry.hash.0)?.transactions as usize)
    }

    /// Those transactions of a stored block whose index is in `range`.
    pub fn transactions(
        &self,
        entry: &Entry,
        range: Range<usize>,
    ) -> Result<Vec<Transaction>, StoreError> {
        if self.is_pruned(entry) && entry.header.tx_root != Hash::ZERO {
            return Err(StoreError::Io(format!("block {} is pruned", entry.height())));
        }
        let end = range.end.min(self.transaction_count(entry)?);
        let start = range.start.min(end);
        let mut found = Vec::new();
        for chunk in start / CHUNK_TRANSACTIONS..end.div_ceil(CHUNK_TRANSACTIONS) {
            let key = schema::chunk_key(entry, chunk);
            found.extend(self.require::<Vec<Transaction>>(Column::Bodies, &key)?);
        }
        // The first and the last chunk may reach beyond the range.
        let before_start = found.len().min(start % CHUNK_TRANSACTIONS);
        found.drain(..before_start);
        found.truncate(end - start);
        Ok(found)
    }

    /// A stored block, whole.
    pub fn block(&self, entry: &Entry) -> Result<Block, StoreError> {
        Ok(Block { header: entry.header, transactions: self.transactions(entry, 0..usize::MAX)? })
    }

    /// An account, which is all zero if it does not exist.
    pub fn account(&self, address: &Address) -> Result<Account, StoreError> {
        Ok(self.get(Column::Accounts, &address.0)?.unwrap_or_default())
    }

    /// The accounts of ascending addresses, faster than one by one.
    pub fn accounts(&self, addresses: &[Address]) -> Result<Vec<Account>, StoreError> {
        let column = Column::Accounts;
        let mut accounts = vec![Account::default(); addresses.len()];
        // The addresses that the overlay does not settle are read from the snapshot together.
        let mut unread_indexes = Vec::with_capacity(addresses.len());
        let mut unread_keys: Vec<&[u8]> = Vec::with_capacity(addresses.len());
        for (index, address) in addresses.iter().enumerate() {
            match self.overlay.get(column, &address.0) {
                Some(Some(bytes)) => accounts[index] = column.decode(bytes)?,
                // The edit has deleted it.
                Some(None) => {}
                None => {
                    unread_indexes.push(index);
                    unread_keys.push(&address.0);
                }
            }
        }
        let committed = self.snapshot.get_many(column, &unread_keys)?;
        for (index, bytes) in unread_indexes.into_iter().zip(committed) {
            if let Some(bytes) = bytes {
                accounts[index] = column.decode(&bytes)?;
            }
        }
        Ok(accounts)
    }
}

impl ChainIndex for View {
    type Error = StoreError;

    fn entry(&self, hash: &Hash) -> Result<Option<Entry>, StoreError> {
        if *hash == self.tip.hash {
            return Ok(Some(self.tip));
        }
        Ok(self.get::<BlockRecord>(Column::Blocks, &hash.0)?.map(|record| record.entry))
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, StoreError> {
        self.get(Column::Best, &height.to_be_bytes())
    }
}
