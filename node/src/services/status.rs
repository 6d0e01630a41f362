//! What sync and the archivist report to the rest of the node.

use tokio::sync::watch;
use zpu_p2p::{PeerId, sync::Progress};

use super::estimate::Estimate;
use crate::{settings::SyncMode, snapshots::Report};

/// The archivist's report, and its phase as users see it.
#[derive(Clone, Default)]
pub(crate) struct SnapshotStatus {
    pub(crate) report: Report,
    pub(crate) phase: Option<zpu_api::Phase>,
}

/// How fast blocks come while the node is syncing.
#[derive(Clone, Copy, Default)]
pub(crate) struct SyncPace {
    pub(crate) estimate: Option<Estimate>,
    /// None has come for some seconds.
    pub(super) is_idle: bool,
}

/// How far the node has come with the network's chain. Each method gives the latest report.
#[derive(Clone)]
pub(crate) struct SyncStatus {
    pub(super) progress: watch::Receiver<Progress>,
    pub(super) snapshots: watch::Receiver<SnapshotStatus>,
    pub(super) deep_forks: watch::Receiver<Vec<PeerId>>,
    pub(super) pace: watch::Receiver<SyncPace>,
    pub(super) mode: SyncMode,
    /// The node starts a network.
    pub(super) is_bootstrap: bool,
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

    pub(crate) fn pace(&self) -> SyncPace {
        *self.pace.borrow()
    }

    /// Whether the node is joining from a snapshot.
    pub(super) fn is_joining(&self) -> bool {
        self.snapshots.borrow().report.is_joining
    }

    /// The peers whose heavier branch leaves ours below the blocks that are kept.
    pub(super) fn deep_forks(&self) -> Vec<PeerId> {
        self.deep_forks.borrow().clone()
    }
}
