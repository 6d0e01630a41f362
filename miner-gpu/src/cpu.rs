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

/// The attempts for each thread in the first batch, before any speed is known.
const FIRST_BATCH: usize = 8;

/// The scheduling priority of the mining threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Normal,
    /// Below that of the threads that verify blocks and serve the network.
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

    /// The size of the next batch. It is as large as is efficient, but not slow to interrupt. In a
    /// job that ends at its first winner, it is at most the attempts that a win is expected to
    /// take.
    fn next_batch_size(&self, epoch: &Epoch, job: &Job) -> u64 {
        if let Some(size) = self.fixed_batch {
            return size as u64;
        }
        let efficient = epoch.batch_per_thread() * self.threads.current_num_threads();
        let size = efficient.min(self.timed_batch) as u64;
        if job.stop_on_found { size.min(attempts_per_win(&job.target.0)) } else { size }
    }

    /// Updates [`Self::timed_batch`] from the time that a batch took.
    fn record_batch(&mut self, batch: usize, took: Duration) {
        let fits = (batch as f64 * BATCH_TIME.div_duration_f64(took)) as usize;
        // Each attempt is slower in a small batch, so the size shrinks only after a batch overran.
        let size = if took > BATCH_TIME { fits } else { fits.max(self.timed_batch) };
        self.timed_batch = size.max(FIRST_BATCH * self.threads.current_num_threads());
    }
}

/// The attempts that a win is expected to take, judged by the target's top 32 bits.
fn attempts_per_win(target: &[u8; 32]) -> u64 {
    let top_bits = u32::from_be_bytes([target[0], target[1], target[2], target[3]]);
    (1 << 32) / (u64::from(top_bits) + 1)
}

impl Engine for CpuEngine {
    fn info(&self) -> Info {
        let threads = self.threads.current_num_threads();
        let name = format!("CPU, {threads} thread{}", if threads == 1 { "" } else { "s" });
        let kernel = Epoch::new(Profile::DEV, [0; 32]).kernel_name().into();
        Info { device: Some(name), path: Some(kernel), ..own_info("cpu") }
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
            let count = self.next_batch_size(&epoch, job).min(job.nonce_count.0 - tried);
            let first = job.nonce_start.0 + tried;
            let nonces = first..=first + (count - 1);
            let began = Instant::now();
            let digests = self.run(&epoch, job.challenge.0, nonces.clone());
            self.record_batch(digests.len(), began.elapsed());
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
