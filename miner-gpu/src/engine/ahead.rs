//! Work on the next epoch that runs beside mining.

use std::thread::{self, JoinHandle};

use crate::engine::EpochId;

/// One epoch's worth of `T`, being made on another thread.
pub(crate) struct Ahead<T>(Option<(EpochId, JoinHandle<T>)>);

impl<T> Default for Ahead<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Send + 'static> Ahead<T> {
    /// Starts `make`, unless it was started for this epoch or is still busy with another.
    pub(crate) fn start(&mut self, epoch: EpochId, make: impl FnOnce() -> T + Send + 'static) {
        if self.0.as_ref().is_none_or(|(held, thread)| *held != epoch && thread.is_finished()) {
            // Without a thread the epoch is made when it is needed, which is only slower.
            let thread = thread::Builder::new().name("next-epoch".into()).spawn(make);
            self.0 = thread.ok().map(|thread| (epoch, thread));
        }
    }

    /// Waits for what was started for this epoch, if anything was.
    pub(crate) fn take(&mut self, epoch: EpochId) -> Option<T> {
        self.0.take_if(|(held, _)| *held == epoch)?.1.join().ok()
    }
}

/// The CPU's weights for the current epoch and the next.
#[derive(Default)]
pub(crate) struct CpuEpochs {
    current: Option<(EpochId, std::sync::Arc<zpu_pow::Epoch>)>,
    next: Ahead<std::sync::Arc<zpu_pow::Epoch>>,
}

impl CpuEpochs {
    pub(crate) fn prepare(&mut self, id: EpochId) {
        self.next.start(id, move || id.on_cpu());
    }

    pub(crate) fn get(&mut self, id: EpochId) -> std::sync::Arc<zpu_pow::Epoch> {
        // The old weights go before the new ones come.
        self.current.take_if(|(held, _)| *held != id);
        let build = || (id, self.next.take(id).unwrap_or_else(|| id.on_cpu()));
        self.current.get_or_insert_with(build).1.clone()
    }
}
