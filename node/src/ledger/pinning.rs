//! Changing what the best chain must and may contain, and moving the tip to suit.

use std::{collections::HashSet, sync::Arc};

use zpu_consensus::{ChainIndex, Entry, Hash, Pins};
use zpu_storage::{Durability, StoreError, View};

use super::{error::ChainError, state::Ledger, update::Follower, writer::Writer};

impl Ledger {
    /// Puts these pins in force, and moves to the best chain under them. The first call also finds
    /// the best chain if the pins of an earlier run have been taken away.
    pub(crate) fn set_pins(
        &self,
        pins: Arc<Pins>,
        follower: &mut impl Follower,
    ) -> Result<(), ChainError> {
        let mut writer = self.writer.lock();
        self.check_running()?;
        let before = self.written();
        writer.set_pins(pins);
        let after = self.stop_on_failure(writer.snapshot())?;
        // A pin that moves up the best chain only rules out more of the other branches.
        let is_tip_still_best = writer.has_chosen
            && before.meets_pins()
            && after.meets_pins()
            && after.pins().is_advance_of(before.pins());
        if is_tip_still_best {
            self.show(after);
            return Ok(());
        }
        self.choose(&mut writer, follower)
    }

    /// Moves to the best of all stored blocks.
    pub(crate) fn choose_again(&self, follower: &mut impl Follower) -> Result<(), ChainError> {
        let mut writer = self.writer.lock();
        self.check_running()?;
        self.choose(&mut writer, follower)
    }

    /// Clears the mark as invalid from a block, and from its marked ancestors and descendants. Says
    /// whether there was any. The tip stays until the chain is chosen again.
    pub(crate) fn clear_invalid(&self, hash: &Hash) -> Result<bool, ChainError> {
        self.with_store(|store| {
            let mut edit = store.edit()?;
            let mut cleared = invalid_relatives(&edit, hash)?;
            if edit.invalidity(hash)?.is_some() {
                cleared.insert(*hash);
            }
            for hash in &cleared {
                edit.clear_invalid(hash);
            }
            store.commit(edit, Durability::Synced)?;
            // The blocks that are only remembered as invalid are not stored, so nothing says which
            // of them are relatives. All are forgotten.
            let mut remembered = self.invalid.lock();
            let was_remembered = remembered.contains_key(hash);
            remembered.clear();
            Ok(was_remembered || !cleared.is_empty())
        })
    }

    fn choose(&self, writer: &mut Writer, follower: &mut impl Follower) -> Result<(), ChainError> {
        let published = writer.choose().and_then(|outcome| {
            self.publish(writer.snapshot()?, outcome, follower)?;
            Ok(())
        });
        self.stop_on_failure(published)
    }
}

/// The stored blocks that are marked as invalid, and are ancestors or descendants of this one
/// through such blocks alone.
fn invalid_relatives(view: &View, hash: &Hash) -> Result<HashSet<Hash>, StoreError> {
    let mut marked: Vec<Entry> = Vec::new();
    for (hash, _) in view.invalid_blocks()? {
        marked.extend(view.entry(&hash)?);
    }
    marked.sort_by_key(Entry::height);

    let mut relatives = HashSet::new();
    for entry in &marked {
        if entry.header.parent == *hash || relatives.contains(&entry.header.parent) {
            relatives.insert(entry.hash);
        }
    }
    let mut parent = view.entry(hash)?.map(|entry| entry.header.parent);
    for entry in marked.iter().rev() {
        if Some(entry.hash) == parent {
            relatives.insert(entry.hash);
            parent = Some(entry.header.parent);
        }
    }
    Ok(relatives)
}
