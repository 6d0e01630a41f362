//! The worker pool keeps one supervised worker on each device, and has them all mine the same work.

mod back_off;
mod card_pause;
mod pace;
mod pending;
mod rate;
mod reporter;
mod search;
mod session;
mod state;
mod status;
mod supervisor;
mod throttle;
mod verify;
mod work;
mod workers;

use std::{collections::HashMap, path::Path, sync::Arc, thread::JoinHandle};

use search::Search;
use state::SharedState;
pub use status::{DeviceState, DeviceStatus, FoundBlock, FoundBlockState, PoolStatus};
use verify::Verifier;
pub use work::{Shares, Solution, Verdict, Work};
use workers::Workers;

use crate::{
    error::{Error, Result, spawn},
    gpu::open_samples,
    qualify::select::Unit,
    settings::MiningSettings,
    worker::{own_program, wait_briefly_until},
};

/// Mines whatever [`Work`] it was last given. Dropping it ends every worker.
pub struct Pool {
    shared: Arc<SharedState>,
    /// `None` only while dropping.
    workers: Option<Arc<Workers>>,
    /// The two threads of the verifier.
    checkers: [JoinHandle<()>; 2],
}

impl Pool {
    /// Starts a worker for each device that `settings` selects. They idle until [`Pool::set_work`].
    ///
    /// `submit` is called on a thread of the pool, one solution at a time, and may block.
    pub fn launch(
        settings: &MiningSettings,
        submit: impl Fn(Solution) -> Verdict + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::launch_with(&own_program()?, settings, submit)
    }

    /// Like [`Pool::launch`], with GPU workers run as `<program> worker …` instead of by the
    /// current executable.
    pub fn launch_with(
        program: &Path,
        settings: &MiningSettings,
        submit: impl Fn(Solution) -> Verdict + Send + Sync + 'static,
    ) -> Result<Self> {
        let search = Search::new(program, settings);
        let selection = search.once()?;
        selection.log();
        if let Some(file) = &settings.gpu_samples
            && let Some(Unit::Gpu(_)) = selection.units.first()
        {
            // Better to refuse now than to have every worker fail.
            open_samples(file)?;
        }
        // Rigs that share a payout address, and so perhaps a header, start far apart.
        let first_nonce = getrandom::u64().map_err(Error::system("draw a random nonce"))?;
        let shared = Arc::new(SharedState::new(first_nonce, settings.max_rate));
        shared.lock().selected = selection.units.len();
        shared.lock().search_faults = selection.faults();

        let (verifier, checkers) = Verifier::start(&shared, submit)?;
        let workers = Arc::new(Workers::new(program, settings, shared.clone(), verifier));
        // If a worker cannot start, dropping this ends those before it.
        let pool = Self { shared: shared.clone(), workers: Some(workers.clone()), checkers };
        for unit in selection.units {
            workers.add(unit)?;
        }
        let workers = Arc::downgrade(&workers);
        spawn("pool-search", move || search.repeat(&shared, &workers))?;
        Ok(pool)
    }

    /// Gives the workers new work, or none. Never blocks.
    ///
    /// With the same parent as before, running jobs finish and their solutions stay good. With
    /// another, they are cancelled. Work of a profile that is not a known one pauses the pool.
    pub fn set_work(&self, work: Option<Work>) {
        self.assign(work, None);
    }

    /// Like [`Pool::set_work`], for a source that wants [`Shares`] too.
    pub fn set_work_with(&self, work: Work, shares: Shares) {
        self.assign(Some(work), Some(shares));
    }

    fn assign(&self, mut work: Option<Work>, shares: Option<Shares>) {
        if let Some(work) = work.take_if(|work| !work.profile.is_known()) {
            tracing::error!(
                "cannot mine {:?}, which is neither v01 nor dev: upgrade the miner",
                work.profile
            );
        }
        let epochs = |work: &Work| (work.epoch(), work.next_epoch());
        let mut new_epoch = false;
        self.shared.update(|state| {
            let old = state.work.as_deref();
            new_epoch = old.map(epochs) != work.as_ref().map(epochs);
            if old.map(|old| old.parent) != work.as_ref().map(|new| new.parent) {
                state.tip_number += 1;
                state.hold_until = None;
            }
            state.work = work.map(Arc::new);
            state.shares = shares.map(Arc::new);
        });
        if new_epoch && let Some(workers) = &self.workers {
            workers.verifier.prepare_weights();
        }
    }

    /// Pauses every worker or resumes them, whatever work there is. Running jobs are cancelled, and
    /// what they have found is still submitted. Never blocks.
    pub fn set_paused(&self, is_paused: bool) {
        self.shared.update(|state| state.is_paused = is_paused);
    }

    /// A snapshot of rates, counts and found blocks.
    pub fn status(&self) -> PoolStatus {
        self.shared.lock().status()
    }

    /// Whether any worker is mining or will be restarted. If not, [`DeviceStatus::last_error`] says
    /// why.
    pub fn has_workers(&self) -> bool {
        self.shared.lock().devices.iter().any(|device| device.status.state != DeviceState::Stopped)
    }

    /// The name of one of the pool's own threads that has died. The pool is of no use after that.
    pub fn lost_thread(&self) -> Option<String> {
        if let Some(checker) = self.checkers.iter().find(|thread| thread.is_finished()) {
            return checker.thread().name().map(Into::into);
        }
        self.workers.as_ref()?.lost_thread()
    }

    /// Marks each remembered block, of which there are up to 256, as accepted or orphaned.
    /// `on_best_chain` is given the block's height and hash, and is called with no lock held.
    pub fn review_found(&self, mut on_best_chain: impl FnMut(u64, &[u8; 32]) -> bool) {
        let blocks: Vec<_> =
            self.shared.lock().found.iter().map(|block| (block.height, block.hash)).collect();
        let mut is_on_best_chain = HashMap::new();
        for (height, hash) in blocks {
            is_on_best_chain.insert(hash, on_best_chain(height, &hash));
        }
        let mut lost = Vec::new();
        {
            let state = &mut *self.shared.lock();
            for block in &mut state.found {
                match (block.fate, is_on_best_chain.get(&block.hash)) {
                    (FoundBlockState::Accepted, Some(false)) => {
                        block.fate = FoundBlockState::Orphaned;
                        state.orphaned += 1;
                        lost.push((block.height, block.hash));
                    }
                    (FoundBlockState::Orphaned, Some(true)) => {
                        block.fate = FoundBlockState::Accepted;
                        state.orphaned -= 1;
                    }
                    _ => {}
                }
            }
        }
        for (height, hash) in lost {
            tracing::warn!("our block {} at height {height} was orphaned", hex::encode(hash));
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.update(|state| {
            state.closing = true;
            state.work = None;
            state.tip_number += 1;
        });
        if let Some(workers) = self.workers.take() {
            workers.join();
        }
        // A submission that is stuck is left behind.
        wait_briefly_until(|| self.checkers.iter().all(JoinHandle::is_finished));
    }
}
