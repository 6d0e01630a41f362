//! The soak is the part of the stress check that runs a card as mining will.
//!
//! Selftest's few rows give each block one tile, on one stream, launched step by step. A race that
//! needs a second tile, a second stream or a graph would pass that, and stop the device later.

use std::{
    mem,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use zpu_pow::Profile;

use super::{GpuEngine, engine::Sizing, pipeline::LANES};
use crate::{
    engine::{Engine, EpochId, Job, random_hash, stress::Stress},
    error::Result,
};

/// Each lane launches its first full batch step by step, records its second, and replays its third.
const FULL_ROUNDS: usize = 3;

/// A batch is checked at its full size unless that would take longer than this, which is ten
/// times what mining lets a batch take.
const LONGEST_BATCH: Duration = Duration::from_secs(1);

impl GpuEngine {
    /// Runs large batches on every lane with a target that every nonce meets, and compares each
    /// digest with that of the same nonce in one of the smallest batches.
    pub(super) fn soak(&mut self, profile: Profile, on_step: &dyn Fn()) -> Result<Stress> {
        if !self.pipeline.needs_soak() {
            return Ok(Stress::default());
        }
        let mut job = Job::for_trial(EpochId::new(profile, random_hash()), [0xff; 32]);
        self.load(job.epoch)?;
        let rows = self.affordable_batch(&job)?;
        job.nonce_count.0 = (LANES * rows) as u64;
        let mut stress = Stress::default();
        let rounds = if rows == self.pipeline.capacity() { FULL_ROUNDS } else { 1 };
        for _ in 0..rounds {
            stress = stress.merge(self.compare(&job, rows, on_step)?);
            job.nonce_start.0 += job.nonce_count.0;
        }
        Ok(stress)
    }

    /// Does something with batches of exactly this size.
    fn with_batch<T>(&mut self, rows: usize, action: impl FnOnce(&mut Self) -> T) -> T {
        let batch_before = mem::replace(&mut self.batch, rows);
        let sizing_before = mem::replace(&mut self.sizing, Sizing::Fixed);
        let result = action(self);
        self.batch = batch_before;
        self.sizing = sizing_before;
        result
    }

    /// The largest batch that takes no more than [`LONGEST_BATCH`], unless the size is fixed.
    fn affordable_batch(&mut self, job: &Job) -> Result<usize> {
        let granule = self.pipeline.granule();
        let capacity = self.pipeline.capacity();
        if self.sizing == Sizing::Fixed {
            return Ok(capacity);
        }
        let nonces: Vec<u64> = (0..granule as u64).collect();
        let mut time_granule = || {
            let began = Instant::now();
            self.digests(job.epoch, &job.challenge.0, &nonces).map(|_| began.elapsed())
        };
        // The first may have to load kernels.
        let time = time_granule()?.min(time_granule()?);
        let granules = LONGEST_BATCH.div_duration_f64(time) as usize;
        Ok(granules.saturating_mul(granule).clamp(granule, capacity))
    }

    /// Runs a job in batches of `rows` and again in the smallest batches, and compares the digests.
    fn compare(&mut self, job: &Job, rows: usize, on_step: &dyn Fn()) -> Result<Stress> {
        let first = job.nonce_start.0;
        let count = job.nonce_count.0;
        let mut found = vec![None; count as usize];
        self.with_batch(rows, |engine| {
            engine.search(job, &mut |_, winners| {
                on_step();
                for winner in winners {
                    found[(winner.nonce - first) as usize] = Some(winner.digest);
                }
                ControlFlow::Continue(())
            })
        })?;

        let nonces: Vec<u64> = (first..first + count).collect();
        let granule = self.pipeline.granule();
        let mut expected = Vec::new();
        for nonces in nonces.chunks(rows) {
            let small = |engine: &mut Self| engine.digests(job.epoch, &job.challenge.0, nonces);
            expected.extend(self.with_batch(granule, small)?);
            on_step();
        }
        let wrong: Vec<_> =
            (0..expected.len()).filter(|&index| found[index] != Some(expected[index])).collect();
        let describe = |index: &usize| {
            let row = index % rows;
            let stream = index / rows;
            format!(
                "the digest of row {row} of {rows} on stream {stream} is not what a batch of {granule} gives"
            )
        };
        Ok(Stress {
            mismatches: wrong.len(),
            compared: expected.len(),
            first_mismatch: wrong.first().map(describe),
        })
    }
}
