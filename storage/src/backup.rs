//! Reads a database beside its writer, and copies what such a reader sees.

use std::path::Path;

use zpu_consensus::Params;

use crate::{
    Durability, Store, StoreError, View,
    backend::{Backend, Scan},
    files, folder,
    format::{FORMAT, PARTIAL_FORMAT},
    rocks::{Access, Rocks, has_writer},
    schema::Column,
    store::known_label,
    writes::Writes,
};

/// A reader tries this often to open the files between two of the writer's compactions.
const OPEN_ATTEMPTS: usize = 20;
/// A copy is written in batches of this many bytes.
const COPY_BATCH_MEMORY: usize = 16 << 20;

impl Store {
    /// Reads the database in `folder` as it is now, whether or not a node has it open.
    /// `scratch` is an empty folder that outlives the view.
    pub fn read_only(folder: &Path, scratch: &Path, params: &Params) -> Result<View, StoreError> {
        let read_label = || {
            let label = known_label(folder, &params.genesis().hash)?;
            label.ok_or_else(|| StoreError::Missing(folder.into()))
        };
        for _ in 0..OPEN_ATTEMPTS {
            let label = read_label()?;
            if label.data != FORMAT {
                return Err(StoreError::Io(
                    "it is of an earlier format; start the node, to migrate it".into(),
                ));
            }
            let live = &label.layout.live.path(folder);
            let state = || (files::manifests(live), has_writer(live));
            let before = state();
            let opened = Rocks::read(live, scratch);
            // If the writer has changed its files meanwhile, what was opened may be half of each set.
            if state() == before && read_label()? == label {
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
        let format = if view.earliest_body() > 0 { PARTIAL_FORMAT } else { FORMAT };
        folder::create(folder, &params.genesis().hash, format, || {
            let copy = Rocks::open(folder, Access::Create)?;
            let mut writes = Writes::default();
            for column in Column::ALL {
                view.scan(column, Scan::All, &mut |key, value| {
                    if !view.is_pruned_row(column, key, value) {
                        writes.set(column, key, Some(value));
                    }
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
}
