//! `farm.json`, as this release writes it and as 0.2.0 did.

use serde::{Deserialize, Serialize};
use zpu_consensus::Hash;

use super::{
    day::{Day, HOUR_MS, Hour},
    found::{Finder, Found, Paid},
    rig::{Rig, RigId},
    roster::Roster,
    totals::{Tally, Totals},
};

/// All of the accounts that the journal does not hold.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// The chain whose blocks the totals count.
    pub(super) genesis: Option<Hash>,
    /// The journal's length at the time of saving.
    pub(super) journal_end: u64,
    /// When the node's own workers first mined.
    pub(super) workers_since_ms: Option<u64>,
    pub(super) roster: Roster,
    pub(super) day: Day,
    #[serde(rename = "books")]
    pub(super) totals: Totals,
    /// The blocks that a file of 0.2.0 lists, which belong in the journal.
    #[serde(skip)]
    pub(super) unjournalled: Vec<Found>,
}

/// The formats of the file. The first is that of release 0.2.0, and is only read.
#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
enum Format {
    #[serde(rename = "zpu-farm-1", skip_serializing)]
    First { rigs: Vec<(RigId, FirstRig)>, takings: FirstTakings },
    #[serde(rename = "zpu-farm-2")]
    Second(Box<Saved>),
}

#[derive(Deserialize)]
struct FirstRig {
    blocks: u64,
    #[serde(flatten)]
    rig: Rig,
}

#[derive(Deserialize)]
struct FirstTakings {
    hours: Vec<FirstHour>,
    /// The latest blocks, each with the number of its hour.
    recent: Vec<(u64, Paid)>,
}

#[derive(Deserialize)]
struct FirstHour {
    first_work_ms: u64,
    expected: f64,
    /// All that were found. `orphaned` and `earned` leave out the recent ones.
    blocks: u64,
    orphaned: u64,
    earned: u64,
}

impl Saved {
    pub(crate) fn decode(bytes: &[u8]) -> serde_json::Result<Self> {
        Ok(match serde_json::from_slice(bytes)? {
            Format::First { rigs, takings } => Self::from_first(rigs, &takings),
            Format::Second(saved) => *saved,
        })
    }

    pub(super) fn encode(self) -> Vec<u8> {
        serde_json::to_vec(&Format::Second(self.into())).expect("it has only text as keys")
    }

    /// Migrates a file of 0.2.0. Its recent blocks go into the journal, so that they still follow
    /// the chain. All else is carried over as sums.
    fn from_first(rigs: Vec<(RigId, FirstRig)>, takings: &FirstTakings) -> Self {
        let mut saved = Self::default();
        for (id, FirstRig { blocks, rig }) in rigs {
            let tally = Tally { blocks, blocks_without_amount: blocks, ..Tally::default() };
            saved.totals.carried.rigs.insert(id.clone(), tally);
            saved.roster.rigs.insert(id, rig);
        }
        for old in &takings.hours {
            let hour = Hour { first_work_ms: old.first_work_ms, expected: old.expected };
            let recent = takings.recent.iter().filter(|(number, _)| *number == hour.number());
            let older = old.blocks.saturating_sub(recent.count() as u64);
            let blocks = older.saturating_sub(old.orphaned);
            let tally =
                Tally { blocks, orphaned: old.orphaned, earned: old.earned, ..Tally::default() };
            saved.totals.carried.hours.insert(hour.number(), tally);
            saved.day.hours.push_back(hour);
        }
        for &(number, paid) in &takings.recent {
            let hour = saved.day.hours.iter().find(|hour| hour.number() == number);
            let found_at_ms =
                hour.map_or(number.saturating_mul(HOUR_MS), |hour| hour.first_work_ms);
            saved.unjournalled.push(Found { paid, found_at_ms, by: Finder::Unknown });
        }
        saved
    }
}
