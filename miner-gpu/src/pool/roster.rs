//! The pool's devices and their threads. A later search for GPUs can add to them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread::JoinHandle,
};

use parking_lot::Mutex;

use super::{
    DeviceState,
    board::{Board, Device},
    supervisor::Supervisor,
    verify::Verifier,
};
use crate::{
    error::{Result, spawn},
    qualify::select::Unit,
    settings::MiningSettings,
};

/// One device of the board, at the same place in the list.
struct Member {
    unit: Unit,
    thread: JoinHandle<()>,
}

pub(super) struct Roster {
    /// What runs a GPU's worker.
    program: PathBuf,
    settings: MiningSettings,
    board: Arc<Board>,
    pub verifier: Verifier,
    members: Mutex<Vec<Member>>,
}

impl Roster {
    pub(super) fn new(
        program: &Path,
        settings: &MiningSettings,
        board: Arc<Board>,
        verifier: Verifier,
    ) -> Self {
        Self {
            program: program.into(),
            settings: settings.clone(),
            board,
            verifier,
            members: Mutex::default(),
        }
    }

    /// Starts a worker on one more device.
    pub(super) fn add(&self, unit: Unit) -> Result<()> {
        let mut members = self.members.lock();
        let supervisor =
            Supervisor::new(members.len(), unit.clone(), &self.program, &self.settings);
        let link = supervisor.connect()?;
        let board = self.board.clone();
        let verifier = self.verifier.clone();

        let mut state = self.board.lock();
        if state.closing {
            return Ok(());
        }
        let mut device = Device::default();
        supervisor.introduce(&mut device);
        // The thread waits for the board's lock, and so finds its device there.
        let thread = spawn("pool-worker", move || supervisor.run(link, &board, &verifier))?;
        state.devices.push(device);
        members.push(Member { unit, thread });
        Ok(())
    }

    /// Puts to work what a later search has selected.
    ///
    /// A card that is new takes the place of the CPU, which only stood in for it. A card that has
    /// gained a driver starts again. The others are not disturbed.
    pub(super) fn adopt(&self, selected: Vec<Unit>) -> Result<()> {
        self.board.lock().selected = selected.len();
        for unit in selected {
            let Unit::Gpu(found) = &unit else { continue };
            let mut members = self.members.lock();
            let place = members.iter().position(|member| match &member.unit {
                Unit::Gpu(known) => known.is(found),
                Unit::Cpu => true,
                Unit::Exec(_) => false,
            });
            let Some(place) = place else {
                drop(members);
                tracing::info!("{} has been found", found.title());
                self.add(unit)?;
                continue;
            };
            let is_better = match &members[place].unit {
                Unit::Gpu(known) => found.paths().iter().any(|path| !known.paths().contains(path)),
                _ => true,
            };
            if is_better {
                tracing::info!("{} has been found through {}", found.title(), found.api.title());
                members[place].unit = unit.clone();
                self.board.announce(|state| state.devices[place].replacement = Some(unit));
            }
        }
        Ok(())
    }

    /// The name of a device's thread that has died.
    pub(super) fn lost_thread(&self) -> Option<String> {
        let members = self.members.lock();
        // A thread ends by design when its device is given up, and marks it so first.
        let (_, lost) = members.iter().enumerate().find(|(place, member)| {
            member.thread.is_finished()
                && self.board.lock().devices[*place].status.state != DeviceState::Stopped
        })?;
        lost.thread.thread().name().map(Into::into)
    }

    /// Waits for every device's thread. The board must be closing.
    pub(super) fn join(&self) {
        let mut members = self.members.lock();
        for member in members.drain(..) {
            let _ = member.thread.join();
        }
    }
}
