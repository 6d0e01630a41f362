//! Opening, committing and copying a database.

use std::{path::Path, sync::Arc};

use zpu_consensus::Params;

use crate::{
    Edit, MemoryDisk, StoreError, View,
    backend::{Backend, Scan},
    folder, migrations,
    rocks::{Access, Rocks},
    schema::{Column, FORMAT},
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
pub struct Store(Arc<dyn Backend>);

impl Store {
    /// Opens the database in `folder`, migrating it if it is of an earlier format, or creates it
    /// with the genesis block.
    pub fn open(folder: &Path, params: &Params) -> Result<Self, StoreError> {
        let genesis = &params.genesis().hash;
        if let Some(label) = folder::label(folder, genesis, FORMAT)? {
            let database = Rocks::open(folder, Access::Write)?;
            migrations::run(&database, folder, label, &migrations::ALL)?;
            return Ok(Self(Arc::new(database)));
        }
        folder::create(folder, genesis, || {
            let store = Self(Arc::new(Rocks::open(folder, Access::Create)?));
            store.commit(Edit::genesis(store.0.snapshot(), params), Durability::Synced)?;
            Ok(store)
        })
    }

    /// Like [`Store::open`], on a disk in memory.
    pub fn in_memory(disk: &MemoryDisk, params: &Params) -> Result<Self, StoreError> {
        let store = Self(Arc::new(disk.clone()));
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
            let opened = Rocks::open(folder, Access::Follow(scratch));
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
        View::new(self.0.snapshot())
    }

    /// Starts changing the last commit.
    pub fn edit(&self) -> Result<Edit, StoreError> {
        self.view().map(Edit::new)
    }

    /// Writes an edit of the last commit, atomically.
    pub fn commit(&self, edit: Edit, durability: Durability) -> Result<(), StoreError> {
        self.0.write(&edit.into_writes(), durability)
    }

    /// Makes every commit durable and stops background work. Nothing is committed afterwards.
    pub fn close(&self) -> Result<(), StoreError> {
        self.0.close()
    }
}
