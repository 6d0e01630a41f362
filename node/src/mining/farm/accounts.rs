//! Records what the workers and the rigs do, and keeps the totals in step with the chain.

use std::{io, path::PathBuf};

use parking_lot::Mutex;
use zpu_consensus::Hash;

use super::{
    found::{Finder, Found, Paid},
    journal::{Journal, Line},
    rig::{Rig, RigId, WorkSupply},
    roster::{Arrival, RemovalError},
    saved::Saved,
    totals::Totals,
};
use crate::ledger::Snapshot;

/// Some attempts at a block.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub(crate) attempts: u64,
    pub(crate) block_difficulty: u64,
}

impl Effort {
    /// What one block takes on average.
    pub(crate) const ONE_BLOCK: Self = Self { attempts: 1, block_difficulty: 1 };
}

/// The accounts of the node's own workers and of its rigs.
#[derive(Clone)]
pub(crate) struct Farm {
    pub(super) accounts: Saved,
    journal: Journal,
    /// Counts the blocks and the removals, which are saved soon.
    revision: u64,
}

impl Farm {
    /// Brings what was saved up to date with the journal, which is ahead of it after a kill.
    pub(crate) fn open(
        mut accounts: Saved,
        journal: PathBuf,
        genesis: Hash,
        snapshot: &Snapshot,
    ) -> anyhow::Result<Self> {
        let journal = Journal::open(journal)?;
        let is_of_another_chain = accounts.genesis.is_some_and(|saved| saved != genesis);
        accounts.genesis = Some(genesis);
        if is_of_another_chain {
            accounts.totals = Totals::starting_at(journal.end(), Default::default());
        } else if journal.end() < accounts.totals.settled.end() {
            tracing::warn!(
                "the journal of found blocks is cut short: their sums are kept as saved"
            );
            accounts.totals = Totals::starting_at(journal.end(), accounts.totals.older_sums());
        }
        let mut unjournalled = std::mem::take(&mut accounts.unjournalled);
        let saved_end = accounts.journal_end;
        let unsettled = accounts.totals.settled.end()..journal.end();
        let may_settle = accounts.totals.settled.agrees_with(snapshot)?;
        let mut farm = Self { accounts, journal: journal.clone(), revision: 0 };
        journal.read(unsettled, |line| {
            unjournalled.retain(|other| other.paid.hash != line.found.paid.hash);
            if line.end > saved_end {
                farm.note_finder(&line.found);
            }
            let Saved { totals, roster, .. } = &mut farm.accounts;
            totals.recent.push_back(line);
            if may_settle {
                totals.settle(snapshot, roster)?;
            }
            Ok(())
        })?;
        for found in unjournalled {
            farm.append(found);
        }
        Ok(farm)
    }

    /// Records a block whose proof has passed. Call it before the block is stored or announced.
    pub(crate) fn record(&mut self, paid: Paid, by: Finder, now_ms: u64) {
        let is_repeat = |line: &Line| line.found.paid.hash == paid.hash;
        if !self.accounts.totals.recent.iter().any(is_repeat) {
            let found = Found { paid, found_at_ms: now_ms, by };
            self.note_finder(&found);
            self.append(found);
        }
    }

    fn append(&mut self, found: Found) {
        self.journal.append(&found);
        self.accounts.totals.recent.push_back(Line { found, end: self.journal.end() });
        self.revision += 1;
    }

    /// Makes sure that a block's finder and its hour have their records.
    fn note_finder(&mut self, found: &Found) {
        let time_ms = found.found_at_ms;
        self.accounts.day.count(0.0, time_ms);
        match &found.by {
            Finder::Worker(_) => self.note_workers(time_ms),
            Finder::Rig(id) => {
                let rig = self.rig(id, time_ms);
                rig.listed_ms = rig.listed_ms.min(time_ms);
            }
            Finder::Unknown => {}
        }
    }

    /// Notes that the node has workers of its own.
    pub(crate) fn note_workers(&mut self, now_ms: u64) {
        self.accounts.workers_since_ms.get_or_insert(now_ms);
    }

    /// Counts the blocks that some work should have found, for the farm's luck.
    pub(crate) fn count_effort(&mut self, effort: Effort, now_ms: u64) {
        let expected_blocks = effort.attempts as f64 / effort.block_difficulty as f64;
        self.accounts.day.count(expected_blocks, now_ms);
    }

    /// The record of a rig that has connected by Stratum.
    pub(crate) fn admit(&mut self, arrival: &Arrival, now_ms: u64) -> RigId {
        self.accounts.roster.admit(arrival, now_ms)
    }

    pub(crate) fn rig(&mut self, id: &RigId, now_ms: u64) -> &mut Rig {
        self.accounts.roster.rig(id, now_ms)
    }

    /// Counts a request of a rig that mines over HTTP, and gives its record.
    pub(crate) fn count_request(
        &mut self,
        arrival: &Arrival,
        started_ms: u64,
        attempts: Option<u64>,
        now_ms: u64,
    ) -> RigId {
        let roster = &mut self.accounts.roster;
        if let Some(id) = roster.possible_predecessor(arrival, started_ms, now_ms) {
            return id;
        }
        let id = roster.admit(arrival, now_ms);
        roster.rig(&id, now_ms).count_request(attempts, now_ms);
        id
    }

    /// Forgets a rig that is not connected. Its blocks stay in the day's earnings.
    pub(crate) fn remove_rig(&mut self, key: &str, now_ms: u64) -> Result<(), RemovalError> {
        let Saved { totals, roster, .. } = &mut self.accounts;
        roster.remove(key, now_ms)?;
        totals.trim(roster, now_ms);
        self.revision += 1;
        Ok(())
    }

    /// Counts time in which the node has run, and has had work to give or not.
    pub(crate) fn pass_time(&mut self, elapsed_ms: u64, supply: WorkSupply, now_ms: u64) {
        let Saved { totals, roster, .. } = &mut self.accounts;
        roster.pass_time(elapsed_ms, supply, now_ms);
        totals.trim(roster, now_ms);
    }

    /// It changes when there is something that should be saved soon.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// Settles old blocks, after counting the settled ones again if the chain has changed below
    /// them. That can take long, and so is done without the lock. Only one task may call this.
    pub(crate) fn follow_chain(farm: &Mutex<Self>, snapshot: &Snapshot) -> anyhow::Result<()> {
        let mut locked = farm.lock();
        locked.journal.flush()?;
        if !locked.accounts.totals.settled.agrees_with(snapshot)? {
            let Self { accounts, journal, .. } = locked.clone();
            drop(locked);
            let settled = accounts.totals.recount(&journal, snapshot, &accounts.roster)?;
            locked = farm.lock();
            locked.accounts.totals.settled = settled;
        }
        let Saved { totals, roster, .. } = &mut locked.accounts;
        Ok(totals.settle(snapshot, roster)?)
    }

    /// The contents of `farm.json`, once the disk has the journal that they refer to. A node that
    /// has never mined has none.
    pub(crate) fn encode(self) -> io::Result<Option<Vec<u8>>> {
        let Self { mut accounts, mut journal, revision } = self;
        if revision == 0 && accounts.roster.rigs.is_empty() && accounts.day.hours.is_empty() {
            return Ok(None);
        }
        journal.flush()?;
        journal.sync()?;
        accounts.journal_end = journal.end();
        Ok(Some(accounts.encode()))
    }
}
