//! The ends of the stored branches, and why each is not the best.

use std::collections::HashSet;

use zpu_api::{PinnedBlock, Tip, TipState, Tips};
use zpu_consensus::{ChainIndex, Entry};
use zpu_storage::StoreError;

use super::state::Chain;
use crate::ledger::{Lineages, Snapshot};

/// Each race between two miners leaves a branch, so only the heaviest are listed.
const MAX_SIDE_BRANCHES: usize = 100;

impl Chain {
    /// Anyone may ask for this, so the lineages of long branches are kept between calls.
    pub(super) fn tips(&self) -> Result<Tips, StoreError> {
        let mut lineages = self.listed_lineages.lock();
        let snapshot = self.snapshot();
        let pins = snapshot.pins();
        if !pins.is_advance_of(lineages.pins()) {
            *lineages = Lineages::new(pins.clone());
        }
        let mut tips = vec![best_tip(snapshot.tip())];
        // The index may name a block that has got a child since.
        let mut parents = HashSet::new();
        snapshot.branch_ends(|end| {
            if !parents.contains(&end.hash) {
                tips.push(side_tip(&snapshot, &mut lineages, &end)?);
            }
            parents.insert(end.header.parent);
            Ok(tips.len() <= MAX_SIDE_BRANCHES)
        })?;

        let mut pinned_blocks = Vec::new();
        for pin in pins.iter() {
            let reached = snapshot.best_hash(pin.height)? == Some(pin.hash);
            pinned_blocks.push(PinnedBlock { height: pin.height, hash: pin.hash, reached });
        }
        let exclusions = pins.excluded().iter().copied().collect();
        Ok(Tips { tips, pins: pinned_blocks, exclusions })
    }
}

fn best_tip(tip: &Entry) -> Tip {
    Tip {
        hash: tip.hash,
        height: tip.height(),
        total_work: tip.total_work,
        state: TipState::Best,
        fork_height: tip.height(),
        length: 0,
        first_hash: None,
        rival_hash: None,
    }
}

fn side_tip(snapshot: &Snapshot, lineages: &mut Lineages, end: &Entry) -> Result<Tip, StoreError> {
    let lineage = lineages.of(snapshot, end)?;
    let fork_height = lineage.fork.height;
    let leaves_below_a_pin = snapshot.final_height().is_some_and(|height| fork_height < height);
    let state = if lineage.invalid.is_some() {
        TipState::Invalid
    } else if lineage.fit.excluded.is_some() {
        TipState::Excluded
    } else if lineage.fit.missed.is_some() || leaves_below_a_pin {
        TipState::Checkpoint
    } else {
        TipState::Side
    };
    Ok(Tip {
        hash: end.hash,
        height: end.height(),
        total_work: end.total_work,
        state,
        fork_height,
        length: end.height() - fork_height,
        first_hash: lineage.first,
        rival_hash: snapshot.best_hash(fork_height + 1)?,
    })
}
