//! What the log says about the chain's progress, and the pace of a sync.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;
use zpu_api::CauseCode;
use zpu_p2p::sync::State;
use zpu_support::time::format_duration;

use super::{
    context::Context,
    estimate::{Estimate, Estimator},
    status::SyncPace,
    waiting::waiting_for,
};
use crate::clock;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// Quick blocks share a line.
const TIP_INTERVAL: Duration = Duration::from_millis(200);
/// A sync that has brought no block for this long says what it waits for.
const IDLE_TIME: Duration = Duration::from_secs(5);
/// The same cause of waiting is logged again after this long.
const WAITING_INTERVAL: Duration = Duration::from_secs(300);

/// Logs a long task's rate, and the time that it has left.
pub(crate) struct Meter {
    task: &'static str,
    estimator: Estimator,
    logged_height: u64,
    logged_at: Instant,
}

impl Meter {
    pub(crate) fn new(task: &'static str, height: u64) -> Self {
        let mut estimator = Estimator::default();
        estimator.record(clock::now().steady_ms, height);
        Self { task, estimator, logged_height: height, logged_at: Instant::now() }
    }

    /// Logs a line, unless the last is recent or says the same.
    pub(crate) fn report(&mut self, height: u64, target: Option<u64>) {
        self.estimator.record(clock::now().steady_ms, height);
        let elapsed = self.logged_at.elapsed();
        if elapsed < REPORT_INTERVAL || height == self.logged_height {
            return;
        }
        let rate = height.saturating_sub(self.logged_height) as f64 / elapsed.as_secs_f64();
        let of_target = target.map_or(String::new(), |target| format!(" of {target}"));
        let left = match self.estimate(height, target) {
            Some(estimate) => format!(", {} left", format_duration(estimate.seconds_left)),
            None => String::new(),
        };
        tracing::info!("{}: block {height}{of_target}, {rate:.0} blocks/s{left}", self.task);
        self.logged_height = height;
        self.logged_at = Instant::now();
    }

    fn estimate(&self, height: u64, target: Option<u64>) -> Option<Estimate> {
        self.estimator.estimate(height, target?)
    }
}

/// Logs what the node waits for, as that changes.
#[derive(Default)]
struct WaitingLog {
    /// The causes that were logged lately, and when.
    logged: Vec<(CauseCode, Instant)>,
}

impl WaitingLog {
    fn update(&mut self, context: &Context) {
        let network = context.network.info();
        let chain = context.chain.snapshot();
        let Some(cause) = waiting_for(&context.sync, &network.borrow(), &chain) else { return };
        self.logged.retain(|(_, at)| at.elapsed() < WAITING_INTERVAL);
        // Each failed dial has a line of its own.
        let is_known = cause.code == CauseCode::Peer
            || self.logged.iter().any(|(code, _)| *code == cause.code);
        if !is_known {
            tracing::info!("{}", cause.message);
            self.logged.push((cause.code, Instant::now()));
        }
    }
}

pub(super) async fn log(context: Arc<Context>, pace: watch::Sender<SyncPace>) {
    let mut shown_state = State::Waiting;
    let mut shown_tip = *context.chain.snapshot().tip();
    let mut meter = Meter::new("syncing", shown_tip.height());
    let mut waiting = WaitingLog::default();
    let mut changed_at = Instant::now();
    loop {
        tokio::time::sleep(TIP_INTERVAL).await;
        let progress = context.sync.progress();
        let snapshot = context.chain.snapshot();
        let tip = *snapshot.tip();
        let height = tip.height();
        let is_joining = context.sync.is_joining();
        if tip != shown_tip || progress.state != shown_state || is_joining {
            changed_at = Instant::now();
        }
        // The height that a snapshot brings is no part of the rate.
        let has_just_joined = shown_tip.height() + 1 < snapshot.earliest_body();
        match (shown_state, progress.state) {
            (_, State::Syncing) if is_joining || has_just_joined => {
                meter = Meter::new("syncing", height)
            }
            (State::Syncing, State::Syncing) => meter.report(height, progress.target_height),
            (_, State::Syncing) => meter = Meter::new("syncing", shown_tip.height()),
            (State::Synced, State::Synced) if tip != shown_tip => {
                let transactions = snapshot.transaction_count(&tip).unwrap_or(0);
                tracing::info!(height, hash = %tip.hash, transactions, difficulty = tip.header.difficulty, "new tip");
            }
            (State::Synced, State::Synced) | (State::Waiting, State::Waiting) => {}
            (_, State::Synced) => tracing::info!(height, hash = %tip.hash, "synced"),
            (_, State::Waiting) => tracing::warn!("no peers are left; waiting for one"),
        }
        let is_idle = changed_at.elapsed() > IDLE_TIME;
        let is_moving = progress.state == State::Syncing && !is_idle;
        let estimate = meter.estimate(height, progress.target_height).filter(|_| is_moving);
        pace.send_replace(SyncPace { estimate, is_idle });
        waiting.update(&context);
        shown_state = progress.state;
        shown_tip = tip;
    }
}
