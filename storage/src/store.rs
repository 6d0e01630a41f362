//! A database as its only writer has it: opening, committing, pruning and closing.

use std::{fs::File, path::Path, sync::Arc};

use zpu_consensus::{Hash, Params};

use crate::{
    Durability, Edit, MemoryDisk, Receipt, StoreError, View,
    backend::Backend,
    edit::write_genesis,
    folder::{self, Label, Layout, Slot},
    format::{FORMAT, PARTIAL_FORMAT},
    migrations,
    resources::Resources,
    rocks::{Access, Tuning},
    schema::{self, Column, Extent},
    scratch,
    slots::Slots,
    volume::{OnDisk, Volume, size_in},
};

/// A database, open for its only writer.
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) slot: Slot,
    /// Only the live database writes receipts.
    receipt_file: Option<File>,
    /// The receipt that the last run left.
    last_run: Option<Receipt>,
}

/// Gives back the space of what has been pruned, and the files of small tables.
pub struct Reclaimer {
    backend: Arc<dyn Backend>,
}

impl Reclaimer {
    /// It rewrites the indexes, which takes long, but holds up no reader or writer.
    pub fn reclaim(self) {
        self.backend.reclaim();
    }

    /// Merges the small tables that flushes have left. It holds up no reader or writer either.
    pub fn merge_small_tables(self) {
        self.backend.merge_small_tables();
    }
}

/// Tells the size of a database and its spare, without waiting for the writer.
pub struct DiskUsage {
    slots: Arc<Slots>,
}

impl DiskUsage {
    /// The size of both together.
    pub fn bytes(&self) -> u64 {
        self.slots.volume.size()
    }
}

/// The label of the database in `folder`, if there is one. One that this version cannot read is an
/// error.
pub(crate) fn known_label(folder: &Path, genesis: &Hash) -> Result<Option<Label>, StoreError> {
    match folder::label(folder, genesis, PARTIAL_FORMAT)? {
        Some(label) if label.data > FORMAT => {
            Err(StoreError::Format { folder: folder.into(), found: label.data })
        }
        label => Ok(label),
    }
}

impl Store {
    /// Opens the database in `folder`, migrating it if it is of an earlier format, or creates it
    /// with the genesis block.
    pub fn open(folder: &Path, params: &Params) -> Result<Self, StoreError> {
        Self::open_with(folder, params, Resources::default())
    }

    /// Like [`Store::open`], within these resources.
    pub fn open_with(
        folder: &Path,
        params: &Params,
        resources: Resources,
    ) -> Result<Self, StoreError> {
        let genesis = &params.genesis().hash;
        let tuning = Tuning::new(resources);
        // Both slots get their threads here. The spare may be opened by a thread of low priority,
        // which new threads would inherit, and it may then become the live database.
        let tunings = [tuning.with_threads()?, tuning.with_threads()?];
        let volume = OnDisk { folder: folder.into(), genesis: *genesis, tunings };
        let (database, layout) = if let Some(label) = known_label(folder, genesis)? {
            scratch::clear_abandoned(folder);
            let database = volume.open(label.layout.live, Access::Write)?;
            migrations::run(&*database, folder, label, &migrations::ALL)?;
            (database, label.layout)
        } else {
            folder::create(folder, genesis, FORMAT, || {
                let database = volume.open(Slot::First, Access::Create)?;
                write_genesis(&*database, params)?;
                Ok((database, Layout::default()))
            })?
        };
        let last_run = Receipt::read(folder);
        let file = Receipt::open(folder).map_err(|error| StoreError::at(folder, &error))?;
        let slots = Slots::new(Box::new(volume), layout, &*database)?;
        let mut store = Self::in_slot(slots, layout.live, database)?;
        store.receipt_file = Some(file);
        store.last_run = last_run;
        Ok(store)
    }

    /// The store of a database that has just been opened in `slot`.
    pub(crate) fn in_slot(
        slots: Arc<Slots>,
        slot: Slot,
        backend: Arc<dyn Backend>,
    ) -> Result<Self, StoreError> {
        slots.set_open(slot, &backend);
        let store = Self { backend, slots, slot, receipt_file: None, last_run: None };
        let earliest_body = store.view()?.earliest_body();
        if earliest_body > 0 {
            store.backend.discard_below(earliest_body)?;
        }
        Ok(store)
    }

    /// Deletes the database in `folder`, whatever state it is in, and nothing else that is there.
    pub fn delete(folder: &Path) -> Result<(), StoreError> {
        folder::delete(folder).map_err(|error| StoreError::at(folder, &error))
    }

    /// The bytes that the database in `folder` takes, with its spare.
    pub fn size_in(folder: &Path) -> u64 {
        size_in(folder)
    }

    /// A tip that the disk had confirmed before this was opened. If the chain now has less work,
    /// and no reorganisation is under way, the disk has lost blocks.
    pub fn last_receipt(&self) -> Option<Receipt> {
        self.last_run
    }

    /// Like [`Store::open`], on a disk in memory.
    pub fn in_memory(disk: &MemoryDisk, params: &Params) -> Result<Self, StoreError> {
        let database = disk.open(disk.layout().live, Access::Write)?;
        if database.snapshot().get(Column::Meta, schema::TIP)?.is_none() {
            write_genesis(&*database, params)?;
        }
        let layout = disk.layout();
        let slots = Slots::new(Box::new(disk.clone()), layout, &*database)?;
        Self::in_slot(slots, layout.live, database)
    }

    /// A snapshot of the last commit.
    pub fn view(&self) -> Result<View, StoreError> {
        View::new(self.backend.snapshot())
    }

    /// Starts changing the last commit.
    pub fn edit(&self) -> Result<Edit, StoreError> {
        self.view().map(Edit::new)
    }

    /// Writes an edit of the last commit, atomically.
    pub fn commit(&self, edit: Edit, durability: Durability) -> Result<(), StoreError> {
        let tip = *edit.tip();
        self.backend.write(&edit.into_writes(), durability)?;
        if durability == Durability::Synced
            && let Some(file) = &self.receipt_file
        {
            // A receipt that lags behind does no harm.
            Receipt::write(file, &tip).ok();
        }
        Ok(())
    }

    /// Lets go of the bodies, undo records and index rows below a height, which is the tip's at most.
    pub fn prune(&self, earliest_body: u64) -> Result<Reclaimer, StoreError> {
        let mut edit = self.edit()?;
        if earliest_body > edit.earliest_body() && earliest_body <= edit.tip().height() {
            if edit.earliest_body() == 0 {
                self.slots.mark_partial(self.slot)?;
            }
            edit.put(Column::Meta, schema::EXTENT, &Extent { earliest_body, ..edit.extent });
            // The rows must not be gone after a power cut that loses this commit.
            self.commit(edit, Durability::Synced)?;
            self.backend.discard_below(earliest_body)?;
        }
        Ok(self.reclaimer())
    }

    /// A handle with which another thread can give back its unused space.
    pub fn reclaimer(&self) -> Reclaimer {
        Reclaimer { backend: self.backend.clone() }
    }

    /// A handle with which another thread can read its size.
    pub fn disk_usage(&self) -> DiskUsage {
        DiskUsage { slots: self.slots.clone() }
    }

    /// Makes every commit durable and stops background work, in the spare too. Nothing may be
    /// committed afterwards.
    pub fn close(&self) -> Result<(), StoreError> {
        let other = self.slots.close_other(self.slot);
        self.backend.close().and(other)
    }
}
