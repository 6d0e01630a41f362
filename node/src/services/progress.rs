//! What the log says about the chain's progress.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use zpu_p2p::sync::State;
use zpu_support::time::format_duration;

use super::context::Context;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// The rate is that of this many reports.
const RATE_REPORTS: usize = 8;
/// Quick blocks share a line.
const TIP_INTERVAL: Duration = Duration::from_millis(200);
/// A node that has had nothing to fetch for this many of those intervals says what it waits for.
const IDLE_INTERVALS: u32 = 25;

/// Logs a long task's rate, and the time that it has left.
pub(crate) struct Meter {
    task: &'static str,
    samples: VecDeque<(Instant, u64)>,
}

impl Meter {
    pub(crate) fn new(task: &'static str, height: u64) -> Self {
        Self { task, samples: [(Instant::now(), height)].into() }
    }

    /// Logs a line, unless the last is recent.
    pub(crate) fn report(&mut self, height: u64, target: Option<u64>) {
        let Some(&(since, start)) = self.samples.front() else { return };
        let Some((last, _)) = self.samples.back() else { return };
        if last.elapsed() < REPORT_INTERVAL {
            return;
        }
        let rate = height.saturating_sub(start) as f64 / since.elapsed().as_secs_f64();
        let of_target = target.map_or(String::new(), |target| format!(" of {target}"));
        let mut left = String::new();
        if rate > 0.0
            && let Some(target) = target
        {
            let seconds = target.saturating_sub(height) as f64 / rate;
            left = format!(", {} left", format_duration(seconds));
        }
        tracing::info!("{}: block {height}{of_target}, {rate:.0} blocks/s{left}", self.task);
        self.samples.drain(..self.samples.len().saturating_sub(RATE_REPORTS - 1));
        self.samples.push_back((Instant::now(), height));
    }
}

pub(super) async fn log(context: Arc<Context>) {
    let mut shown_state = State::Waiting;
    let mut shown_tip = *context.chain.snapshot().tip();
    let mut meter = Meter::new("syncing", shown_tip.height());
    let mut idle = 0u32;
    loop {
        tokio::time::sleep(TIP_INTERVAL).await;
        let progress = context.sync.progress();
        let snapshot = context.chain.snapshot();
        let tip = *snapshot.tip();
        let height = snapshot.tip().height();
        let is_idle = progress.state == State::Syncing
            && progress.target_height.is_none()
            && tip == shown_tip;
        idle = if is_idle { idle.saturating_add(1) } else { 0 };
        match (shown_state, progress.state) {
            (_, State::Syncing)
                if context.sync.is_joining()
                    || shown_tip.height() + 1 < snapshot.earliest_body() =>
            {
                meter = Meter::new("syncing", height);
            }
            (State::Syncing, State::Syncing) if is_idle => {
                if idle == IDLE_INTERVALS {
                    tracing::info!(
                        "no peer gives more blocks; waiting for one that has caught up with the network. The first node of a new network needs --bootstrap"
                    );
                }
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
        shown_state = progress.state;
        shown_tip = tip;
    }
}
