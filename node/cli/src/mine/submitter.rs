//! Takes each winner from the worker pool to the node whose work it solves.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use parking_lot::Mutex;
use zpu_consensus::Hash;
use zpu_miner_gpu::{Solution, Verdict};

use super::source::Source;

/// Work changes about once a second, and a job lasts a minute at most.
const REMEMBERED_WORK: usize = 1024;

/// Where some work has come from.
#[derive(Clone)]
struct Origin {
    /// The worker pool's id for it.
    work_id: u64,
    source: Arc<dyn Source>,
    /// The node's id for it.
    job: String,
}

struct BlockCount {
    accepted: u64,
    /// Once so many are accepted, nothing more is submitted.
    limit: u64,
}

pub(super) struct Submitter {
    /// Newest first.
    recent: Mutex<VecDeque<Origin>>,
    /// It is locked for as long as a submission is under way.
    blocks: Mutex<BlockCount>,
}

impl Submitter {
    pub(super) fn new(max_blocks: Option<u64>) -> Arc<Self> {
        let blocks = BlockCount { accepted: 0, limit: max_blocks.unwrap_or(u64::MAX) };
        Arc::new(Self { recent: Mutex::default(), blocks: Mutex::new(blocks) })
    }

    /// Remembers where a job has come from, and gives it an id for the worker pool.
    pub(super) fn register(&self, source: Arc<dyn Source>, job: String) -> u64 {
        let mut recent = self.recent.lock();
        let work_id = recent.front().map_or(0, |last| last.work_id + 1);
        recent.push_front(Origin { work_id, source, job });
        recent.truncate(REMEMBERED_WORK);
        work_id
    }

    /// The worker pool calls this for one solution at a time.
    pub(super) fn submit(&self, solution: Solution) -> Verdict {
        let known =
            self.recent.lock().iter().find(|origin| origin.work_id == solution.work_id).cloned();
        let Some(Origin { source, job, .. }) = known else { return Verdict::Stale };
        let mut blocks = self.blocks.lock();
        if blocks.accepted >= blocks.limit {
            return Verdict::Stale;
        }
        let verdict = source.submit(&job, solution);
        if let Verdict::Accepted { block_hash } = verdict {
            blocks.accepted += 1;
            tracing::info!("found block {} ({})", solution.height, Hash(block_hash));
        }
        verdict
    }

    /// Waits for a submission that is under way, allows no further one, and returns how many blocks
    /// were accepted in all. It gives up if that submission has no answer by the `deadline`.
    pub(super) fn close(&self, deadline: Instant) -> Option<u64> {
        let mut blocks = self.blocks.try_lock_until(deadline)?;
        blocks.limit = blocks.accepted;
        Some(blocks.accepted)
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Barrier, thread, time::Duration};

    use super::*;
    use crate::mine::source::{Offer, SourceError};

    /// Meets the test once when it gets a block, and again before it accepts that.
    struct SlowNode(Barrier);

    impl Source for SlowNode {
        fn follow(&self, _: &dyn Fn(Offer) -> bool) -> Result<(), SourceError> {
            Ok(())
        }

        fn submit(&self, _: &str, _: Solution) -> Verdict {
            self.0.wait();
            self.0.wait();
            Verdict::Accepted { block_hash: [1; 32] }
        }
    }

    #[test]
    fn closing_counts_the_block_that_is_under_way_and_lets_no_other_follow() {
        let node = Arc::new(SlowNode(Barrier::new(2)));
        let submitter = Submitter::new(None);
        let work_id = submitter.register(node.clone(), "job".into());
        let solution = Solution { work_id, height: 1, nonce: 0, digest: [0; 32], device: 0 };
        thread::scope(|scope| {
            scope.spawn(|| submitter.submit(solution));
            node.0.wait();
            let before_the_answer = submitter.close(Instant::now());
            node.0.wait();
            assert_eq!(before_the_answer, None);
            assert_eq!(submitter.close(Instant::now() + Duration::from_secs(120)), Some(1));
        });
        assert!(matches!(submitter.submit(solution), Verdict::Stale));
    }
}
