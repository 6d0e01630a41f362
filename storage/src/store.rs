//! Opening, committing and copying a database.

use std::{fs::File, path::Path, sync::Arc};

use zpu_consensus::Params;

use crate::{
    Edit, MemoryDisk, Receipt, StoreError, View,
    backend::{Backend, Scan},
    folder, migrations,
    rocks::{Access, Rocks, WRITE_BUFFERS_SIZE},
    schema::{Column, FORMAT},
    scratch,
    writes::Writes,
};

/// A reader tries this often to open the files between two of the writer's compactions.
const FOLLOW_ATTEMPTS: usize = 20;
const COPY_BATCH_MEMORY: usize = 16 << 20;

/// When a commit must reach the disk. Either way it survives the death of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Before the commit returns.
    Synced,
    /// In the system's own time. A power cut may lose the latest such commits, each as a whole.
    Lazy,
}

/// A database, open for its only writer.
pub struct Store {
    backend: Arc<dyn Backend>,
    receipt_file: Option<File>,
    last_run: Option<Receipt>,
}

impl Store {
    /// Opens the database in `folder`, migrating it if it is of an earlier format, or creates it
    /// with the genesis block.
    pub fn open(folder: &Path, params: &Params) -> Result<Self, StoreError> {
        Self::open_with(folder, params, WRITE_BUFFERS_SIZE)
    }

    /// Like [`Store::open`], with this many bytes of writes held in memory between two flushes.
    pub fn open_with(
        folder: &Path,
        params: &Params,
        write_buffers: usize,
    ) -> Result<Self, StoreError> {
        let genesis = &params.genesis().hash;
        let database = if let Some(label) = folder::label(folder, genesis, FORMAT)? {
            scratch::clear_abandoned(folder);
            let database = Rocks::open_with(folder, Access::Write, write_buffers)?;
            migrations::run(&database, folder, label, &migrations::ALL)?;
            database
        } else {
            folder::create(folder, genesis, || {
                let database = Rocks::open_with(folder, Access::Create, write_buffers)?;
                let first = Edit::genesis(database.snapshot(), params);
                database.write(&first.into_writes(), Durability::Synced)?;
                Ok(database)
            })?
        };
        let last_run = Receipt::read(folder);
        let file = Receipt::open(folder).map_err(|error| StoreError::at(folder, &error))?;
        Ok(Self { backend: Arc::new(database), receipt_file: Some(file), last_run })
    }

    /// Deletes the database in `folder`, whatever state it is in, and nothing else that is there.
    pub fn delete(folder: &Path) -> Result<(), StoreError> {
        folder::delete(folder).map_err(|error| StoreError::at(folder, &error))
    }

    /// A tip that the disk had confirmed before this was opened. If the chain now has less work,
    /// and no reorganisation is under way, the disk has lost blocks.
    pub fn last_receipt(&self) -> Option<Receipt> {
        self.last_run
    }

    /// Like [`Store::open`], on a disk in memory.
    pub fn in_memory(disk: &MemoryDisk, params: &Params) -> Result<Self, StoreError> {
        let store = Self { backend: Arc::new(disk.clone()), receipt_file: None, last_run: None };
        if disk.snapshot().get(Column::Meta, crate::schema::TIP)?.is_none() {
            store.commit(Edit::genesis(disk.snapshot(), params), Durability::Synced)?;
        }
        Ok(store)
    }

    /// Reads the database in `folder` as it is now, whether or not a node has it open.
    /// `scratch` is an empty folder that outlives the view.
    pub fn read_only(folder: &Path, scratch: &Path, params: &Params) -> Result<View, StoreError> {
        let label = folder::label(folder, &params.genesis().hash, FORMAT)?;
        if label.ok_or_else(|| StoreError::Missing(folder.into()))?.data != FORMAT {
            return Err(StoreError::Io(
                "it is of an earlier format; start the node, to migrate it".into(),
            ));
        }
        for _ in 0..FOLLOW_ATTEMPTS {
            let before = folder::manifests(folder);
            let opened = Rocks::read(folder, scratch);
            if folder::manifests(folder) == before {
                return View::new(opened?.snapshot());
            }
        }
        Err(StoreError::Io("its files keep changing; try again once the node has synced".into()))
    }

    /// Writes everything that `view` sees as a new database in `folder`, which must be empty.
    pub fn copy(view: &View, folder: &Path, params: &Params) -> Result<(), StoreError> {
        if std::fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some()) {
            return Err(StoreError::Io(format!("{} is not empty", folder.display())));
        }
        folder::create(folder, &params.genesis().hash, || {
            let copy = Rocks::open(folder, Access::Create)?;
            let mut writes = Writes::default();
            for column in Column::ALL {
                view.scan(column, Scan::All, &mut |key, value| {
                    writes.set(column, key, Some(value));
                    if writes.memory() > COPY_BATCH_MEMORY {
                        copy.write(&std::mem::take(&mut writes), Durability::Lazy)?;
                    }
                    Ok(true)
                })?;
            }
            copy.write(&writes, Durability::Lazy)?;
            copy.close()
        })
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
        if let (Durability::Synced, Some(file)) = (durability, &self.receipt_file) {
            // A receipt that lags behind does no harm.
            Receipt::write(file, &tip).ok();
        }
        Ok(())
    }

    /// Makes every commit durable and stops background work. Nothing is committed afterwards.
    pub fn close(&self) -> Result<(), StoreError> {
        self.backend.close()
    }
}
