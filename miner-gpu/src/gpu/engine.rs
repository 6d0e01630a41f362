//! Drives any GPU path: keeps its lanes full, sizes its batches and changes its weights.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use zpu_pow::Profile;

use super::{
    monitor::Monitor,
    pipeline::{Batch, BatchSteps, LANES, Nonces, Pipeline, RECORD_BYTES},
    sensors::other_programs::OtherPrograms,
};
use crate::{
    engine::{
        Engine, EpochId, Info, Job, OnBatch, Sensors, Stage, Winner,
        prefetch::Prefetch,
        stress::{self, Stress},
    },
    error::{Error, Result},
};

/// With both lanes busy, a cancellation waits for two batches, and must take under 250 ms. A batch
/// slower than this is halved, and one under a third of it doubled.
const BATCH_TIME: Duration = Duration::from_millis(90);

/// Whether the engine may change the size of its batches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sizing {
    /// The size stays as it is, as with `--batch`.
    Fixed,
    /// The size follows the card's speed, so that a batch takes no more than [`BATCH_TIME`].
    Adaptive,
}

/// A row of a batch that the GPU has reported.
struct Record {
    row: usize,
    digest: [u8; 32],
}

impl Record {
    fn parse(bytes: &[u8; RECORD_BYTES]) -> Self {
        let [b0, b1, b2, b3, digest @ ..] = *bytes;
        Self { row: u32::from_le_bytes([b0, b1, b2, b3]) as usize, digest }
    }
}

/// A batch of a search that a lane is running.
struct InFlight {
    lane: usize,
    first_nonce: u64,
    rows: usize,
    began: Instant,
}

pub(crate) struct GpuEngine {
    pub(super) pipeline: Box<dyn Pipeline>,
    info: Info,
    /// The rows of a full batch.
    pub(super) batch: usize,
    pub(super) sizing: Sizing,
    /// The lanes that a search uses: all, unless a measurement wants fewer.
    pub(super) lanes: usize,
    /// The epoch whose weights are on the card.
    pub(super) loaded: Option<EpochId>,
    next: Prefetch<Vec<Vec<u8>>>,
    pub(super) monitor: Option<Monitor>,
    /// It is set only with `--pause-when-busy`.
    pub other_programs: Option<OtherPrograms>,
}

impl GpuEngine {
    pub(crate) fn new(pipeline: Box<dyn Pipeline>, info: Info, sizing: Sizing) -> Self {
        let info = Info { batch: Some(pipeline.capacity() as u32), ..info };
        let batch = pipeline.capacity();
        Self {
            pipeline,
            info,
            batch,
            sizing,
            lanes: LANES,
            loaded: None,
            next: Prefetch::default(),
            monitor: None,
            other_programs: None,
        }
    }

    pub(super) fn load(&mut self, epoch: EpochId) -> Result<()> {
        let old = self.loaded.take();
        if old != Some(epoch) {
            let encoding = self.pipeline.encoding();
            let weights = match self.next.take(epoch) {
                Some(prepared) => prepared,
                None => encoding.weights(epoch.profile, epoch.epoch_seed.0),
            };
            self.pipeline.load(epoch.profile, &weights)?;
            // The card's speed on a new profile is unknown, so batches start from the smallest.
            let is_new_profile = old.is_none_or(|old| old.profile != epoch.profile);
            if self.sizing == Sizing::Adaptive && is_new_profile {
                self.batch = self.pipeline.granule();
            }
        }
        self.loaded = Some(epoch);
        Ok(())
    }

    /// Waits for a lane's batch of so many `rows`, and returns its records in the order of their
    /// rows.
    fn collect(&mut self, lane: usize, rows: usize) -> Result<Vec<Record>> {
        let bytes = self.pipeline.collect(lane)?;
        let (records, _) = bytes.as_chunks();
        let mut records: Vec<_> = records.iter().map(Record::parse).collect();
        records.sort_unstable_by_key(|record| record.row);
        let has_stray_row = records.last().is_some_and(|record| record.row >= rows);
        let has_repeated_row = records.windows(2).any(|pair| pair[0].row == pair[1].row);
        if has_stray_row || has_repeated_row {
            return Err(Error::Inexact(
                "the GPU reported a row twice, or one outside its batch".into(),
            ));
        }
        Ok(records)
    }

