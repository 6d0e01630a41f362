//! Decides how long one worker's jobs last, and how often it is spot-checked.

use std::time::{Duration, Instant};

use crate::engine::{
    CANCEL, Info,
    sizer::{JobSizer, JobTimes},
};

/// A worker's unfinished jobs are planned to last at most this long together, however long its
/// fixed time is. A node forgets its work after 30 s, and a winner that came later would be lost.
const MAX_OUTSTANDING_TIME: Duration = Duration::from_secs(24);

/// The time between two spot checks is this many times what the last one took.
const SPOT_CHECK_SPACING: u32 = 100;

/// The longest time between two spot checks, so that a worker cannot escape them by being slow.
const LONGEST_UNCHECKED: Duration = Duration::from_secs(120);

/// New tips are counted over about this many seconds.
const TIP_MEMORY_S: f64 = 300.0;

/// The pace of one worker on one profile.
pub(super) struct Pace {
    pub profile: u32,
    /// The job time that `--job-secs` asks for.
    wanted: Duration,
    sizer: JobSizer,
    can_cancel: bool,
    /// The seconds of recent jobs, and the blocks that others found during them. Both sums decay
    /// over [`TIP_MEMORY_S`].
    seconds: f64,
    tips: f64,
    last_spot_check: Option<Instant>,
    spot_check_time: Duration,
    /// The job time that the operator was last told of.
    announced: Duration,
}

impl Pace {
    pub(super) fn new(profile: u32, wanted: Duration, worker: &Info) -> Self {
        let can_cancel = worker.offers(CANCEL);
        // A worker that can cancel has two jobs outstanding.
        let longest = if can_cancel { MAX_OUTSTANDING_TIME / 2 } else { MAX_OUTSTANDING_TIME };
        Self {
            profile,
            wanted,
            sizer: JobSizer::new(JobTimes { wanted: wanted.min(longest), longest }, worker.batch),
            can_cancel,
            seconds: 0.0,
            tips: 0.0,
            last_spot_check: None,
            spot_check_time: Duration::ZERO,
            announced: wanted,
        }
    }

    pub(super) fn next_size(&mut self) -> u64 {
        self.sizer.next_size()
    }

    pub(super) fn job_time(&self) -> Duration {
        self.sizer.job_time()
    }

    pub(super) fn shortest_job(&self) -> Duration {
        self.sizer.shortest_job()
    }

    /// Learns from a job, during which others found `tips` blocks.
    pub(super) fn record(&mut self, attempts: u64, seconds: f64, tips: u64) {
        let kept = (-seconds / TIP_MEMORY_S).exp();
        self.seconds = self.seconds * kept + seconds.min(TIP_MEMORY_S);
        self.tips = self.tips * kept + tips as f64;
        if !self.can_cancel {
            self.sizer.set_longest(self.best_uncancellable_job());
        }
        self.sizer.record(attempts, seconds);
    }

    /// The job time that wastes the least, for a worker that finishes its job even after a new tip.
    ///
    /// With tips T apart, a job of length L loses the share L / 2T to stale work, and F / L to its
    /// fixed time F. The sum is least when L is the square root of 2FT.
    fn best_uncancellable_job(&self) -> Duration {
        let fixed = self.sizer.fixed_time().as_secs_f64();
        let best = (2.0 * fixed * self.seconds / self.tips).sqrt();
        // Before any tip has been seen, `best` is infinite or not a number.
        match Duration::try_from_secs_f64(best) {
            Ok(best) => best.min(MAX_OUTSTANDING_TIME),
            Err(_) => MAX_OUTSTANDING_TIME,
        }
    }

    /// Why jobs are longer than was asked for, each time that their length has doubled.
    pub(super) fn take_notice(&mut self) -> Option<String> {
        let job_time = self.job_time();
        if job_time < 2 * self.announced {
            return None;
        }
        self.announced = job_time;
        let fixed = self.sizer.fixed_time().as_secs_f64();
        let planned = job_time.as_secs_f64();
        let wanted = self.wanted.as_secs_f64();
        Some(format!(
            "every job costs it {fixed:.2} s however small, so its jobs last up to {planned:.1} s \
             instead of the {wanted} s of --job-secs"
        ))
    }

    /// Whether to follow the job that is being started with a spot check. At low difficulty jobs
    /// last a millisecond, and checking each would swamp the CPU.
    pub(super) fn take_spot_check(&mut self) -> bool {
        let spacing = (self.spot_check_time * SPOT_CHECK_SPACING).min(LONGEST_UNCHECKED);
        let due =
            self.last_spot_check.is_none_or(|last| last.elapsed() >= spacing.max(self.wanted / 4));
        if due {
            self.last_spot_check = Some(Instant::now());
        }
        due
    }

    pub(super) fn record_spot_check(&mut self, took: Duration) {
        self.spot_check_time = took;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pace(extensions: &[&str]) -> Pace {
        let extensions = extensions.iter().map(|&name| name.into()).collect();
        Pace::new(1, Duration::from_millis(500), &Info { extensions, ..Info::default() })
    }

    /// The job time of a worker with a fixed 0.6 s, when others find a block every `block_s`.
    fn settled(mut pace: Pace, block_s: f64) -> f64 {
        let mut clock = 0.0;
        for _ in 0..200 {
            let attempts = pace.next_size();
            let seconds = 0.6 + attempts as f64 / 113.0;
            let tips = ((clock + seconds) / block_s) as u64 - (clock / block_s) as u64;
            pace.record(attempts, seconds, tips);
            clock += seconds;
        }
        assert!(
            pace.take_notice().unwrap().contains("costs it 0.60 s") && pace.take_notice().is_none()
        );
        pace.job_time().as_secs_f64()
    }

    #[test]
    fn jobs_are_shorter_where_they_cannot_be_cancelled_and_tips_come_often() {
        assert_eq!(settled(pace(&[]), f64::INFINITY).round(), 15.0);
        assert_eq!(settled(pace(&[CANCEL]), 10.0).round(), 12.0);
        assert!((3.3..3.7).contains(&settled(pace(&[]), 10.0)));
    }

    #[test]
    fn the_jobs_in_hand_end_before_a_node_forgets_their_work() {
        for (extensions, in_hand) in [(&[][..], 1), (&[CANCEL], 2)] {
            let mut pace = pace(extensions);
            for _ in 0..50 {
                let attempts = pace.next_size();
                pace.record(attempts, 7.0 + attempts as f64 / 100.0, 0);
            }
            assert_eq!(in_hand * pace.job_time(), Duration::from_secs(24));
        }
    }

    #[test]
    fn costly_spot_checks_are_spaced_out_but_not_for_ever() {
        let is_due = |cost_s: f64, since_s: u64| {
            let mut pace = pace(&[]);
            pace.last_spot_check = Instant::now().checked_sub(Duration::from_secs(since_s));
            pace.record_spot_check(Duration::from_secs_f64(cost_s));
            pace.take_spot_check()
        };
        assert_eq!(
            [is_due(0.001, 1), is_due(0.6, 30), is_due(0.6, 60), is_due(20.0, 120)],
            [true, false, true, true]
        );
    }
}
