//! Each miner's blocks in a window that slides along with the last block.

use std::collections::{BTreeMap, HashMap};

use zpu_consensus::{Address, Entry, encode};

use super::{
    leaders::Leaders,
    period::Period,
    state::{MINER, Window},
};
use crate::{StoreError, View, schema::Column, writes::Writes};

fn prefix(period: Period) -> Vec<u8> {
    [MINER, &[period as u8]].concat()
}

/// Reads who mined runs of blocks. While the statistics are being built, several periods take in
/// the same run in one step, and it is read only once.
pub(super) struct MinerReader<'a> {
    view: &'a View,
    runs: HashMap<Window, Vec<Address>>,
}

impl<'a> MinerReader<'a> {
    pub(super) fn new(view: &'a View) -> Self {
        Self { view, runs: HashMap::new() }
    }

    fn miners_of(&mut self, blocks: Window) -> Result<&[Address], StoreError> {
        if !self.runs.contains_key(&blocks) {
            let entries = self.view.best_entries(blocks.after + 1, blocks.count() as usize)?;
            self.runs.insert(blocks, entries.iter().map(|entry| entry.header.miner).collect());
        }
        Ok(&self.runs[&blocks])
    }
}

/// What one step adds to the miners' counts of one period.
#[derive(Default)]
pub(super) struct Changes(BTreeMap<Address, i64>);

impl Changes {
    /// Takes the last counted block, which is `entry`, out of `window`.
    pub(super) fn pop(&mut self, window: &mut Window, entry: &Entry) {
        if window.last < entry.height() {
            return;
        }
        if window.after < window.last {
            *self.0.entry(entry.header.miner).or_default() -= 1;
        }
        window.last -= 1;
        window.after = window.after.min(window.last);
    }

    /// Moves one end of `window` towards `target`, along the best chain, by up to `max_blocks`.
    /// `target.last` must not be below `window.last`.
    pub(super) fn slide(
        &mut self,
        reader: &mut MinerReader<'_>,
        window: &mut Window,
        target: Window,
        max_blocks: u64,
    ) -> Result<(), StoreError> {
        // The oldest blocks leave the window.
        if window.after < target.after {
            let leaving = max_blocks.min(target.after.min(window.last) - window.after);
            self.add(reader, Window { after: window.after, last: window.after + leaving }, -1)?;
            window.after += leaving;
        }
        // An empty window counts nothing, so it can jump to the start of the target.
        if window.after == window.last {
            window.after = target.after;
            window.last = target.after;
        }
        // Older blocks return, as when a reorganisation has moved the last timestamp back.
        if window.after > target.after {
            let returning = max_blocks.min(window.after - target.after);
            window.after -= returning;
            self.add(reader, Window { after: window.after, last: window.after + returning }, 1)?;
        }
        // New blocks enter once the start is in place.
        if window.after == target.after {
            let entering = max_blocks.min(target.last - window.last);
            self.add(reader, Window { after: window.last, last: window.last + entering }, 1)?;
            window.last += entering;
        }
        Ok(())
    }

    /// Adds `change` to the count of the miner of each of these blocks.
    fn add(
        &mut self,
        reader: &mut MinerReader<'_>,
        blocks: Window,
        change: i64,
    ) -> Result<(), StoreError> {
        if blocks.count() > 0 {
            for miner in reader.miners_of(blocks)? {
                *self.0.entry(*miner).or_default() += change;
            }
        }
        Ok(())
    }

    /// Adds the changes to the committed counts, and to their leaders if those are known.
    pub(super) fn write(
        self,
        view: &View,
        period: Period,
        writes: &mut Writes,
        mut leaders: Option<&mut Leaders>,
    ) -> Result<(), StoreError> {
        for (miner, change) in self.0 {
            let key = [&prefix(period)[..], &miner.0].concat();
            let before: u64 = view.get(Column::Meta, &key)?.unwrap_or(0);
            let after = before.saturating_add_signed(change);
            let value = if after > 0 { Some(encode(&after)) } else { None };
            writes.set(Column::Meta, &key, value.as_deref());
            if let Some(leaders) = &mut leaders {
                leaders.change(miner, before, after);
            }
        }
        Ok(())
    }
}

/// Reads every committed count of a period.
pub(super) fn find_leaders(
    view: &View,
    period: Period,
    shown: usize,
) -> Result<Leaders, StoreError> {
    let prefix = prefix(period);
    let mut leaders = Leaders::new(shown);
    view.for_each_with_prefix(&prefix, |key, blocks| {
        let miner = Column::Meta.decode(&key[prefix.len()..])?;
        leaders.change(miner, 0, Column::Meta.decode(blocks)?);
        Ok(())
    })?;
    Ok(leaders)
}
