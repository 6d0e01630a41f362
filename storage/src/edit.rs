//! Changes that are not committed yet.

use borsh::BorshSerialize;
use rayon::prelude::*;
use zpu_consensus::{
    Account, Accumulator, Address, Change, Changes, Entry, Hash, Params, RuleError, Transaction,
    VerifiedBlock, encode,
};

use crate::{
    Durability, Position, Reorganisation, StoreError, View,
    backend::Backend,
    schema::{self, BlockRecord, CHUNK_TRANSACTIONS, Column, Extent},
    writes::Writes,
};

/// A read takes about a microsecond, so smaller shares are not worth another thread.
const ACCOUNTS_PER_TASK: usize = 1024;

/// What to do with a block's rows in the indexes.
#[derive(Clone, Copy)]
enum Indexing {
    /// Its miner got this much, in reward and fees.
    Add {
        earned: u64,
    },
    Remove,
}

/// An overlay on the last commit. It dereferences to a [`View`] that shows its own changes,
/// except in [`View::history`] and [`View::audit`]. Each method leaves it consistent, so it can
/// be committed or dropped between any two calls.
pub struct Edit {
    pub(crate) view: View,
}

impl std::ops::Deref for Edit {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

/// Makes the first commit of an empty database.
pub(crate) fn write_genesis(backend: &dyn Backend, params: &Params) -> Result<(), StoreError> {
    let entry = *params.genesis();
    let changes = params.genesis_changes();
    let mut accumulator = Accumulator::default();
    accumulator.apply(&changes);
    let mut edit = Edit::new(View {
        snapshot: backend.snapshot(),
        overlay: Box::default(),
        accumulator: Some(accumulator.into()),
        tip: entry,
        extent: Extent::default(),
    });
    edit.store_body(entry, &[]);
    edit.put(Column::Best, &0u64.to_be_bytes(), &entry.hash);
    edit.put_accounts(&changes);
    edit.record_upgrades(params);
    backend.write(&edit.into_writes(), Durability::Synced)
}

impl Edit {
    pub(crate) fn new(view: View) -> Self {
        Self { view }
    }

    pub(crate) fn into_writes(mut self) -> Box<Writes> {
        let tip = self.view.tip.hash;
        self.put(Column::Meta, schema::TIP, &tip);
        if let Some(accumulator) = self.view.accumulator.take() {
            self.put(Column::Meta, schema::ACCUMULATOR, &accumulator);
        }
        self.view.overlay
    }

    /// The bytes that the changes hold.
    pub fn memory(&self) -> usize {
        self.view.overlay.memory()
    }

    /// Stores a block whose parent is stored, without applying it.
    pub fn store(&mut self, block: &VerifiedBlock) {
        self.store_body(*block.entry(), block.transactions());
    }

    /// Applies and stores the next block of another database's best chain. That database has
    /// verified its proof and its signatures.
    pub fn copy_next(&mut self, params: &Params, source: &View) -> Result<(), StoreError> {
        let entry = source.best_entry(self.tip.height() + 1)?;
        let transactions = source.block(&entry)?.transactions;
        let applied =
            self.apply(params, &entry, &transactions, &Transaction::ids(&transactions))?;
        applied.map_err(|error| {
            StoreError::Damaged(format!("block {} no longer applies: {error}", entry.height()))
        })?;
        self.store_body(entry, &transactions);
        Ok(())
    }

    /// Like [`Edit::store`], for a body that the caller vouches for, as one from another database.
    /// Nothing here checks it.
    pub fn store_body(&mut self, entry: Entry, transactions: &[Transaction]) {
        let record = BlockRecord { entry, transactions: transactions.len() as u32 };
        self.put(Column::Blocks, &entry.hash.0, &record);
        for (number, chunk) in transactions.chunks(CHUNK_TRANSACTIONS).enumerate() {
            self.put(Column::Bodies, &schema::chunk_key(&entry, number), &chunk);
        }
    }

    /// Records why a block is invalid.
    pub fn mark_invalid(&mut self, hash: &Hash, error: &RuleError) {
        self.put(Column::Invalid, &hash.0, error);
    }

    /// Takes back [`Edit::mark_invalid`], so that the block is checked again.
    pub fn clear_invalid(&mut self, hash: &Hash) {
        self.delete(Column::Invalid, &hash.0);
    }

    /// Records that a reorganisation is under way, or that none is.
    pub fn set_reorganisation(&mut self, record: Option<Reorganisation>) {
        match record {
            Some(record) => self.put(Column::Meta, schema::REORGANISATION, &record),
            None => self.delete(Column::Meta, schema::REORGANISATION),
        }
    }

