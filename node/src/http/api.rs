//! What the routes share, and how a reply is built.

use std::sync::Arc;

use axum::{Json, body::Bytes};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use zpu_api::Site;
use zpu_consensus::Address;
use zpu_p2p::Network;

use super::error::ApiError;
use crate::{
    budget::HttpShare,
    chain::ChainReader,
    mining::{WorkSource, farm::Farm, workers::Miner},
    saver::Saver,
    services::{Checkpoints, Statistics, SyncStatus, Warnings},
    submitter::Submitter,
    supervisor::blocking,
};

/// Blocks being received or verified at once. Each takes up to 12 MB, and may take seconds.
const MAX_UPLOADS: usize = 2;

pub(super) type Reply<T> = Result<Json<T>, ApiError>;

/// The parts of the node that the routes read and change.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) chain: ChainReader,
    pub(crate) submitter: Arc<Submitter>,
    pub(crate) work: Arc<WorkSource>,
    pub(crate) sync: SyncStatus,
    pub(crate) statistics: Statistics,
    pub(crate) network: Network,
    pub(crate) warnings: Arc<Warnings>,
    /// It is there if the node follows a steward.
    pub(crate) checkpoints: Option<Checkpoints>,
    /// The node's own workers, if it has any.
    pub(crate) miner: Option<Arc<Miner>>,
    pub(crate) farm: Arc<Mutex<Farm>>,
    /// The spec for newcomers, as TOML.
    pub(crate) spec: Bytes,
    pub(crate) coinbase: Option<Address>,
    pub(crate) has_stratum: bool,
    /// How many blocks the node keeps, if it prunes.
    pub(crate) kept: Option<u64>,
    /// Puts a payment on disk before it is acknowledged.
    pub(crate) mempool_saver: Saver,
    /// Puts a ban on disk before it is acknowledged.
    pub(crate) peers_saver: Saver,
    /// Which listener this is, and what the host has said for its page.
    pub(crate) site: Site,
    pub(crate) limits: Limits,
}

/// How many requests of each costly kind may be under way.
#[derive(Clone)]
pub(crate) struct Limits {
    /// Requests that read or write the chain.
    working: Arc<Semaphore>,
    pub(super) uploads: Arc<Semaphore>,
    pub(super) streams: Arc<Semaphore>,
}

impl Limits {
    pub(crate) fn new(share: &HttpShare) -> Self {
        Self {
            working: Arc::new(Semaphore::new(share.working)),
            uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
            streams: Arc::new(Semaphore::new(share.streams)),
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
        // The turn comes back with the reply, so that built replies cannot pile up behind the threads.
        let (built, _turn) = blocking(move || {
            let built = build(&self);
            if let Err(error) = &built {
                error.report_to(&self.chain);
            }
            (built, turn)
        })
        .await;
        built.map(Json)
    }
}
