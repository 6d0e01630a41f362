//! Moves the statistics towards the tip, one bounded step at a time.

use zpu_consensus::{ChainIndex, Entry};

use super::{
    accounts::Accounts,
    figures::{Figures, Miners},
    leaders::Leaders,
    miners::{self, Changes, MinerReader},
    period::Period,
    state::{PREFIX, State, Window},
    timeline,
};
use crate::{Durability, Store, StoreError, View, schema::Column, writes::Writes};

/// A step ends once it has read this many payments for each block that it may read.
const PAYMENTS_PER_BLOCK: u64 = 64;
/// The blocks in one step of [`Store::uncount_side_blocks`].
const UNCOUNT_STEP_BLOCKS: u64 = 4096;

/// What one step has changed. It must be committed before the next step, or the tracker dropped.
pub struct Update(Writes);

/// The part of one database's statistics that is in memory.
pub struct Tracker {
    /// How many miners and accounts the figures list.
    shown: usize,
    step_blocks: u64,
    /// For each period, once they have been read.
    leaders: [Option<Leaders>; Period::ALL.len()],
    accounts: Option<Accounts>,
}

impl Tracker {
    /// Its figures list `shown` miners and accounts, and a step moves over `step_blocks` at most.
    pub fn new(shown: usize, step_blocks: u64) -> Self {
        Self { shown, step_blocks, leaders: Default::default(), accounts: None }
    }

    /// The next step towards the tip of `view`, unless they are there. `view` must show every
    /// earlier step.
    pub fn step(&mut self, view: &View) -> Result<Option<Update>, StoreError> {
        let mut state = State::read(view)?;
        let mut writes = Writes::default();
        let Some(last) = view.entry(&state.block)? else {
            // The counted blocks are gone, so the count starts again.
            self.leaders = Default::default();
            return Ok(Some(Update(delete_all(view)?)));
        };
        let mut changes: [Changes; Period::ALL.len()] = Default::default();
        if !view.is_best(&last)? {
            self.go_back(view, &mut state, &mut writes, &mut changes, last)?;
        } else if last != *view.tip() {
            self.go_forward(view, &mut state, &mut writes)?;
        } else {
            let targets = target_windows(view, &state)?;
            if state.windows == targets {
                return Ok(None);
            }
            let mut reader = MinerReader::new(view);
            for (index, window) in state.windows.iter_mut().enumerate() {
                changes[index].slide(&mut reader, window, targets[index], self.step_blocks)?;
            }
        }
        for (period, changes) in Period::ALL.into_iter().zip(changes) {
            changes.write(view, period, &mut writes, self.leaders[period as usize].as_mut())?;
        }
        state.write(&mut writes);
        Ok(Some(Update(writes)))
    }

    /// Takes back blocks that have left the best chain, from `last` down.
    fn go_back(
        &self,
        view: &View,
        state: &mut State,
        writes: &mut Writes,
        changes: &mut [Changes],
        mut last: Entry,
    ) -> Result<(), StoreError> {
        let mut payments = 0;
        for _ in 0..self.step_blocks {
            let parent = view.stored(&last.header.parent)?;
            payments += timeline::pop(view, state, writes, &last, &parent)?;
            for (window, changes) in state.windows.iter_mut().zip(changes.iter_mut()) {
                changes.pop(window, &last);
            }
            last = parent;
            if view.is_best(&last)? || payments >= self.step_blocks * PAYMENTS_PER_BLOCK {
                break;
            }
        }
        Ok(())
    }

    fn go_forward(
        &self,
        view: &View,
        state: &mut State,
        writes: &mut Writes,
    ) -> Result<(), StoreError> {
        let mut payments = 0;
        for entry in view.best_entries(state.sums.height + 1, self.step_blocks as usize)? {
            payments += timeline::push(view, state, writes, &entry)?;
            if payments >= self.step_blocks * PAYMENTS_PER_BLOCK {
                break;
            }
        }
        Ok(())
    }

    /// Every figure of a view for which [`Tracker::step`] has nothing to do. The first call reads
    /// all accounts.
    pub fn figures(&mut self, view: &View) -> Result<Figures, StoreError> {
        let state = State::read(view)?;
        let mut all_miners = Vec::new();
        for (period, kept) in Period::ALL.into_iter().zip(&mut self.leaders) {
            let leaders = match kept.take() {
                Some(leaders) if !leaders.is_depleted() => leaders,
                _ => miners::find_leaders(view, period, self.shown)?,
            };
            let window = state.windows[period as usize];
            all_miners.push(Miners {
                start_ms: timeline::steps(view, &state, period)?.start_ms,
                blocks: window.count(),
                leaders: leaders.shown(),
            });
            *kept = Some(leaders);
        }
        let accounts = Accounts::of(view, self.accounts.take(), self.shown)?;
        let richest = Some(accounts.richest());
        self.accounts = Some(accounts);
        Ok(Figures { view: view.clone(), state, miners: all_miners, richest })
    }

    /// The series as far as they have come, with no miners and no accounts.
    pub fn partial_figures(&mut self, view: &View) -> Result<Figures, StoreError> {
        // The accounts hold a view, which would keep old rows on disk for as long as the build takes.
        self.accounts = None;
        let state = State::read(view)?;
        Ok(Figures { view: view.clone(), state, miners: Vec::new(), richest: None })
    }
}

/// For each period, the blocks that it has now.
fn target_windows(view: &View, state: &State) -> Result<[Window; Period::ALL.len()], StoreError> {
    let mut windows = [Window::default(); Period::ALL.len()];
    for (period, window) in Period::ALL.into_iter().zip(&mut windows) {
        let start_ms = timeline::steps(view, state, period)?.start_ms;
        window.after = timeline::before(view, start_ms)?.map_or(0, |sums| sums.height);
        window.last = state.sums.height;
    }
    Ok(windows)
}

fn delete_all(view: &View) -> Result<Writes, StoreError> {
    let mut writes = Writes::default();
    view.for_each_with_prefix(PREFIX, |key, _| {
        writes.set(Column::Meta, key, None);
        Ok(())
    })?;
    Ok(writes)
}

impl Store {
    /// Writes a step that was taken on a view of this database. The chain may have moved on since.
    pub fn commit_statistics(&self, update: Update) -> Result<(), StoreError> {
        self.backend.write(&update.0, Durability::Lazy)
    }

    /// Takes out of the statistics the blocks that have left the best chain, while they are stored.
    pub(crate) fn uncount_side_blocks(&self) -> Result<(), StoreError> {
        let mut tracker = Tracker::new(0, UNCOUNT_STEP_BLOCKS);
        loop {
            let view = self.view()?;
            let Some(last) = view.entry(&State::read(&view)?.block)? else { return Ok(()) };
            if view.is_best(&last)? {
                return Ok(());
            }
            if let Some(update) = tracker.step(&view)? {
                self.commit_statistics(update)?;
            }
        }
    }
}