    /// Applies a child of the tip, which becomes the tip and must be stored before the commit.
    /// A block that breaks a rule of the state changes nothing.
    pub fn apply(
        &mut self,
        params: &Params,
        entry: &Entry,
        transactions: &[Transaction],
        ids: &[Hash],
    ) -> Result<Result<(), RuleError>, StoreError> {
        let header = &entry.header;
        if header.parent != self.tip.hash {
            return Ok(Err(RuleError::UnknownParent { parent: header.parent }));
        }
        let mut changes = Changes::load(transactions, Some(header.miner), |addresses| {
            self.accounts_in_parallel(addresses)
        })?;
        let (accumulator, earned) =
            match changes.apply_block(params, header, transactions, &self.accumulator()?) {
                Ok(applied) => applied,
                Err(error) => return Ok(Err(error)),
            };
        self.view.accumulator = Some(accumulator.into());
        let undo: Vec<_> = changes.iter().map(|change| (change.address, change.before)).collect();
        self.put(Column::Undo, &header.height.to_be_bytes(), &undo);
        self.put(Column::Best, &header.height.to_be_bytes(), &entry.hash);
        self.put_accounts(&changes);
        self.index(entry, transactions, ids, Indexing::Add { earned });
        self.view.tip = *entry;
        Ok(Ok(()))
    }

    /// Undoes the tip, whose parent becomes the tip. Returns the undone transactions.
    pub fn revert(&mut self) -> Result<Vec<Transaction>, StoreError> {
        let entry = self.view.tip;
        let height_key = entry.height().to_be_bytes();
        let parent = self.stored(&entry.header.parent)?;
        let transactions = self.block(&entry)?.transactions;
        let undo = self.undo_record(entry.height())?;
        let addresses: Vec<_> = undo.iter().map(|(address, _)| *address).collect();
        let present = self.accounts_in_parallel(&addresses)?;
        let mut changes = Vec::with_capacity(undo.len());
        for ((address, restored), present) in undo.into_iter().zip(present) {
            changes.push(Change { address, before: present, after: restored });
        }

        let mut accumulator = self.accumulator()?;
        accumulator.apply(&changes);
        if accumulator.root() != parent.header.state_root {
            let height = entry.height();
            return Err(StoreError::Damaged(format!("undoing block {height} gives a wrong state")));
        }
        self.view.accumulator = Some(accumulator.into());
        self.delete(Column::Undo, &height_key);
        self.delete(Column::Best, &height_key);
        self.put_accounts(&changes);
        self.index(&entry, &transactions, &Transaction::ids(&transactions), Indexing::Remove);
        self.view.tip = parent;
        Ok(transactions)
    }

    /// [`View::accounts`] on all threads. Only the writer does this: another reader may hold a lock
    /// that those threads are waiting for.
    fn accounts_in_parallel(&self, addresses: &[Address]) -> Result<Vec<Account>, StoreError> {
        if addresses.len() <= ACCOUNTS_PER_TASK {
            return self.accounts(addresses);
        }
        let parts = addresses.par_chunks(ACCOUNTS_PER_TASK).map(|part| self.accounts(part));
        Ok(parts.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Adds a block's rows to the indexes of transactions and of history, or removes them.
    fn index(&mut self, entry: &Entry, transactions: &[Transaction], ids: &[Hash], how: Indexing) {
        let mut write = |column, key: &[u8], value: &[u8]| {
            let value = match how {
                Indexing::Add { .. } => Some(value),
                Indexing::Remove => None,
            };
            self.view.overlay.set(column, key, value);
        };
        let height = entry.height();
        for ((transaction, id), index) in transactions.iter().zip(ids).zip(0..) {
            let position = Position { height, index };
            write(Column::Transactions, &id.0, &encode(&position));
            write(Column::History, &position.history_key(&transaction.from), &[]);
            write(Column::History, &position.history_key(&transaction.to), &[]);
        }
        let key = Position { height, index: Position::REWARD }.history_key(&entry.header.miner);
        match how {
            Indexing::Add { earned } => self.put(Column::History, &key, &earned),
            Indexing::Remove => self.delete(Column::History, &key),
        }
    }

    fn put_accounts(&mut self, changes: &[Change]) {
        for Change { address, after, .. } in changes {
            if after.exists() {
                self.put(Column::Accounts, &address.0, after);
            } else {
                self.delete(Column::Accounts, &address.0);
            }
        }
    }

    pub(crate) fn put(&mut self, column: Column, key: &[u8], value: &impl BorshSerialize) {
        self.view.overlay.set(column, key, Some(&encode(value)));
    }

    pub(crate) fn delete(&mut self, column: Column, key: &[u8]) {
        self.view.overlay.set(column, key, None);
    }
}
