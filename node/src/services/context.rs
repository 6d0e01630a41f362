//! What the tasks of this folder share. The rest of the node gets narrower handles.

use std::sync::Arc;

use zpu_p2p::Network;

use super::status::SyncStatus;
use crate::{chain::Chain, submitter::Submitter, supervisor::Supervisor};

pub(crate) struct Context {
    pub(super) chain: Arc<Chain>,
    pub(super) network: Network,
    pub(super) sync: SyncStatus,
    pub(super) submitter: Arc<Submitter>,
    pub(super) supervisor: Supervisor,
}
