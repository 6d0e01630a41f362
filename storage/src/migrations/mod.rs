//! Brings a database of an earlier format up to date, in commits that a restart carries on from.
//!
//! A change of format raises [`FORMAT`], and adds a file here with a [`Migration`] for [`ALL`].

#[cfg(test)]
mod tests;

use std::path::Path;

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

pub(crate) struct Migration {
    /// Adds one commit's worth of changes from this place on. Gives the next, unless that was all.
    pub(crate) step: Step,
    /// Fails unless the data is wholly of the new format.
    pub(crate) check: fn(&dyn Snapshot) -> Result<(), StoreError>,
}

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
    let first = label.data;
    for (migration, number) in migrations.iter().zip(1..).filter(|&(_, number)| number >= first) {
        migration.apply(database, number)?;
        label.data = number + 1;
        label.replace(folder)?;
    }
    Ok(())
}

impl Migration {
    fn apply(&self, database: &dyn Backend, number: u32) -> Result<(), StoreError> {
        let record = database.snapshot().get(Column::Meta, MIGRATION)?;
        let record: Option<(u32, Option<Place>)> =
            record.map(|bytes| Column::Meta.decode(&bytes)).transpose()?;
        let mut next = match record {
            Some((recorded, place)) if recorded == number => place,
            _ => Some(Place::new()),
        };
        while let Some(place) = next {
            let mut writes = Writes::default();
            next = (self.step)(&*database.snapshot(), &place, &mut writes)?;
            writes.set(Column::Meta, MIGRATION, Some(&encode(&(number, &next))));
            // The label must never be ahead of the data.
            database.write(&writes, Durability::Synced)?;
        }
        (self.check)(&*database.snapshot())
    }
}