    /// Adjusts the size of batches after a full one, which was in flight for `in_flight`.
    fn resize(&mut self, in_flight: Duration) {
        // The lanes share the card, so a batch had it for only a part of that time.
        let took = in_flight / self.lanes as u32;
        let granule = self.pipeline.granule();
        let whole_waves =
            self.pipeline.streams().map_or(granule, |streams| streams.rows_in_whole_waves);
        let steps = BatchSteps { granule, whole_waves };
        if took > BATCH_TIME {
            self.batch = steps.round_down(self.batch / 2).max(granule);
        } else if took < BATCH_TIME / 3 {
            self.batch = steps.round_down(self.batch * 2).min(self.pipeline.capacity());
        }
    }
}

impl Engine for GpuEngine {
    fn info(&self) -> Info {
        self.info.clone()
    }

    fn prepare(&mut self, epoch: EpochId) {
        let encoding = self.pipeline.encoding();
        self.next.start(epoch, move || encoding.weights(epoch.profile, epoch.epoch_seed.0));
    }

    fn digests(
        &mut self,
        epoch: EpochId,
        challenge: &[u8; 32],
        nonces: &[u64],
    ) -> Result<Vec<[u8; 32]>> {
        self.load(epoch)?;
        let mut digests = Vec::new();
        for nonces in nonces.chunks(self.batch) {
            self.pipeline.submit(0, &Batch { challenge, nonces: Nonces::Listed(nonces) })?;
            let records = self.collect(0, nonces.len())?;
            if records.len() != nonces.len() {
                return Err(Error::Inexact(format!(
                    "the GPU gave {} digests for {} nonces",
                    records.len(),
                    nonces.len()
                )));
            }
            digests.extend(records.iter().map(|record| record.digest));
        }
        Ok(digests)
    }

    fn search(&mut self, job: &Job, on_batch: OnBatch) -> Result<()> {
        self.load(job.epoch)?;
        let mut started = 0;
        let mut stopping = false;
        let mut idle: Vec<usize> = (0..self.lanes).rev().collect();
        let mut busy = VecDeque::new();
        loop {
            while !stopping
                && started < job.nonce_count.0
                && let Some(lane) = idle.pop()
            {
                let count = (self.batch as u64).min(job.nonce_count.0 - started) as usize;
                let first = job.nonce_start.0 + started;
                let nonces = Nonces::Search { first, count, target: &job.target.0 };
                busy.push_back(InFlight {
                    lane,
                    first_nonce: first,
                    rows: count,
                    began: Instant::now(),
                });
                self.pipeline.submit(lane, &Batch { challenge: &job.challenge.0, nonces })?;
                started += count as u64;
            }
            let Some(batch) = busy.pop_front() else { return Ok(()) };
            let records = self.collect(batch.lane, batch.rows)?;
            idle.push(batch.lane);
            if batch.rows == self.batch && self.sizing == Sizing::Adaptive {
                self.resize(batch.began.elapsed());
            }
            if let Some(monitor) = &self.monitor {
                monitor.count(batch.rows as u64, job.label);
            }
            // A batch that was in flight when the job was stopped is waited for and dropped.
            if stopping {
                continue;
            }
            let winner = |record: &Record| Winner {
                nonce: batch.first_nonce + record.row as u64,
                digest: record.digest,
            };
            let winners: Vec<_> = records.iter().map(winner).collect();
            stopping = on_batch(batch.rows as u64, &winners).is_break();
        }
    }

    fn sensors(&mut self) -> Sensors {
        let used_by_others = self.other_programs.as_mut().and_then(OtherPrograms::are_computing);
        let readings = self.monitor.as_ref().map(Monitor::sensors).unwrap_or_default();
        Sensors { used_by_others, ..readings }
    }

    fn stress(&mut self, on_step: &dyn Fn()) -> Result<Stress> {
        self.loaded = None;
        let case = stress::Case::new(stress::ROWS, stress::SHAPE);
        on_step();
        let factors = self.pipeline.encoding().factors_of(&case);
        let products = self.pipeline.product(&factors, stress::SHAPE)?;
        on_step();
        let stress = case.compare(&products);
        Ok(stress.merge(self.soak(Profile::V01, on_step)?))
    }

    fn stages(&mut self, epoch: EpochId) -> Result<Vec<Stage>> {
        self.load(epoch)?;
        let nonces = Nonces::Search { first: 0, count: self.batch, target: &[0; 32] };
        let mut stages: Vec<Stage> = Vec::new();
        for step in self.pipeline.time_steps(&Batch { challenge: &[0; 32], nonces })? {
            match stages.iter_mut().find(|stage| stage.name == step.name) {
                Some(stage) => stage.seconds += step.seconds,
                None => stages.push(step),
            }
        }
        Ok(stages)
    }
}
