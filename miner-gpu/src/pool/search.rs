//! Looks for GPUs again while a search has left a fault, since many pass by themselves. After a
//! boot, for one, CUDA refuses to start until its daemons are up.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use super::{state::SharedState, workers::Workers};
use crate::{
    error::Result,
    qualify::select::{self, Selection},
    settings::MiningSettings,
    worker::survey_in_worker,
};

/// The wait before the next search doubles from the first of these to the second.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub(super) struct Search {
    /// What runs the worker that looks, so that no driver is loaded into this process.
    program: PathBuf,
    settings: MiningSettings,
}

impl Search {
    pub(super) fn new(program: &Path, settings: &MiningSettings) -> Self {
        Self { program: program.into(), settings: settings.clone() }
    }

    pub(super) fn once(&self) -> Result<Selection> {
        select::selection(&self.settings, || survey_in_worker(&self.program, &self.settings))
    }

    /// Searches until no fault is left or the pool closes, which does not wait for this.
    pub(super) fn repeat(self, shared: &Arc<SharedState>, workers: &Weak<Workers>) {
        let mut wait = FIRST_WAIT;
        while !shared.lock().search_faults.is_empty() {
            shared.sleep_unless(wait, |state| state.closing);
            if shared.lock().closing {
                return;
            }
            wait = LONGEST_WAIT.min(2 * wait);

            let outcome = self.once();
            let Some(workers) = workers.upgrade() else { return };
            let faults = match outcome {
                Ok(selection) => apply(selection, &workers),
                Err(error) => vec![error.to_string()],
            };
            let before = std::mem::replace(&mut shared.lock().search_faults, faults.clone());
            for fault in faults.iter().filter(|fault| !before.contains(fault)) {
                tracing::warn!("{fault}");
            }
        }
    }
}

/// Starts workers on what a search has selected, and returns the faults that are left.
fn apply(selection: Selection, workers: &Workers) -> Vec<String> {
    let faults = selection.faults();
    match workers.add_or_replace(selection.units) {
        Ok(()) => faults,
        Err(error) => vec![error.to_string()],
    }
}
