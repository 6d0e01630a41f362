//! Times one layer, or the whole pipeline, on a warm card, with its sensors beside it.

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use zpu_pow::{LayerShape, Profile, operand};

use super::{
    GpuEngine, encoding::Factors, engine::Sizing, monitor::Monitor, pipeline::LANES,
    sensors::Reading,
};
use crate::{
    engine::{Engine, EpochId, Job, Progress, Status, random_hash},
    error::{Error, Result},
    statistics,
};

/// Launches go in bursts that last at least this long, so that the wait after each hardly counts.
const BURST: Duration = Duration::from_millis(100);

/// What a layer's operands are drawn from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operands {
    /// ±1 to ±16, as in mining.
    Usual,
    Zeros,
    /// The usual with 16 added, which has fewer bits that change.
    Offset,
    /// The sum of two of the usual, as in Strassen's products.
    Sums,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Workload {
    /// A hidden layer on a full batch.
    Layer(Operands),
    /// The seven products, each half as high, wide and deep, that Strassen has for such a layer.
    Strassen,
    /// Whole attempts, on so many streams.
    Pipeline { streams: u8 },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub workload: Workload,
    /// How long to measure for, after a fifth of that to warm up.
    pub ms: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timing {
    pub batch: usize,
    pub multiprocessors: u32,
    /// For a pipeline, attempts a second.
    pub rows_per_s: f64,
    /// Multiplications and additions a second, in trillions.
    pub tops: f64,
    /// Means over the run, where the card reports them.
    pub sm_clock_mhz: Option<f64>,
    pub power_w: Option<f64>,
    /// All that held the clock down at some time in it.
    pub throttle_reasons: BTreeSet<String>,
}

impl Operands {
    fn draw(self, count: usize) -> Vec<i8> {
        let mut random = fastrand::Rng::new();
        let mut usual = || operand(random.u8(..));
        let one = |_| match self {
            Self::Usual => usual(),
            Self::Zeros => 0,
            Self::Offset => usual() + 16,
            Self::Sums => usual() + usual(),
        };
        (0..count).map(one).collect()
    }
}

/// Counts the work that is done between the end of the warm-up and the end of the run.
struct Stopwatch<'a> {
    warm_up: Duration,
    length: Duration,
    monitor: Option<&'a Monitor>,
    progress: Progress<'a>,
    /// When the warm-up began, and once that is over, when the run began.
    began: Instant,
    is_warm: bool,
    /// The rows that the run has finished, and the time that they took.
    done: u64,
    elapsed: Duration,
    readings: Vec<Reading>,
}

impl Stopwatch<'_> {
    /// Takes work that has just been finished. Returns whether to go on.
    fn lap(&mut self, done: u64) -> bool {
        (self.progress)(Status::note("timing".into()));
        if self.is_warm {
            self.done += done;
            self.elapsed = self.began.elapsed();
            self.readings.extend(self.monitor.map(Monitor::latest));
        } else if self.began.elapsed() >= self.warm_up {
            self.is_warm = true;
            self.began = Instant::now();
        }
        self.elapsed < self.length
    }

    fn mean(&self, value: impl Fn(&Reading) -> Option<f64>) -> Option<f64> {
        let values: Vec<f64> = self.readings.iter().filter_map(value).collect();
        statistics::mean(&values)
    }
}

impl GpuEngine {
    /// Times a workload. The engine is not fit for mining afterwards.
    pub(crate) fn probe(&mut self, probe: Probe, progress: Progress) -> Result<Timing> {
        let Probe { workload, ms } = probe;
        let not_native = || Error::Usage("only CUDA and HIP paths can be tuned".into());
        let multiprocessors = self.pipeline.streams().ok_or_else(not_native)?.multiprocessors;
        let batch = self.pipeline.capacity();
        let length = Duration::from_millis(ms.into());
        let monitor = self.monitor.take();
        let mut watch = Stopwatch {
            warm_up: length / 5,
            length,
            monitor: monitor.as_ref(),
            progress,
            began: Instant::now(),
            is_warm: false,
            done: 0,
            elapsed: Duration::ZERO,
            readings: Vec::new(),
        };
        let width = Profile::V01.hidden as usize;
        let macs_per_row = match workload {
            Workload::Layer(operands) => self.time_layer(batch, width, operands, &mut watch)?,
            Workload::Strassen => {
                let rows = (7 * batch / 2).next_multiple_of(self.pipeline.granule());
                self.time_layer(rows, width / 2, Operands::Sums, &mut watch)?
            }
            Workload::Pipeline { streams } => self.time_pipeline(streams.into(), &mut watch)?,
        };
        let rows_per_s = watch.done as f64 / watch.elapsed.as_secs_f64();
        let reasons = watch.readings.iter().flat_map(|reading| reading.throttle_reasons.clone());
        Ok(Timing {
            batch,
            multiprocessors,
            rows_per_s,
            tops: 2.0 * rows_per_s * macs_per_row as f64 / 1e12,
            sm_clock_mhz: watch.mean(|reading| reading.sm_clock_mhz.map(f64::from)),
            power_w: watch.mean(|reading| reading.power_w),
            throttle_reasons: reasons.flatten().collect(),
        })
    }

    /// Repeats a square layer until `watch` stops it. Returns the multiplications of one row.
    fn time_layer(
        &mut self,
        rows: usize,
        width: usize,
        operands: Operands,
        watch: &mut Stopwatch,
    ) -> Result<u64> {
        self.loaded = None;
        let encoding = self.pipeline.encoding();
        let factors = Factors {
            x: encoding.encode_all(operands.draw(rows * width)),
            w: encoding.encode_all(operands.draw(width * width)),
        };
        let shape = LayerShape { inputs: width, outputs: width, shift: Some(2) };
        // The launches in a burst. It is zero until the operands are on the card.
        let mut burst = 0;
        let mut burst_began = Instant::now();
        self.pipeline.repeat_layer(&factors, shape, &mut || {
            if burst == 0 {
                watch.began = Instant::now();
                burst = 1;
            } else if !watch.lap(burst * rows as u64) {
                return None;
            } else if burst_began.elapsed() < BURST {
                burst *= 2;
            }
            burst_began = Instant::now();
            Some(burst)
        })?;
        Ok((width * width) as u64)
    }

    /// Runs whole attempts until `watch` stops it. Returns the multiplications of one attempt.
    fn time_pipeline(&mut self, streams: usize, watch: &mut Stopwatch) -> Result<u64> {
        let mut job = Job::for_trial(EpochId::new(Profile::V01, random_hash()), [0; 32]);
        self.load(job.epoch)?;
        self.batch = self.pipeline.capacity();
        self.sizing = Sizing::Fixed;
        self.lanes = streams.clamp(1, LANES);
        job.nonce_count.0 = (self.batch * self.lanes) as u64;
        watch.began = Instant::now();
        loop {
            let burst_began = Instant::now();
            self.search(&job, &mut |_, _| ControlFlow::Continue(()))?;
            if !watch.lap(job.nonce_count.0) {
                return Ok(Profile::V01.macs_per_attempt());
            }
            if burst_began.elapsed() < BURST {
                job.nonce_count.0 *= 2;
            }
        }
    }
}
