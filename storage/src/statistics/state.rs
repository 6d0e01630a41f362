//! How far the stored statistics have come, and the keys of their rows in the `Meta` column.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Entry, Hash, encode};

use super::period::Period;
use crate::{StoreError, View, schema::Column, writes::Writes};

/// Every key of the statistics starts with this.
pub(super) const PREFIX: &[u8] = b"statistics/";
/// → [`State`].
const STATE: &[u8] = b"statistics/state";
/// Followed by a minute since 1970 → the [`Sums`] at the last block of that minute.
pub(super) const MINUTE: &[u8] = b"statistics/minute/";
/// Followed by a period's number and an address → that miner's blocks in the period's [`Window`].
pub(super) const MINER: &[u8] = b"statistics/miner/";

/// Running sums up to a block. The sums of any run of blocks are the difference of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) struct Sums {
    pub(super) height: u64,
    pub(super) timestamp_ms: u64,
    pub(super) total_work: u128,
    pub(super) payments: u64,
    pub(super) fees: u128,
}

impl Sums {
    /// The sums at `entry`, with no payments counted.
    pub(super) fn at(entry: &Entry) -> Self {
        Self {
            height: entry.height(),
            timestamp_ms: entry.header.timestamp_ms,
            total_work: entry.total_work,
            payments: 0,
            fees: 0,
        }
    }
}

/// The blocks whose miners are counted: those above the height `after`, up to the height `last`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(super) struct Window {
    pub(super) after: u64,
    pub(super) last: u64,
}

impl Window {
    /// How many blocks it has.
    pub(super) fn count(self) -> u64 {
        self.last - self.after
    }
}

#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub(super) struct State {
    /// The last block that is counted. It may have left the best chain.
    pub(super) block: Hash,
    pub(super) sums: Sums,
    /// The payments of every block from this height on are counted. An earlier body was pruned.
    pub(super) payments_from: u64,
    /// One for each period. None reaches above `block`.
    pub(super) windows: [Window; Period::ALL.len()],
}

impl State {
    /// The stored one, or else that which has counted only genesis.
    pub(super) fn read(view: &View) -> Result<Self, StoreError> {
        if let Some(state) = view.get(Column::Meta, STATE)? {
            return Ok(state);
        }
        let genesis = view.best_entry(0)?;
        Ok(Self {
            block: genesis.hash,
            sums: Sums::at(&genesis),
            payments_from: 1,
            windows: Default::default(),
        })
    }

    pub(super) fn write(&self, writes: &mut Writes) {
        writes.set(Column::Meta, STATE, Some(&encode(self)));
    }
}
