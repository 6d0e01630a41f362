//! Brings a database of an earlier format up to date, in commits that a restart carries on from.
//!
//! A change of format raises [`FORMAT`], and adds a file here with a [`Migration`] for [`ALL`].

#[cfg(test)]
mod tests;

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::encode;

use crate::{
    Durability, StoreError,
    backend::{Backend, Snapshot},
    folder::Label,
    format::FORMAT,
    schema::{Column, MIGRATION},
    writes::Writes,
};

/// The first turns format 1 into format 2, and so on.
pub(crate) const ALL: [Migration; FORMAT as usize - 1] = [];

/// Where a migration has got to, in a form of its own. It starts empty.
pub(crate) type Place = Vec<u8>;

type Step = fn(&dyn Snapshot, &Place, &mut Writes) -> Result<Option<Place>, StoreError>;

/// The record of how far a migration has come.
#[derive(BorshSerialize, BorshDeserialize)]
struct Progress {
    /// The format that it starts from.
    number: u32,
    /// `None` once its last step is written.
    next: Option<Place>,
}

pub(crate) struct Migration {
    /// Adds one commit's worth of changes from this place on. Gives the next, unless that was all.
    pub(crate) step: Step,
    /// Fails unless the data is wholly of the new format.
    pub(crate) check: fn(&dyn Snapshot) -> Result<(), StoreError>,
}

/// Applies those of `migrations` that the data has not had, and updates the label after each.
pub(crate) fn run(
    database: &dyn Backend,
    folder: &Path,
    mut label: Label,
    migrations: &[Migration],
) -> Result<(), StoreError> {
    let newest = migrations.len() as u32 + 1;
    if label.data < newest {
        // First, so that an earlier release refuses data that is half of each format.
        label.format = newest;
        label.replace(folder)?;
    }
    for (migration, number) in migrations.iter().zip(1..) {
        if number < label.data {
            continue;
        }
        migration.apply(database, number)?;
        label.data = number + 1;
        label.replace(folder)?;
    }
    Ok(())
}

impl Migration {
    fn apply(&self, database: &dyn Backend, number: u32) -> Result<(), StoreError> {
        let mut progress = Progress { number, next: Some(Place::new()) };
        if let Some(bytes) = database.snapshot().get(Column::Meta, MIGRATION)? {
            let recorded: Progress = Column::Meta.decode(&bytes)?;
            if recorded.number == number {
                progress = recorded;
            }
        }
        while let Some(place) = progress.next.take() {
            let mut writes = Writes::default();
            progress.next = (self.step)(&*database.snapshot(), &place, &mut writes)?;
            writes.set(Column::Meta, MIGRATION, Some(&encode(&progress)));
            // The label must never be ahead of the data.
            database.write(&writes, Durability::Synced)?;
        }
        (self.check)(&*database.snapshot())
    }
}
