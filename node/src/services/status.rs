//! What sync and the archivist report to the rest of the node.

use tokio::sync::watch;
use zpu_p2p::{PeerId, sync::Progress};

use crate::snapshots::Report;

/// The archivist's report, and the time that its phase is likely to take yet.
#[derive(Clone, Default)]
pub(crate) struct SnapshotStatus {
    pub(crate) report: Report,
    pub(crate) seconds_left: Option<f64>,
}

/// How far the node has come with the network's chain. Each method gives the latest report.
#[derive(Clone)]
pub(crate) struct SyncStatus {
    pub(super) progress: watch::Receiver<Progress>,
    pub(super) snapshots: watch::Receiver<SnapshotStatus>,
    pub(super) deep_forks: watch::Receiver<Vec<PeerId>>,
}

impl SyncStatus {
    pub(crate) fn progress(&self) -> Progress {
        *self.progress.borrow()
    }

    pub(crate) fn follow_progress(&self) -> watch::Receiver<Progress> {
        self.progress.clone()
    }

    pub(crate) fn snapshots(&self) -> SnapshotStatus {
        self.snapshots.borrow().clone()
    }

    /// Whether the node is joining from a snapshot, for which sync must wait.
    pub(super) fn is_joining(&self) -> bool {
        self.snapshots.borrow().report.is_joining
    }

    /// The peers whose heavier branch leaves ours below the blocks that are kept.
    pub(super) fn deep_forks(&self) -> Vec<PeerId> {
        self.deep_forks.borrow().clone()
    }
}
