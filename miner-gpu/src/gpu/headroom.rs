//! Fits a batch into a card's free memory, leaving room for other programs.

use std::time::Duration;

use zpu_pow::Profile;

use super::pipeline::{BatchSteps, LANES, RECORD_BYTES};
use crate::{
    engine::{Progress, Status},
    error::{Error, Result},
    settings::MiningSettings,
    size::ByteSize,
};

/// Allowed for kernels, graphs and the driver's rounding of each allocation.
pub(super) const SLACK: u64 = 128 << 20;

const MIB: u64 = 1 << 20;

/// How often a full card is asked for its free memory.
const POLL: Duration = Duration::from_secs(2);

/// A full card is asked this many times, which takes ten minutes.
const POLLS: u32 = 300;

/// A device's memory, in bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Memory {
    pub free: u64,
    pub total: u64,
}

impl Memory {
    /// What is to be left free. The default would leave a small card nothing to mine in, so it is
    /// at most a quarter of the card.
    fn headroom(self, settings: &MiningSettings) -> ByteSize {
        let quarter = ByteSize(self.total / 4 / MIB * MIB);
        settings.headroom.unwrap_or(settings.headroom().min(quarter))
    }
}

/// The memory that a path needs, and the batch that it would like.
pub(super) struct MemoryNeed {
    /// The bytes that it needs whatever the batch, and those that each row adds.
    pub fixed: u64,
    pub per_row: u64,
    /// The steps in which the batch shrinks if it must.
    pub steps: BatchSteps,
    /// The rows of the batch that it would like.
    pub wanted: usize,
}

impl MemoryNeed {
    /// The need of a fused path whose lanes take turns on one queue, and so share two buffers of
    /// operands.
    pub(super) fn of_one_queue(batch: usize, granule: usize) -> Self {
        // The production profile is the largest. A lane has a nonce for each row, and a record on
        // the device and on the host.
        let profile = Profile::V01;
        let row = 2 * profile.hidden as usize + LANES * (8 + 2 * RECORD_BYTES);
        Self {
            fixed: profile.macs_per_attempt() + SLACK,
            per_row: row as u64,
            steps: BatchSteps { granule, whole_waves: granule },
            wanted: batch.next_multiple_of(granule),
        }
    }

    /// [`Self::fit_batch`], with a default headroom that suits the size of the device's memory.
    pub(super) fn fit_batch_in(
        &self,
        memory: impl Fn() -> Result<Memory>,
        settings: &MiningSettings,
        progress: Progress,
    ) -> Result<usize> {
        let headroom = memory()?.headroom(settings);
        self.fit_batch(headroom, || Ok(memory()?.free), std::thread::sleep, progress)
    }

    /// The largest batch up to the wanted one that leaves `headroom`. Waits if none does.
    pub(super) fn fit_batch(
        &self,
        headroom: ByteSize,
        mut free_memory: impl FnMut() -> Result<u64>,
        mut sleep: impl FnMut(Duration),
        progress: Progress,
    ) -> Result<usize> {
        let mut why = String::new();
        for _ in 0..POLLS {
            let free = free_memory()?;
            let for_rows = free.saturating_sub(headroom.0 + self.fixed);
            let fits = (for_rows / self.per_row).min(self.wanted as u64) as usize;
            let rows = if fits == self.wanted { fits } else { self.steps.round_down(fits) };
            let free_mib = free / MIB;
            if rows > 0 {
                if rows < self.wanted {
                    let message = format!(
                        "batches are {rows} attempts instead of {}, to leave {headroom} of the \
                         {free_mib} MiB that are free",
                        self.wanted
                    );
                    progress(Status::note(message));
                }
                return Ok(rows);
            }
            let needed = (self.fixed + self.per_row * self.steps.granule as u64).div_ceil(MIB);
            why = format!(
                "{free_mib} MiB are free, and mining needs {needed} MiB beyond the --headroom of \
                 {headroom}"
            );
            progress(Status {
                wants_memory: true,
                ..Status::note(format!("waiting for GPU memory: {why}"))
            });
            sleep(POLL);
        }
        Err(Error::Device(format!("gave up waiting for GPU memory after 10 minutes: {why}")))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// The batch, the time slept and what was said, as free memory goes through these values.
    fn settle(free: &[u64]) -> (Result<usize>, Duration, Vec<String>) {
        let need = MemoryNeed {
            fixed: 100 * MIB,
            per_row: MIB,
            steps: BatchSteps { granule: 256, whole_waves: 768 },
            wanted: 1024,
        };
        let mut readings = free.iter().chain(std::iter::repeat(&free[free.len() - 1]));
        let mut slept = Duration::ZERO;
        let said = RefCell::new(Vec::new());
        let rows = need.fit_batch(
            ByteSize(2048 * MIB),
            || Ok(readings.next().unwrap() * MIB),
            |time| slept += time,
            &|status| said.borrow_mut().push(status.message),
        );
        (rows, slept, said.into_inner())
    }

    #[test]
    fn the_batch_shrinks_to_leave_the_headroom() {
        assert_eq!(settle(&[2148 + 1024]), (Ok(1024), Duration::ZERO, vec![]));
        let (rows, _, said) = settle(&[2148 + 1023]);
        assert_eq!(rows, Ok(768));
        assert!(said[0].contains("768 attempts instead of 1024"));
    }

    #[test]
    fn a_small_card_mines_under_the_default_and_a_given_headroom_is_kept() {
        let batch = |total: u64, free: u64, headroom: Option<u64>| {
            let headroom = headroom.map(|mebibytes| ByteSize(mebibytes * MIB));
            let settings = MiningSettings { headroom, ..MiningSettings::default() };
            let memory = || Ok(Memory { free: free * MIB, total: total * MIB });
            let refuse_to_wait = |status: Status| assert!(!status.wants_memory, "{status:?}");
            MemoryNeed::of_one_queue(8192, 32)
                .fit_batch_in(memory, &settings, &refuse_to_wait)
                .unwrap()
        };
        assert_eq!(batch(2048, 1500, None), 8192);
        // 200 MiB hold the weights, the slack and 2,848 rows of 8,352 bytes.
        assert_eq!(batch(2048, 512 + 200, None), 2848);
        assert_eq!(batch(16_384, 2048 + 200, None), 2848);
        assert_eq!(batch(2048, 1024 + 200, Some(1024)), 2848);
    }

    #[test]
    fn a_full_card_is_waited_for_but_not_for_ever() {
        let (rows, slept, said) = settle(&[0, 2148 + 255, 2148 + 256]);
        assert_eq!((rows, slept), (Ok(256), 2 * POLL));
        assert!(
            said[1].contains(
                "2403 MiB are free, and mining needs 356 MiB beyond the --headroom of 2GiB"
            )
        );
        let (rows, slept, _) = settle(&[1000]);
        assert!(rows.unwrap_err().to_string().contains("1000 MiB are free"));
        assert_eq!(slept, Duration::from_secs(600));
    }
}
