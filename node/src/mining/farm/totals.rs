//! The sums of the journal's blocks, for each miner and each hour.
//!
//! For each report, the chain is asked what has become of the latest blocks. Older blocks are
//! *settled*: they are added up once, and the sums note a hash of the best chain. If a reorganisation
//! removes that hash, all settled blocks are counted again from the journal. So neither memory nor a
//! report's cost grows with the journal.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use zpu_api::BlockFate;
use zpu_consensus::{ChainIndex, Hash};
use zpu_storage::StoreError;

use super::{
    day::{HOUR_MS, first_hour},
    found::{Finder, Found},
    journal::{Journal, Line},
    pairs,
    rig::RigId,
    roster::Roster,
};
use crate::ledger::Snapshot;

/// The latest this many blocks are not settled, and can be listed.
const RECENT: usize = 256;

/// The found blocks of one miner or one hour, and what they have paid.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// The blocks that are on the best chain.
    pub(crate) blocks: u64,
    pub(crate) orphaned: u64,
    pub(crate) earned: u64,
    /// Those of `blocks` that `earned` leaves out, because release 0.2.0 kept only a rig's count.
    #[serde(default)]
    pub(crate) blocks_without_amount: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sums {
    pub(super) workers: Tally,
    #[serde(with = "pairs")]
    pub(super) rigs: BTreeMap<RigId, Tally>,
    /// By the hour's number since 1970.
    #[serde(with = "pairs")]
    pub(super) hours: BTreeMap<u64, Tally>,
}

/// The sums of the journal's first part.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Settled {
    sums: Sums,
    /// The offset in the journal at which that part ends.
    end: u64,
    /// The greatest height in it, and [`mark_at`] that height.
    mark: Option<(u64, Hash)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    /// The sums of blocks that the journal lacks, which cannot be counted again.
    pub(super) carried: Sums,
    /// Lines before this offset are of another chain.
    start: u64,
    pub(super) settled: Settled,
    /// The rest of the journal, oldest first.
    #[serde(skip)]
    pub(super) recent: VecDeque<Line>,
}

/// A hash that stays the same only while the best chain does, up to this height.
fn mark_at(height: u64, snapshot: &Snapshot) -> Result<Hash, StoreError> {
    Ok(snapshot.best_hash(height)?.unwrap_or(snapshot.tip().hash))
}

impl Tally {
    pub(super) fn add(&mut self, other: Self) {
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.orphaned = self.orphaned.saturating_add(other.orphaned);
        self.earned = self.earned.saturating_add(other.earned);
        self.blocks_without_amount =
            self.blocks_without_amount.saturating_add(other.blocks_without_amount);
    }
}

impl Sums {
    pub(super) fn count(&mut self, found: &Found, fate: BlockFate, roster: &Roster) {
        let tally = match fate {
            BlockFate::Accepted => {
                Tally { blocks: 1, earned: found.paid.amount, ..Tally::default() }
            }
            BlockFate::Orphaned => Tally { orphaned: 1, ..Tally::default() },
        };
        self.hours.entry(found.found_at_ms / HOUR_MS).or_default().add(tally);
        match &found.by {
            Finder::Worker(_) => self.workers.add(tally),
            Finder::Rig(id) if roster.has_listed_since(id, found.found_at_ms) => {
                self.rigs.entry(id.clone()).or_default().add(tally);
            }
            Finder::Rig(_) | Finder::Unknown => {}
        }
    }

    fn add(&mut self, other: &Self) {
        self.workers.add(other.workers);
        for (id, tally) in &other.rigs {
            self.rigs.entry(id.clone()).or_default().add(*tally);
        }
        for (hour, tally) in &other.hours {
            self.hours.entry(*hour).or_default().add(*tally);
        }
    }
}

impl Settled {
    /// Whether each of these blocks still has the fate with which it was counted.
    pub(super) fn agrees_with(&self, snapshot: &Snapshot) -> Result<bool, StoreError> {
        match self.mark {
            Some((height, mark)) => Ok(mark_at(height, snapshot)? == mark),
            None => Ok(true),
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    fn add(
        &mut self,
        found: &Found,
        snapshot: &Snapshot,
        roster: &Roster,
    ) -> Result<(), StoreError> {
        let fate = found.paid.fate(snapshot)?;
        let height = found.paid.height;
        if self.mark.is_none_or(|(greatest, _)| greatest < height) {
            self.mark = Some((height, mark_at(height, snapshot)?));
        }
        if let Some(fate) = fate {
            self.sums.count(found, fate, roster);
        }
        Ok(())
    }
}

impl Totals {
    /// Totals that leave out the journal's lines before `start`.
    pub(super) fn starting_at(start: u64, carried: Sums) -> Self {
        let settled = Settled { end: start, ..Settled::default() };
        Self { carried, start, settled, recent: VecDeque::new() }
    }

    /// The sums of all but the recent blocks.
    pub(super) fn older_sums(&self) -> Sums {
        let mut sums = self.carried.clone();
        sums.add(&self.settled.sums);
        sums
    }

    /// Settles the blocks that are no longer recent. What is settled must agree with `snapshot`.
    pub(super) fn settle(
        &mut self,
        snapshot: &Snapshot,
        roster: &Roster,
    ) -> Result<(), StoreError> {
        while self.recent.len() > RECENT {
            let oldest = &self.recent[0];
            self.settled.add(&oldest.found, snapshot, roster)?;
            self.settled.end = oldest.end;
            self.recent.pop_front();
        }
        Ok(())
    }

    /// Counts the settled blocks again. It reads the whole journal.
    pub(super) fn recount(
        &self,
        journal: &Journal,
        snapshot: &Snapshot,
        roster: &Roster,
    ) -> anyhow::Result<Settled> {
        let mut settled = Settled { end: self.settled.end, ..Settled::default() };
        let count = |line: Line| Ok(settled.add(&line.found, snapshot, roster)?);
        journal.read(self.start..self.settled.end, count)?;
        Ok(settled)
    }

    /// Drops the sums that no report would show.
    pub(super) fn trim(&mut self, roster: &Roster, now_ms: u64) {
        for sums in [&mut self.carried, &mut self.settled.sums] {
            sums.rigs.retain(|id, _| roster.contains(id));
            sums.hours.retain(|hour, _| *hour >= first_hour(now_ms));
        }
    }
}
