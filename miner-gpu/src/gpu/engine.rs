//! Drives any GPU path: keeps its lanes full, sizes its batches and changes its weights.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use zpu_pow::Profile;

use super::{
    monitor::Monitor,
    pipeline::{Batch, LANES, Nonces, Pipeline, RECORD_BYTES, round_down},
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

pub(crate) struct GpuEngine {
    pub(super) pipeline: Box<dyn Pipeline>,
    info: Info,
    /// The rows of a batch: the capacity if the user fixed it, else what is quick enough.
    pub(super) batch: usize,
    pub(super) fixed: bool,
    /// The lanes that a search uses: all, unless a measurement wants fewer.
    pub(super) lanes: usize,
    pub(super) loaded: Option<EpochId>,
    next: Prefetch<Vec<Vec<u8>>>,
    pub(super) monitor: Option<Monitor>,
    /// Only with `--pause-when-busy`.
    pub other_programs: Option<OtherPrograms>,
}

impl GpuEngine {
    pub(crate) fn new(pipeline: Box<dyn Pipeline>, info: Info, fixed: bool) -> Self {
        let info = Info { batch: Some(pipeline.capacity() as u32), ..info };
        let batch = pipeline.capacity();
        Self {
            pipeline,
            info,
            batch,
            fixed,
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
            let derive = || encoding.weights(epoch.profile, epoch.epoch_seed.0);
            self.pipeline.load(epoch.profile, &self.next.take(epoch).unwrap_or_else(derive))?;
            if !self.fixed && old.is_none_or(|old| old.profile != epoch.profile) {
                self.batch = self.pipeline.granule();
            }
        }
        self.loaded = Some(epoch);
        Ok(())
    }

    /// The rows and digests that a lane's batch of `count` reported, in order of row.
    fn collect(&mut self, lane: usize, count: usize) -> Result<Vec<(usize, [u8; 32])>> {
        let bytes = self.pipeline.collect(lane)?;
        let parse = |&[a, b, c, d, ref digest @ ..]: &[u8; RECORD_BYTES]| {
            (u32::from_le_bytes([a, b, c, d]) as usize, *digest)
        };
        let (records, _) = bytes.as_chunks();
        let mut records: Vec<_> = records.iter().map(parse).collect();
        records.sort_unstable();
        if records.last().is_some_and(|(row, _)| *row >= count)
            || records.windows(2).any(|pair| pair[0].0 == pair[1].0)
        {
            return Err(Error::Inexact(
                "the GPU reported a row twice, or one outside its batch".into(),
            ));
        }
        Ok(records)
    }

    /// Learns from a full batch that took `took` from start to end, beside another.
    fn resize(&mut self, took: Duration) {
        let granule = self.pipeline.granule();
        let took = took / self.lanes as u32;
        let waves = self.pipeline.streams().map_or(granule, |streams| streams.rows_in_whole_waves);
        if took > BATCH_TIME {
            self.batch = round_down(self.batch / 2, waves, granule).max(granule);
        } else if took < BATCH_TIME / 3 {
            self.batch = round_down(self.batch * 2, waves, granule).min(self.pipeline.capacity());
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
            digests.extend(records.iter().map(|(_, digest)| digest));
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
                busy.push_back((lane, first, count, Instant::now()));
                self.pipeline.submit(lane, &Batch { challenge: &job.challenge.0, nonces })?;
                started += count as u64;
            }
            let Some((lane, first, count, began)) = busy.pop_front() else { return Ok(()) };
            let records = self.collect(lane, count)?;
            idle.push(lane);
            if count == self.batch && !self.fixed {
                self.resize(began.elapsed());
            }
            if let Some(monitor) = &self.monitor {
                monitor.count(count as u64, job.label);
            }
            // A batch that was in flight when the job was stopped is waited for and dropped.
            if stopping {
                continue;
            }
            let winner = |&(row, digest)| Winner { nonce: first + row as u64, digest };
            let winners: Vec<_> = records.iter().map(winner).collect();
            stopping = on_batch(count as u64, &winners).is_break();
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
        let encoding = self.pipeline.encoding();
        let x = encoding.encode_all(case.x.clone());
        let w = encoding.encode_all(case.w.clone());
        let products = self.pipeline.product(&x, &w, stress::SHAPE)?;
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
