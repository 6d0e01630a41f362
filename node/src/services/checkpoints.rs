//! Puts the steward's latest checkpoint on disk, and then in force.

use std::{path::PathBuf, sync::Arc};

use tokio::sync::watch;
use zpu_consensus::{Address, Checkpoint, encode};
use zpu_p2p::{Network, NotSigned, Steward};
use zpu_support::durable;

use crate::{
    chain::Chain,
    supervisor::{Supervisor, blocking},
};

/// The API's handle on the checkpoints of the steward that the node follows.
#[derive(Clone)]
pub(crate) struct Checkpoints {
    steward: Steward,
    in_force: watch::Receiver<Option<Checkpoint>>,
}

impl Checkpoints {
    /// The steward's latest checkpoint is the one in `file`, with which the chain was opened.
    pub(crate) fn start(
        steward: Steward,
        file: PathBuf,
        chain: Arc<Chain>,
        network: &Network,
        supervisor: &Supervisor,
    ) -> Self {
        let in_force = watch::Sender::new(steward.latest());
        let checkpoints = Self { steward: steward.clone(), in_force: in_force.subscribe() };
        supervisor.task("checkpoints", enforce(steward.follow(), in_force, file, chain));
        network.follow_steward(steward);
        checkpoints
    }

    pub(crate) fn steward(&self) -> Address {
        self.steward.address()
    }

    /// The latest that the chain has been given.
    pub(crate) fn in_force(&self) -> Option<Checkpoint> {
        *self.in_force.borrow()
    }

    /// Takes a checkpoint, and waits until it or a later one is in force, or the node stops.
    pub(crate) async fn submit(&self, offered: Checkpoint) -> Result<(), NotSigned> {
        self.steward.offer(offered)?;
        let has_settled = |now: &Option<Checkpoint>| {
            now.is_some_and(|in_force| !offered.is_later_than(&in_force))
        };
        self.in_force.clone().wait_for(has_settled).await.ok();
        Ok(())
    }
}

/// Saves each new checkpoint, and gives its pin to the chain. If several come meanwhile, all but the
/// latest are skipped.
async fn enforce(
    mut latest: watch::Receiver<Option<Checkpoint>>,
    in_force: watch::Sender<Option<Checkpoint>>,
    file: PathBuf,
    chain: Arc<Chain>,
) {
    let mut was_saved = true;
    while latest.changed().await.is_ok() {
        let Some(checkpoint) = *latest.borrow_and_update() else { continue };
        let path = file.clone();
        let saved = blocking(move || durable::replace(&path, &encode(&checkpoint))).await;
        if was_saved && let Err(error) = &saved {
            tracing::warn!(
                "cannot write {}: {error}. After a restart, peers must bring the checkpoint again",
                file.display()
            );
        }
        was_saved = saved.is_ok();

        let chain = chain.clone();
        // It fails only if the node is stopping, or is about to because the database has failed.
        if blocking(move || chain.set_steward_pin(Some(checkpoint.pin))).await.is_err() {
            return;
        }
        tracing::debug!(sequence = checkpoint.sequence, pin = %checkpoint.pin, "new checkpoint");
        in_force.send_replace(Some(checkpoint));
    }
}
