//! Verifies shares. One that claims to win a block is checked at once, on the threads of the tip. All
//! others are checked in batches, on threads of low priority, so that rigs cannot delay a block.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use zpu_consensus::{Hash, RuleError, target};
use zpu_pow::{Attempt, Epoch};
use zpu_support::bucket::client_of;

use super::rounds::RigWork;
use crate::{
    background::Background,
    clock,
    ledger::ChainError,
    mining::{
        farm::{Farm, Finder, Paid, RigId},
        source::WorkSource,
    },
    supervisor::blocking,
};

/// Shares that may wait. Further ones hold up their own connections.
const QUEUE: usize = 4096;
const BATCH: usize = 512;
/// A batch reads all the weights however small it is, so it waits this long for more shares.
const BATCH_DELAY: Duration = Duration::from_millis(100);
/// After a false digest, the shares of an address go in batches for this long, so that it cannot keep
/// the threads of the tip busy with false winners.
const DISTRUST_TIME: Duration = Duration::from_secs(600);
const MAX_DISTRUSTED: usize = 16_384;
const NICENESS: i32 = 10;

pub(super) struct Share {
    pub(super) rig_work: Arc<RigWork>,
    pub(super) nonce: u64,
    /// The difficulty of its job.
    pub(super) difficulty: u64,
    /// The digest that the rig claims for it.
    pub(super) digest: Option<Hash>,
    pub(super) from: IpAddr,
    /// Whose it is, and the accounts that get its block.
    pub(super) rig: RigId,
    pub(super) farm: Arc<Mutex<Farm>>,
}

pub(super) enum Verdict {
    Valid,
    Block(Paid),
    /// It would have been a block, but another came first.
    Late,
    TooWeak,
    Failed(ChainError),
}

/// A digest that somebody waits for.
struct DigestRequest {
    epoch_seed: [u8; 32],
    attempt: Attempt,
    answer: oneshot::Sender<[u8; 32]>,
}

pub(super) struct ShareVerifier {
    source: Arc<WorkSource>,
    requests: mpsc::Sender<DigestRequest>,
    /// Winners go one at a time, so that an address gets one false claim however many it sends.
    winners_turn: tokio::sync::Mutex<()>,
    distrusted: Mutex<LruCache<IpAddr, Instant>>,
}

impl ShareVerifier {
    /// Also gives the task that computes the batches.
    pub(super) fn new(source: Arc<WorkSource>) -> (Self, impl Future<Output = ()>) {
        let (requests, queue) = mpsc::channel(QUEUE);
        let batches = compute_batches(source.params().pow_profile, queue);
        let distrusted = LruCache::new(MAX_DISTRUSTED).into();
        (Self { source, requests, winners_turn: Default::default(), distrusted }, batches)
    }

    pub(super) async fn verify(&self, share: &Share) -> Verdict {
        let RigWork { work, challenge, .. } = &*share.rig_work;
        let block_target = Hash(target(work.header.difficulty));
        let claims_block = share.difficulty == work.header.difficulty
            || share.digest.is_some_and(|digest| digest < block_target);
        if claims_block && self.trusts(share.from) {
            let _turn = self.winners_turn.lock().await;
            // An earlier claim of this address may have proved false meanwhile.
            if self.trusts(share.from) {
                match self.submit(share).await {
                    Verdict::TooWeak => self.distrust(share.from),
                    verdict => return verdict,
                }
            }
        }
        let (answer, digest) = oneshot::channel();
        let attempt = Attempt { challenge: *challenge, nonce: share.nonce };
        self.requests
            .send(DigestRequest { epoch_seed: work.epoch_seed, attempt, answer })
            .await
            .ok();
        let Ok(digest) = digest.await.map(Hash) else {
            return Verdict::Failed(ChainError::Stopping);
        };
        if share.digest.is_some_and(|claimed| claimed != digest) {
            self.distrust(share.from);
        }
        if digest < block_target {
            self.submit(share).await
        } else if digest.0 < target(share.difficulty) {
            Verdict::Valid
        } else {
            Verdict::TooWeak
        }
    }

    fn trusts(&self, ip: IpAddr) -> bool {
        self.distrusted
            .lock()
            .peek(&client_of(ip))
            .is_none_or(|since| since.elapsed() > DISTRUST_TIME)
    }

    fn distrust(&self, ip: IpAddr) {
        if self.trusts(ip) {
            tracing::warn!(
                "a rig at {ip} gave a false digest: for ten minutes, its winners wait their turn"
            );
        }
        self.distrusted.lock().insert(client_of(ip), Instant::now());
    }

    async fn submit(&self, share: &Share) -> Verdict {
        let source = self.source.clone();
        let block = share.rig_work.block(share.nonce);
        if block.header.parent != source.tip_hash() {
            return Verdict::Late;
        }
        let farm = share.farm.clone();
        let finder = Finder::Rig(share.rig.clone());
        let record = move |paid, _| farm.lock().record(paid, finder, clock::unix_ms());
        match blocking(move || source.submit_mined(block, record)).await {
            Ok(paid) => paid.map_or(Verdict::Late, Verdict::Block),
            Err(ChainError::Rule(RuleError::BadPow { .. })) => Verdict::TooWeak,
            Err(error) => Verdict::Failed(error),
        }
    }
}

async fn compute_batches(profile: zpu_pow::Profile, mut queue: mpsc::Receiver<DigestRequest>) {
    let threads = Arc::new(Background::new("stratum-shares", NICENESS));
    while let Some(first) = queue.recv().await {
        if queue.len() < BATCH {
            tokio::time::sleep(BATCH_DELAY).await;
        }
        let mut batch = vec![first];
        while batch.len() < BATCH
            && let Ok(request) = queue.try_recv()
        {
            batch.push(request);
        }
        let threads = threads.clone();
        blocking(move || {
            while let Some(seed) = batch.first().map(|first| first.epoch_seed) {
                let same_epoch: Vec<_> =
                    batch.extract_if(.., |other| other.epoch_seed == seed).collect();
                let attempts: Vec<_> = same_epoch.iter().map(|request| request.attempt).collect();
                // Blocks need the same weights, and must not wait for these threads to derive them.
                let epoch = Epoch::shared(profile, seed);
                let digests = threads.run(|| epoch.digests(&attempts));
                for (request, digest) in same_epoch.into_iter().zip(digests) {
                    request.answer.send(digest).ok();
                }
            }
        })
        .await;
    }
}
