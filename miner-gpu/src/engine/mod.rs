//! An engine is what a worker computes with: the CPU, a GPU on one path, or an outside worker.
//! This module has the trait that they share, and the types of their jobs and reports.

mod job;
mod path;
pub(crate) mod prefetch;
mod report;
pub(crate) mod sizer;
pub(crate) mod stress;

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use self::stress::Stress;
pub(crate) use self::{
    job::{Decimal, EpochId, Hex, Job, Label, random_hash},
    path::{Api, Candidate},
    report::{CANCEL, Info, LABEL, PREPARE, Sensors, Status, VERSION},
};
use crate::error::Result;

/// An attempt whose digest is below the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Winner {
    pub nonce: u64,
    pub digest: [u8; 32],
}

/// Called after each batch with its number of attempts and its winners, lowest nonce first.
pub(crate) type OnBatch<'a> = &'a mut dyn FnMut(u64, &[Winner]) -> ControlFlow<()>;

/// Called with what a device is doing before it mines. Each call also shows that it has not hung.
pub(crate) type Progress<'a> = &'a dyn Fn(Status);

/// The time that one kind of step takes in a batch, when steps run one at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub name: String,
    pub rows: usize,
    pub seconds: f64,
}

/// The CPU, a GPU on one path, or an outside worker. Profiles must be known ones.
pub(crate) trait Engine {
    fn info(&self) -> Info;

    /// Starts to get an epoch ready without holding up other calls.
    fn prepare(&mut self, epoch: EpochId);

    fn digests(
        &mut self,
        epoch: EpochId,
        challenge: &[u8; 32],
        nonces: &[u64],
    ) -> Result<Vec<[u8; 32]>>;

    /// Tries the job's nonces, whose range must not wrap, until they end or `on_batch` breaks.
    fn search(&mut self, job: &Job, on_batch: OnBatch) -> Result<()>;

    fn sensors(&mut self) -> Sensors {
        Sensors::default()
    }

    /// Compares its products with the scalar implementation's. `on_step` is called between long
    /// steps.
    fn stress(&mut self, on_step: &dyn Fn()) -> Result<Stress> {
        stress::by_digests(
            |epoch, challenge, nonces| self.digests(epoch, challenge, nonces),
            on_step,
        )
    }

    /// Where a batch's time goes, for an engine that can tell.
    fn stages(&mut self, _epoch: EpochId) -> Result<Vec<Stage>> {
        Ok(Vec::new())
    }
}

/// The parts of an [`Info`] that all of our own engines share. The caller adds its device and path.
pub(crate) fn own_info(backend: &str) -> Info {
    Info {
        backend: backend.into(),
        implementation: concat!("zpu-miner ", env!("CARGO_PKG_VERSION")).into(),
        protocol: VERSION,
        extensions: [CANCEL, PREPARE, LABEL].map(Into::into).into(),
        ..Info::default()
    }
}
