//! What the warnings are read from.

use std::{path::PathBuf, sync::Arc};

use tokio::sync::watch;
use zpu_p2p::Network;

use crate::{chain::ChainReader, mining::workers::Miner, services::status::SyncStatus};

/// Handles that only read, and always give the present state.
pub(super) struct Sources {
    pub(super) chain: ChainReader,
    pub(super) network: Network,
    pub(super) sync: SyncStatus,
    pub(super) miner: Option<Arc<Miner>>,
    /// How the spec at the URL of `--chain` differed from ours when it was last fetched.
    pub(super) spec_change: watch::Receiver<Option<String>>,
    /// The database's folder.
    pub(super) database: PathBuf,
    /// When the node started, in milliseconds since 1970.
    pub(super) started_ms: u64,
}
