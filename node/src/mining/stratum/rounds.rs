//! Each second's work, made once for each address that is paid.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};
use zpu_api::stratum::About;
use zpu_consensus::{Address, Block, Hash, Header, Transaction, target};

use crate::{
    clock,
    ledger::ChainError,
    mining::{
        source::WorkSource,
        templates::{Template, Work, describe},
    },
    supervisor::blocking,
};

/// The wait when there is no work.
const RETRY_MS: u64 = 200;
/// Rigs are told this often that there is still no work.
const REMINDER: Duration = Duration::from_secs(1);
/// Sending every rig its job takes all the cores of a small machine for a while. So after a new tip
/// the jobs wait this long for each rig, up to the maximum, and the block reaches the peers first.
const HOLD_PER_RIG: Duration = Duration::from_micros(5);
const MAX_HOLD: Duration = Duration::from_millis(5);

pub(super) struct Round {
    template: Template,
    by_miner: Mutex<HashMap<Address, Arc<RigWork>>>,
}

/// A block that lacks only its nonce. It holds no snapshot, and so may outlive its round. Each rig
/// may hold 30 of its own, so it is kept small.
pub(super) struct RigWork {
    pub(super) work: Work,
    pub(super) challenge: [u8; 32],
    transactions: Arc<[Transaction]>,
}

impl RigWork {
    pub(super) fn parent(&self) -> Hash {
        self.work.header.parent
    }

    pub(super) fn block(&self, nonce: u64) -> Block {
        let header = Header { nonce, ..self.work.header };
        Block { header, transactions: self.transactions.to_vec() }
    }
}

impl Round {
    pub(super) fn work_for(
        &self,
        source: &WorkSource,
        miner: Address,
    ) -> Result<Arc<RigWork>, ChainError> {
        if let Some(known) = self.by_miner.lock().get(&miner) {
            return Ok(known.clone());
        }
        let work = source.work_from(&self.template, miner)?;
        let challenge = work.header.attempt().challenge;
        let transactions = self.template.transactions().clone();
        let work = Arc::new(RigWork { work, challenge, transactions });
        self.by_miner.lock().insert(miner, work.clone());
        Ok(work)
    }

    /// What a rig is told about work of this round.
    pub(super) fn about(&self, source: &WorkSource, work: &Work) -> About {
        let params = source.params();
        let snapshot = source.chain.latest();
        About {
            profile: describe(params.pow_profile),
            height: work.header.height,
            parent: work.header.parent,
            next_epoch_seed: work.next_epoch_seed.map(Hash),
            genesis: params.genesis().hash,
            total_work: self.template.parent().total_work,
            final_height: snapshot.final_height(),
            exclusions: snapshot.pins().excluded().len() as u64,
            block_target: Hash(target(work.header.difficulty)),
            header_without_nonce: work.header.without_nonce(),
            reward: Some(params.reward(work.header.height)),
        }
    }
}

/// Starts a round each second, and at each new tip.
pub(super) async fn run(source: Arc<WorkSource>, rounds: watch::Sender<Option<Arc<Round>>>) {
    let mut tips = source.follow_tip();
    let mut last_mark = None;
    let mut last_sent = Instant::now();
    loop {
        tips.mark_unchanged();
        let began = Instant::now();
        let source = source.clone();
        let template = if source.has_caught_up() {
            blocking(move || source.template().ok()).await
        } else {
            None
        };
        let mark =
            template.as_ref().map(|template| (template.parent().hash, template.fresh_until_ms));
        let tip_of = |mark: Option<(Hash, u64)>| mark.map(|(tip, _)| tip);
        if tip_of(mark) != tip_of(last_mark) {
            let_the_block_go_first(rounds.receiver_count(), began).await;
        }
        if mark != last_mark || (mark.is_none() && last_sent.elapsed() >= REMINDER) {
            last_sent = Instant::now();
            last_mark = mark;
            rounds.send_replace(
                template.map(|template| Round { template, by_miner: Mutex::default() }.into()),
            );
        }
        let Some((_, until_ms)) = mark else {
            tokio::time::sleep(Duration::from_millis(RETRY_MS)).await;
            continue;
        };
        let fresh_ms = until_ms.saturating_sub(clock::now().steady_ms);
        timeout(Duration::from_millis(fresh_ms), tips.changed()).await.ok();
    }
}

async fn let_the_block_go_first(rigs: usize, since: Instant) {
    let hold = MAX_HOLD.min(HOLD_PER_RIG * rigs as u32).saturating_sub(since.elapsed());
    // No timer is finer than this, and the jobs of a few rigs are soon sent.
    if hold >= Duration::from_millis(1) {
        tokio::time::sleep(hold).await;
    }
}
