//! What the routes share, and how a reply is built.

use std::sync::Arc;

use axum::Json;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use zpu_consensus::Address;
use zpu_p2p::Network;

use super::error::ApiError;
use crate::{
    chain::ChainReader,
    mining::{WorkSource, farm::Farm, workers::Miner},
    saver::Saver,
    services::{SyncStatus, Warnings},
    submitter::Submitter,
    supervisor::blocking,
};

/// Requests that read or write the chain at once. Others wait their turn.
const MAX_WORKING: usize = 16;
/// Blocks being received or verified at once. Each takes megabytes, and may take seconds.
const MAX_UPLOADS: usize = 4;
/// Event streams that may be open at once. Each holds one of the connections for good.
const MAX_STREAMS: usize = 64;

pub(super) type Reply<T> = Result<Json<T>, ApiError>;

/// The parts of the node that the routes read and change.
pub(crate) struct Api {
    pub(crate) chain: ChainReader,
    pub(crate) submitter: Arc<Submitter>,
    pub(crate) work: Arc<WorkSource>,
    pub(crate) sync: SyncStatus,
    pub(crate) network: Network,
    pub(crate) warnings: Arc<Warnings>,
    /// The node's own workers, if it has any.
    pub(crate) miner: Option<Arc<Miner>>,
    pub(crate) farm: Arc<Mutex<Farm>>,
    pub(crate) coinbase: Option<Address>,
    pub(crate) has_stratum: bool,
    /// How many blocks the node keeps, if it prunes.
    pub(crate) kept: Option<u64>,
    /// Puts a payment on disk before it is acknowledged.
    pub(crate) mempool_saver: Saver,
    /// Does the same for a ban.
    pub(crate) peers_saver: Saver,
    pub(crate) limits: Limits,
}

/// How many requests of each costly kind may be under way.
pub(crate) struct Limits {
    working: Arc<Semaphore>,
    pub(super) uploads: Arc<Semaphore>,
    pub(super) streams: Arc<Semaphore>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            working: Arc::new(Semaphore::new(MAX_WORKING)),
            uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
        }
    }
}

impl Api {
    /// Builds a reply off the async threads. If the database fails meanwhile, the node stops.
    pub(super) async fn reply<T: Send + 'static>(
        self: Arc<Self>,
        build: impl FnOnce(&Self) -> Result<T, ApiError> + Send + 'static,
    ) -> Reply<T> {
        let turn = self.limits.working.clone().acquire_owned().await;
        blocking(move || {
            let _turn = turn;
            build(&self).map(Json).inspect_err(|error| error.report_to(&self.chain))
        })
        .await
    }
}
