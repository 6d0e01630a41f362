//! Checking proofs of work with at most three epochs' weights in memory.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hashlink::LruCache;
use parking_lot::Mutex;
use zpu_consensus::{Branch, Hash, Linked, Params, Proven, RuleError};
use zpu_pow::Epoch;

/// Several peers offer the same headers, and sync reads up to four batches of 2,048 ahead.
const REMEMBERED_PROOFS: usize = 8192;
/// After a bad proof in an epoch that is not kept, no such epoch is derived for this long. It
/// keeps bad peers, however many, to a fraction of the time.
const COOLDOWN: Duration = Duration::from_millis(300);

pub(super) struct Proofs {
    params: Arc<Params>,
    /// The next block's anchor and the one after it, with their weights once derived.
    kept: Mutex<Vec<(Hash, Option<Arc<Epoch>>)>>,
    /// The weights of any other epoch go in this one entry.
    spare: Mutex<Spare>,
    proven: Mutex<LruCache<Hash, Proven>>,
}

#[derive(Default)]
struct Spare {
    epoch: Option<Arc<Epoch>>,
    wasted_at: Option<Instant>,
}

impl Proofs {
    pub(super) fn new(params: Arc<Params>) -> Self {
        let proven = Mutex::new(LruCache::new(REMEMBERED_PROOFS));
        Self { params, kept: Mutex::default(), spare: Mutex::default(), proven }
    }

    /// Keeps the weights that blocks after `tip` need, and lets go of the others.
    pub(super) fn keep_weights_after(&self, tip: &Branch) {
        let (current, next) = tip.next_anchors(&self.params);
        let mut kept = self.kept.lock();
        let held = |wanted| kept.iter().find(|(anchor, _)| *anchor == wanted)?.1.clone();
        *kept = [current].into_iter().chain(next).map(|anchor| (anchor, held(anchor))).collect();
    }

    pub(super) fn remember_more(&self, count: usize) {
        self.proven.lock().set_capacity(REMEMBERED_PROOFS + count);
    }

    pub(super) fn keeps_weights_of(&self, anchor: &Hash) -> bool {
        self.kept.lock().iter().any(|(kept, _)| kept == anchor)
    }

    /// Derives the kept weights now, so that no block has to wait for them.
    pub(super) fn prepare(&self) {
        let anchors: Vec<_> = self.kept.lock().iter().map(|(anchor, _)| *anchor).collect();
        for anchor in &anchors {
            self.weights(anchor);
        }
    }

    fn weights(&self, anchor: &Hash) -> Arc<Epoch> {
        let epoch = Epoch::shared(self.params.pow_profile, self.params.epoch_seed(anchor));
        if let Some((_, held)) = self.kept.lock().iter_mut().find(|(kept, _)| kept == anchor) {
            *held = Some(epoch.clone());
        }
        epoch
    }

    /// Appends the headers to `proven`, an epoch at a time, up to the first bad proof.
    pub(super) fn prove(
        &self,
        headers: &[Linked],
        proven: &mut Vec<Proven>,
    ) -> Result<(), RuleError> {
        for run in headers.chunk_by(|a, b| a.anchor == b.anchor) {
            let known: Vec<_> = {
                let remembered = self.proven.lock();
                run.iter().map(|header| remembered.peek(&header.hash).copied()).collect()
            };
            let unknown = run.iter().zip(&known).filter(|(_, known)| known.is_none());
            let unknown: Vec<_> = unknown.map(|(header, _)| *header).collect();
            let mut results = self.compute(&unknown).into_iter();
            let mut remembered = self.proven.lock();
            for known in known {
                let header = match known {
                    Some(header) => header,
                    None => match results.next() {
                        Some(result) => result?,
                        None => continue,
                    },
                };
                remembered.insert(header.hash, header);
                proven.push(header);
            }
        }
        Ok(())
    }

    fn compute(&self, headers: &[Linked]) -> Vec<Result<Proven, RuleError>> {
        let Some(anchor) = headers.first().map(|first| first.anchor) else { return Vec::new() };
        if self.keeps_weights_of(&anchor) {
            return zpu_consensus::prove(&self.params, &self.weights(&anchor), headers);
        }
        let mut spare = self.spare.lock();
        let seed = self.params.epoch_seed(&anchor);
        if spare.epoch.as_ref().is_none_or(|epoch| epoch.seed() != seed) {
            if let Some(wasted_at) = spare.wasted_at.take() {
                std::thread::sleep(COOLDOWN.saturating_sub(wasted_at.elapsed()));
            }
            // A resync comes here for every epoch, so the new weights take the old ones' memory.
            spare.epoch = spare.epoch.take().map(|old| old.replace(seed));
        }
        let results =
            zpu_consensus::prove(&self.params, spare.epoch.insert(self.weights(&anchor)), headers);
        if results.iter().any(Result::is_err) {
            spare.wasted_at = Some(Instant::now());
        }
        results
    }
}
