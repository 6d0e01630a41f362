//! The record of the upgrades under which a database was built.
//!
//! Stored blocks are never judged again. So a spec may be used only if it agrees with that record
//! at every height up to the tip.

use zpu_consensus::{ChainSpec, Params, Rules};

use crate::{
    Durability, Edit, Store, StoreError, View,
    schema::{Column, UPGRADES},
};

impl View {
    /// Fails if `spec` has other rules than the database for the tip or a block below it.
    pub fn check_upgrades(&self, spec: &ChainSpec) -> Result<(), StoreError> {
        let tip = self.tip().height();
        match self.first_other_height(spec)? {
            Some(height) if height <= tip => Err(StoreError::OtherUpgrades { height, tip }),
            _ => Ok(()),
        }
    }

    /// The lowest height at which `spec` has other rules than the database.
    pub fn first_other_height(&self, spec: &ChainSpec) -> Result<Option<u64>, StoreError> {
        let recorded = self.recorded_upgrades()?;
        let given = spec.upgraded_rules();
        let common =
            recorded.iter().zip(&given).take_while(|(ours, theirs)| ours == theirs).count();
        // The two lists part here, and either may have ended.
        let first_differing = [recorded.get(common), given.get(common)];
        Ok(first_differing.into_iter().flatten().map(|rules| rules.first_height).min())
    }

    fn recorded_upgrades(&self) -> Result<Vec<Rules>, StoreError> {
        let mut recorded: Vec<Rules> = self.get(Column::Meta, UPGRADES)?.unwrap_or_default();
        // Release 0.2.0 leaves the record as it is, and may have built past an upgrade without it.
        let tip = self.tip().header;
        let is_missed =
            |rules: &Rules| rules.first_height <= tip.height && rules.version > tip.version;
        if let Some(first_missed) = recorded.iter().position(is_missed) {
            recorded.truncate(first_missed);
        }
        Ok(recorded)
    }
}

impl Edit {
    pub(crate) fn record_upgrades(&mut self, spec: &ChainSpec) {
        if spec.upgrades.is_empty() {
            self.delete(Column::Meta, UPGRADES);
        } else {
            self.put(Column::Meta, UPGRADES, &spec.upgraded_rules());
        }
    }
}

impl Store {
    /// Makes the upgrades of `params` those of the database, or fails as [`View::check_upgrades`]
    /// does. Side blocks that were judged by other rules are deleted, and so is a spare that has
    /// gone past such an upgrade.
    pub fn adopt_upgrades(&self, params: &Params) -> Result<(), StoreError> {
        let view = self.view()?;
        view.check_upgrades(params)?;
        let Some(first_other) = view.first_other_height(params)? else { return Ok(()) };
        // The spare comes first. Once the live record is written, nothing would ask again.
        if self.has_spare() {
            let spare = self.spare(params)?;
            let is_usable = spare.view()?.tip().height() < first_other;
            if is_usable {
                spare.replace_upgrades(params, first_other)?;
            }
            drop(spare);
            if !is_usable {
                self.delete_spare()?;
            }
        }
        self.replace_upgrades(params, first_other)
    }

    fn replace_upgrades(&self, spec: &ChainSpec, first_other: u64) -> Result<(), StoreError> {
        self.forget_above(first_other - 1)?;
        let mut edit = self.edit()?;
        edit.record_upgrades(spec);
        self.commit(edit, Durability::Synced)
    }
}
