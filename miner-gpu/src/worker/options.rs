//! What one of our own workers is told beyond the user's flags.
//!
//! It goes in an environment variable, so that no program that holds a pool needs flags for it.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{Api, Candidate},
    error::{Error, Result},
    gpu::{Gpu, sensors::limits::Limits},
};

pub(super) const VARIABLE: &str = "ZPU_WORKER_ORDERS";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct WorkerOptions {
    /// The card to use. A number would name its neighbour once a card before it had gone.
    pub gpu: Option<Gpu>,
    /// The one path to use.
    pub path: Option<Candidate>,
    /// Paths that have failed while mining, to be used only as a last resort.
    pub avoid: Vec<Candidate>,
    /// Interfaces that a search for GPUs leaves out, as they hung or crashed in the last one.
    pub skip: Vec<Api>,
    /// The process is only to keep these in force on its card.
    pub limits: Option<Limits>,
}

impl WorkerOptions {
    /// The options that this process was started with.
    pub(crate) fn received() -> Result<Self> {
        let Ok(text) = std::env::var(VARIABLE) else { return Ok(Self::default()) };
        serde_json::from_str(&text).map_err(Error::system(format_args!("read {VARIABLE}")))
    }
}
