//! Reading blocks and accounts from one snapshot.

use std::{ops::Range, sync::Arc};

use borsh::BorshDeserialize;
use zpu_consensus::{
    Account, Accumulator, Address, Block, ChainIndex, Change, Entry, Hash, RuleError, Transaction,
};

use crate::{
    Reorganisation, StoreError,
    backend::{Scan, Snapshot, Visitor},
    schema::{self, BlockRecord, CHUNK_TRANSACTIONS, Column, Extent},
    writes::Writes,
};

const AUDIT_BATCH_ACCOUNTS: usize = 1 << 14;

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

/// What reading every account and index yields. Two databases with one tip have equal audits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audit {
    /// The root of the stored accounts, computed afresh.
    pub state_root: Hash,
    /// How many accounts exist.
    pub accounts: u64,
    /// The sum of their balances.
    pub supply: u128,
    /// A hash of each column that follows the best chain, by name.
    pub columns: Vec<(&'static str, Hash)>,
}

impl View {
    pub(crate) fn new(snapshot: Arc<dyn Snapshot>) -> Result<Self, StoreError> {
        let read = |column: Column, key: &[u8]| {
            snapshot.get(column, key)?.ok_or(StoreError::Damaged("its tip is missing".into()))
        };
        let record = read(Column::Blocks, &read(Column::Meta, schema::TIP)?)?;
        let tip = Column::Blocks.decode::<BlockRecord>(&record)?.entry;
        let extent = snapshot.get(Column::Meta, schema::EXTENT)?;
        let extent = extent.map_or(Ok(Extent::default()), |bytes| Column::Meta.decode(&bytes))?;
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

    /// The height of the snapshot whose state it has taken on the word of its header, if any.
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
        let records = self.snapshot.get_many(Column::Blocks, &keys)?;
        let decode = |bytes: Option<Vec<u8>>| {
            Ok(Column::Blocks.decode::<BlockRecord>(&bytes.unwrap_or_default())?.entry)
        };
        let mut entries =
            records.into_iter().map(decode).collect::<Result<Vec<_>, StoreError>>()?;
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
        found.drain(..found.len().min(start % CHUNK_TRANSACTIONS));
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
        let keys = addresses.iter().map(|address| &address.0[..]);
        let written: Vec<_> = keys.clone().map(|key| self.overlay.get(column, key)).collect();
        let unwritten: Vec<_> =
            keys.zip(&written).filter(|(_, value)| value.is_none()).map(|(key, _)| key).collect();
        let mut committed = self.snapshot.get_many(column, &unwritten)?.into_iter();
        let decode = |bytes: Option<&[u8]>| {
            bytes.map_or(Ok(Account::default()), |bytes| column.decode(bytes))
        };
        let read = |written| match written {
            Some(bytes) => decode(bytes),
            None => decode(committed.next().flatten().as_deref()),
        };
        written.into_iter().map(read).collect()
    }

    /// The committed accounts' accumulator, number and sum of balances, computed afresh.
    pub(crate) fn tally(&self) -> Result<(Accumulator, u64, u128), StoreError> {
        let mut accumulator = Accumulator::default();
        let mut created = Vec::new();
        let mut accounts = 0;
        let mut supply = 0;
        self.scan(Column::Accounts, Scan::All, &mut |key, value| {
            let address = Column::Accounts.decode(key)?;
            let after = Column::Accounts.decode(value)?;
            created.push(Change { address, before: Account::default(), after });
            accounts += 1;
            supply += u128::from(after.balance);
            if created.len() == AUDIT_BATCH_ACCOUNTS {
                accumulator.apply(&std::mem::take(&mut created));
            }
            Ok(true)
        })?;
        accumulator.apply(&created);
        Ok((accumulator, accounts, supply))
    }

    /// Reads every record, so that damage in any file shows.
    pub fn audit(&self) -> Result<Audit, StoreError> {
        for column in [Column::Meta, Column::Blocks, Column::Bodies, Column::Invalid] {
            self.scan(column, Scan::All, &mut |_, _| Ok(true))?;
        }
        let (accumulator, accounts, supply) = self.tally()?;
        let mut columns = Vec::new();
        for column in [Column::Best, Column::Undo, Column::Transactions, Column::History] {
            let mut hash = Hash::ZERO;
            self.scan(column, Scan::All, &mut |key, value| {
                if column.height_of(key, value).is_none_or(|height| height >= self.earliest_body())
                {
                    hash = Hash::tagged("zpu/audit/", &[&hash.0, key, value]);
                }
                Ok(true)
            })?;
            columns.push((column.name(), hash));
        }
        Ok(Audit { state_root: accumulator.root(), accounts, supply, columns })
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
