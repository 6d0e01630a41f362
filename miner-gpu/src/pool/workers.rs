//! Starts a thread for each of the pool's devices. A later search for GPUs can add devices or
//! replace them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread::JoinHandle,
};

use parking_lot::Mutex;

use super::{
    DeviceState,
    state::{Device, SharedState},
    supervisor::Supervisor,
    verify::Verifier,
};
use crate::{
    error::{Result, spawn},
    qualify::select::Unit,
    settings::MiningSettings,
};

/// The thread of one device, at the same place in its list as the device has in the pool's state.
struct DeviceThread {
    unit: Unit,
    thread: JoinHandle<()>,
}

pub(super) struct Workers {
    /// What runs a GPU's worker.
    program: PathBuf,
    settings: MiningSettings,
    shared: Arc<SharedState>,
    pub verifier: Verifier,
    threads: Mutex<Vec<DeviceThread>>,
}

impl Workers {
    pub(super) fn new(
        program: &Path,
        settings: &MiningSettings,
        shared: Arc<SharedState>,
        verifier: Verifier,
    ) -> Self {
        Self {
            program: program.into(),
            settings: settings.clone(),
            shared,
            verifier,
            threads: Mutex::default(),
        }
    }

    /// Starts a worker on one more device.
    pub(super) fn add(&self, unit: Unit) -> Result<()> {
        let mut threads = self.threads.lock();
        let supervisor =
            Supervisor::new(threads.len(), unit.clone(), &self.program, &self.settings);
        let link = supervisor.connect()?;
        let shared = self.shared.clone();
        let verifier = self.verifier.clone();

        let mut state = self.shared.lock();
        if state.closing {
            return Ok(());
        }
        let mut device = Device::default();
        supervisor.show_starting(&mut device);
        // The thread waits for the lock on the state, and so finds its device there.
        let thread = spawn("pool-worker", move || supervisor.run(link, &shared, &verifier))?;
        state.devices.push(device);
        threads.push(DeviceThread { unit, thread });
        Ok(())
    }

    /// Puts to work what a later search has selected.
    ///
    /// A card that is new takes the place of the CPU, which only stood in for it. A card that has
    /// gained a driver starts again. The others are not disturbed.
    pub(super) fn add_or_replace(&self, selected: Vec<Unit>) -> Result<()> {
        self.shared.lock().selected = selected.len();
        for unit in selected {
            let Unit::Gpu(found) = &unit else { continue };
            let mut threads = self.threads.lock();
            let place = threads.iter().position(|entry| match &entry.unit {
                Unit::Gpu(known) => known.is_same_card(found),
                Unit::Cpu => true,
                Unit::Exec(_) => false,
            });
            let Some(place) = place else {
                drop(threads);
                tracing::info!("{} has been found", found.title());
                self.add(unit)?;
                continue;
            };
            let is_better = match &threads[place].unit {
                Unit::Gpu(known) => found.paths().iter().any(|path| !known.paths().contains(path)),
                _ => true,
            };
            if is_better {
                tracing::info!("{} has been found through {}", found.title(), found.api.title());
                threads[place].unit = unit.clone();
                self.shared.update(|state| state.devices[place].replacement = Some(unit));
            }
        }
        Ok(())
    }

    /// The name of a device's thread that has died.
    pub(super) fn lost_thread(&self) -> Option<String> {
        let threads = self.threads.lock();
        // A thread ends by design when its device is given up, and marks it so first.
        let (_, lost) = threads.iter().enumerate().find(|(place, entry)| {
            entry.thread.is_finished()
                && self.shared.lock().devices[*place].status.state != DeviceState::Stopped
        })?;
        lost.thread.thread().name().map(Into::into)
    }

    /// Waits for every device's thread. The pool must be closing.
    pub(super) fn join(&self) {
        let mut threads = self.threads.lock();
        for entry in threads.drain(..) {
            let _ = entry.thread.join();
        }
    }
}
