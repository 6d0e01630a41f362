//! Mines on the CPU's threads, in batches short enough for new work to be taken up quickly.

use std::time::{Duration, Instant};

use zpu_pow::{Attempt, Epoch, Profile};

use crate::{
    engine::{Engine, EpochId, Info, Job, OnBatch, Winner, own_info, prefetch::CpuEpochs},
    error::{Error, Result},
    settings::MiningSettings,
};

/// A batch cannot be interrupted, and a new tip must be taken up within 250 ms.
const BATCH_TIME: Duration = Duration::from_millis(120);

/// Attempts a thread in the first batch, before any speed is known.
const FIRST_BATCH: usize = 8;

/// Whose turn it is when mining and other threads want the same core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Normal,
    /// Behind verification and the network.
    Low,
}

pub(crate) struct CpuEngine {
    threads: rayon::ThreadPool,
    fixed_batch: Option<usize>,
    /// The batch that is expected to last [`BATCH_TIME`].
    timed_batch: usize,
    epochs: CpuEpochs,
}

impl CpuEngine {
    pub(crate) fn new(settings: &MiningSettings, priority: Priority) -> Result<Self> {
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(settings.threads())
            .thread_name(|index| format!("cpu-miner-{index}"))
            .start_handler(move |_| {
                // Only Linux keeps a niceness for each thread. If it refuses, mining still works.
                #[cfg(target_os = "linux")]
                if priority == Priority::Low {
                    let _ = rustix::process::nice(5);
                }
                let _ = priority;
            })
            .build()
            .map_err(Error::system("start the mining threads"))?;
        Ok(Self {
            timed_batch: FIRST_BATCH * settings.threads(),
            threads,
            fixed_batch: settings.batch,
            epochs: CpuEpochs::default(),
        })
    }

    fn run(
        &self,
        epoch: &Epoch,
        challenge: [u8; 32],
        nonces: impl Iterator<Item = u64>,
    ) -> Vec<[u8; 32]> {
        let attempts: Vec<_> = nonces.map(|nonce| Attempt { challenge, nonce }).collect();
        self.threads.install(|| epoch.digests(&attempts))
    }

    /// The next batch: as large as is efficient, but not slow to interrupt, and no larger than the
    /// number of attempts that a win is expected to take.
    fn batch(&self, epoch: &Epoch, job: &Job) -> usize {
        self.fixed_batch.unwrap_or_else(|| {
            let efficient = epoch.batch_per_thread() * self.threads.current_num_threads();
            let [a, b, c, d, ..] = job.target.0;
            let to_win = (1u64 << 32) / (u64::from(u32::from_be_bytes([a, b, c, d])) + 1);
            let useful = if job.stop_on_found { to_win } else { u64::MAX };
            (efficient.min(self.timed_batch) as u64).min(useful) as usize
        })
    }

    fn retime(&mut self, batch: usize, took: Duration) {
        let fits = (batch as f64 * BATCH_TIME.div_duration_f64(took)) as usize;
        // Small batches are slower for each attempt, so only one that overran argues for less.
        let size = if took > BATCH_TIME { fits } else { fits.max(self.timed_batch) };
        self.timed_batch = size.max(FIRST_BATCH * self.threads.current_num_threads());
    }
}

impl Engine for CpuEngine {
    fn info(&self) -> Info {
        let threads = self.threads.current_num_threads();
        let name = format!("CPU, {threads} thread{}", if threads == 1 { "" } else { "s" });
        own_info("cpu", name, Epoch::new(Profile::DEV, [0; 32]).kernel_name().into(), None)
    }

    fn prepare(&mut self, epoch: EpochId) {
        self.epochs.prepare(epoch);
    }

    fn digests(
        &mut self,
        epoch: EpochId,
        challenge: &[u8; 32],
        nonces: &[u64],
    ) -> Result<Vec<[u8; 32]>> {
        let epoch = self.epochs.get(epoch);
        Ok(self.run(&epoch, *challenge, nonces.iter().copied()))
    }

    fn search(&mut self, job: &Job, on_batch: OnBatch) -> Result<()> {
        let epoch = self.epochs.get(job.epoch);
        let mut tried = 0;
        while tried < job.nonce_count.0 {
            let count = (self.batch(&epoch, job) as u64).min(job.nonce_count.0 - tried);
            let first = job.nonce_start.0 + tried;
            let nonces = first..=first + (count - 1);
            let began = Instant::now();
            let digests = self.run(&epoch, job.challenge.0, nonces.clone());
            self.retime(digests.len(), began.elapsed());
            let winners: Vec<_> = nonces
                .zip(digests)
                .filter(|(_, digest)| *digest < job.target.0)
                .map(|(nonce, digest)| Winner { nonce, digest })
                .collect();
            tried += count;
            if on_batch(count, &winners).is_break() {
                break;
            }
        }
        Ok(())
    }
}
