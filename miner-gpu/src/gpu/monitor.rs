//! Watches a card's sensors beside mining, and writes the `--gpu-samples` file.

use std::{
    fs::File,
    path::Path,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::Serialize;
use zpu_support::time::unix_ms;

use super::{
    Gpu,
    sensors::{self, Reader, Reading},
};
use crate::{
    engine::{Decimal, Label, Progress, Sensors, Status},
    error::{Error, Result, spawn},
    line,
};

const INTERVAL: Duration = Duration::from_secs(1);

/// The cost of sampling is judged on this many samples at a time.
const SAMPLES_PER_COST_CHECK: usize = 15;

/// What the mining thread and the sampling thread share.
#[derive(Default)]
struct Readout {
    /// The attempts since the last sample.
    attempts: u64,
    label: Option<Label>,
    latest: Reading,
}

impl Readout {
    /// The attempts since the last call, and the label of the latest job.
    fn take_work(&mut self) -> (u64, Option<Label>) {
        (std::mem::take(&mut self.attempts), self.label)
    }
}

/// One line of the file.
#[derive(Serialize)]
struct Sample<'a> {
    time_ms: u64,
    run_id: &'a str,
    device: usize,
    #[serde(flatten)]
    reading: &'a Reading,
    attempts_per_s: f64,
    joules_per_attempt: Option<f64>,
    height: Option<u64>,
    work_id: Option<Decimal>,
    sample_s: f64,
}

/// Samples a card on a thread of its own, which ends when this is dropped.
pub(super) struct Monitor {
    shared: Arc<Mutex<Readout>>,
    /// Nothing is sent. The thread ends when the channel closes.
    _running: mpsc::Sender<()>,
}

/// The `--gpu-samples` file, and what writing it has cost lately.
struct SampleLog {
    /// `None` if no file is wanted, or once a write has failed.
    file: Option<File>,
    interval: Duration,
    costs: Vec<Duration>,
    has_warned: bool,
}

impl SampleLog {
    /// Writes a sample whose readings took `cost`.
    fn write(&mut self, sample: &Sample, cost: Duration) {
        let Some(file) = &mut self.file else { return };
        // Each line is one write, so that the workers of several cards can share the file.
        if let Err(error) = line::write(file, sample) {
            tracing::warn!("no more GPU samples are written: {error}");
            self.file = None;
        }
        self.costs.push(cost);
        if self.costs.len() < SAMPLES_PER_COST_CHECK {
            return;
        }
        if !self.has_warned
            && let Some(median) = too_costly(&mut self.costs, self.interval)
        {
            tracing::warn!("GPU samples are too costly: the median one takes {median:.0?}");
            self.has_warned = true;
        }
        self.costs.clear();
    }
}

/// The median of what samples took, if that is over 50 ms or 5% of the interval.
fn too_costly(costs: &mut [Duration], interval: Duration) -> Option<Duration> {
    costs.sort_unstable();
    let median = *costs.get(costs.len() / 2)?;
    let limit = Duration::from_millis(50).min(interval / 20);
    if median > limit { Some(median) } else { None }
}

impl Monitor {
    /// `None` if the card has no sensors and no file is wanted.
    pub(super) fn start(
        gpu: &Gpu,
        file: Option<&Path>,
        progress: Progress,
    ) -> Result<Option<Self>> {
        let file = file.map(open_samples).transpose()?;
        let reader = match (sensors::reader(gpu), &file) {
            (Ok(reader), _) => reader,
            (Err(_), None) => return Ok(None),
            (Err(why), Some(_)) => {
                progress(Status::note(format!(
                    "the samples will have rates but no readings, as {why}"
                )));
                Box::new(Reading::default)
            }
        };
        Self::watch(gpu.index, reader, file, INTERVAL).map(Some)
    }

    fn watch(
        device: usize,
        reader: Reader,
        file: Option<File>,
        interval: Duration,
    ) -> Result<Self> {
        let (running, stopped) = mpsc::channel();
        let monitor = Self { shared: Arc::default(), _running: running };
        monitor.shared.lock().latest = reader();
        let shared = monitor.shared.clone();
        let run_id = format!("{:016x}", fastrand::u64(..));
        let mut last = Instant::now();
        let mut log = SampleLog { file, interval, costs: Vec::new(), has_warned: false };
        spawn("gpu-monitor", move || {
            while stopped.recv_timeout(interval.saturating_sub(last.elapsed()))
                == Err(RecvTimeoutError::Timeout)
            {
                let began = Instant::now();
                let (attempts, label) = shared.lock().take_work();
                let attempts_per_s = attempts as f64 / (began - last).as_secs_f64();
                last = began;
                let reading = reader();
                let cost = began.elapsed();
                shared.lock().latest = reading.clone();
                let joules_per_attempt = match reading.power_w {
                    Some(watts) if attempts > 0 => Some(watts / attempts_per_s),
                    _ => None,
                };
                let sample = Sample {
                    time_ms: unix_ms(),
                    run_id: &run_id,
                    device,
                    reading: &reading,
                    attempts_per_s,
                    joules_per_attempt,
                    height: label.map(|label| label.height.0),
                    work_id: label.map(|label| label.work_id),
                    sample_s: cost.as_secs_f64(),
                };
                log.write(&sample, cost);
            }
        })?;
        Ok(monitor)
    }

    /// Adds finished attempts to the next sample.
    pub(super) fn count(&self, attempts: u64, label: Option<Label>) {
        let mut shared = self.shared.lock();
        shared.attempts += attempts;
        shared.label = label;
    }

    pub(super) fn latest(&self) -> Reading {
        self.shared.lock().latest.clone()
    }

    pub(super) fn sensors(&self) -> Sensors {
        let Reading { power_w, temperature_c, fan_percent, .. } = self.latest();
        Sensors { power_w, temperature_c, fan_percent, used_by_others: None }
    }
}

pub(crate) fn open_samples(path: &Path) -> Result<File> {
    let action = format!("open {} for --gpu-samples", path.display());
    File::options().create(true).append(true).open(path).map_err(Error::system(action))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_joins_readings_with_the_work_done_since_the_last() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let reader = Box::new(|| Reading { power_w: Some(600.0), ..Reading::default() });
        let samples = Some(open_samples(file.path()).unwrap());
        let monitor = Monitor::watch(3, reader, samples, Duration::from_millis(10)).unwrap();
        monitor.count(5000, Some(Label { height: Decimal(12), work_id: Decimal(u64::MAX) }));
        let busy = (0..6000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            let text = std::fs::read_to_string(&file).unwrap();
            let mut samples = text
                .lines()
                .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
            samples.find(|sample| sample["attempts_per_s"] != 0.0)
        });
        let sample = busy.unwrap();
        let watts = sample["joules_per_attempt"].as_f64().unwrap()
            * sample["attempts_per_s"].as_f64().unwrap();
        assert!((watts - 600.0).abs() < 1e-6);
        assert_eq!((&sample["device"], &sample["height"]), (&3.into(), &12.into()));
        assert_eq!(sample["work_id"], "18446744073709551615");
        assert_eq!(monitor.sensors().power_w, Some(600.0));
    }

    #[test]
    fn cost_is_judged_by_the_median_against_both_limits() {
        let judge = |costs: [u64; 3], interval| {
            too_costly(&mut costs.map(Duration::from_millis), Duration::from_millis(interval))
        };
        assert_eq!(judge([900, 50, 1], 1000), None);
        assert_eq!(judge([51, 1, 60], 9000), Some(Duration::from_millis(51)));
        assert_eq!(judge([11, 11, 11], 200), Some(Duration::from_millis(11)));
    }
}
