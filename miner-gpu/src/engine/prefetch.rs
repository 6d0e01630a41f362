//! Prepares the next epoch's weights on another thread, so that mining does not wait for them.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use zpu_pow::Epoch;

use crate::engine::EpochId;

/// One epoch's worth of `T`, being made on another thread.
pub(crate) struct Prefetch<T> {
    started: Option<(EpochId, JoinHandle<T>)>,
}

impl<T> Default for Prefetch<T> {
    fn default() -> Self {
        Self { started: None }
    }
}

impl<T: Send + 'static> Prefetch<T> {
    /// Starts `make`, unless it was started for this epoch or is still busy with another.
    pub(crate) fn start(&mut self, epoch: EpochId, make: impl FnOnce() -> T + Send + 'static) {
        if let Some((held, thread)) = &self.started
            && (*held == epoch || !thread.is_finished())
        {
            return;
        }
        // Without a thread the epoch is made when it is needed, which is only slower.
        let thread = thread::Builder::new().name("next-epoch".into()).spawn(make);
        self.started = thread.ok().map(|thread| (epoch, thread));
    }

    /// Waits for what was started for this epoch, if anything was.
    pub(crate) fn take(&mut self, epoch: EpochId) -> Option<T> {
        let (_, thread) = self.started.take_if(|(held, _)| *held == epoch)?;
        thread.join().ok()
    }
}

/// The CPU's weights for the current epoch and the next.
#[derive(Default)]
pub(crate) struct CpuEpochs {
    current: Option<(EpochId, Arc<Epoch>)>,
    next: Prefetch<Arc<Epoch>>,
}

impl CpuEpochs {
    pub(crate) fn prepare(&mut self, id: EpochId) {
        self.next.start(id, move || id.on_cpu());
    }

    pub(crate) fn get(&mut self, id: EpochId) -> Arc<Epoch> {
        if let Some((held, epoch)) = &self.current
            && *held == id
        {
            return epoch.clone();
        }
        // The old weights are freed first, so that memory does not hold both.
        self.current = None;
        let epoch = self.next.take(id).unwrap_or_else(|| id.on_cpu());
        self.current = Some((id, epoch.clone()));
        epoch
    }
}
