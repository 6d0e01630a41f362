//! The one place for whatever needs the operator. Each warning is worked out afresh from its cause,
//! and so clears when that does.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use zpu_api::Warning;
use zpu_consensus::Entry;
use zpu_miner_gpu::DeviceState;
use zpu_p2p::{Network, sync::State};
use zpu_support::time::format_duration;

use super::{start::Handles, status::SyncStatus};
use crate::{
    chain::ChainReader,
    clock,
    mining::workers::{Miner, is_down},
    supervisor::{Supervisor, blocking},
};

/// Every code, so that the metrics can show those that are not raised.
pub(crate) const CODES: [&str; 13] = [
    "clock",
    "disk",
    "lost_blocks",
    "workers",
    "mining",
    "bootnode",
    "reorganisation",
    "stalled",
    "log",
    "unverified",
    "invalid_snapshot",
    "fork",
    "pruned_peers",
];

/// A flush and a merge of tables need a few hundred megabytes, and a day of full blocks 30 GB.
const LOW_DISK: u64 = 1 << 30;
/// A smaller difference between clocks may be only the delay of a message.
const LEAST_CLOCK_OFFSET_MS: u64 = 5000;
/// Chance makes a gap this long less than once in 10^13 blocks.
const STALL_BLOCK_TIMES: u64 = 30;
/// A deep reorganisation is old news once this many blocks have followed it.
const SETTLED_BLOCKS: u64 = 60;
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// What the warnings are read from.
pub(crate) struct Warnings {
    chain: ChainReader,
    network: Network,
    sync: SyncStatus,
    miner: Option<Arc<Miner>>,
    database: PathBuf,
    started_ms: u64,
}

impl Warnings {
    pub(crate) fn start(
        handles: &Handles,
        miner: Option<Arc<Miner>>,
        database: PathBuf,
        supervisor: &Supervisor,
    ) -> Arc<Self> {
        let warnings = Arc::new(Self {
            chain: handles.chain.clone(),
            network: handles.network.clone(),
            sync: handles.sync.clone(),
            miner,
            database,
            started_ms: clock::unix_ms(),
        });
        supervisor.task("warnings", warnings.clone().log());
        warnings
    }

    /// Those that hold now. It may block.
    pub(crate) fn now(&self) -> Vec<Warning> {
        let tip = *self.chain.snapshot().tip();
        let network = self.network.info();
        let clock_offsets_ms =
            network.borrow().peers.values().filter_map(|peer| peer.clock_offset_ms).collect();
        let bootnode_errors = network.borrow().bootnode_errors.clone();
        let messages: [Vec<String>; CODES.len()] = [
            self.tip_in_future().into_iter().chain(self.clock_apart(clock_offsets_ms)).collect(),
            Vec::from_iter(self.low_disk()),
            Vec::from_iter(self.lost_blocks(&tip)),
            self.dead_workers(),
            self.miner.iter().flat_map(|miner| miner.workers().warnings).collect(),
            bootnode_errors,
            Vec::from_iter(self.deep_reorganisation(&tip)),
            Vec::from_iter(self.stalled(&tip)),
            Vec::from_iter(blocked_log()),
            Vec::from_iter(self.unverified()),
            Vec::from_iter(self.invalid_snapshot()),
            Vec::from_iter(self.deep_fork()),
            Vec::from_iter(self.pruned_peers(&tip)),
        ];
        let coded = CODES.into_iter().zip(messages);
        coded
            .flat_map(|(code, all)| {
                all.into_iter().map(move |message| Warning { code: code.into(), message })
            })
            .collect()
    }

    /// Why no block can follow the tip, if the clock does not allow one.
    pub(crate) fn tip_in_future(&self) -> Option<String> {
        let chain = &self.chain;
        let ahead_ms = chain.snapshot().tip().header.timestamp_ms.checked_sub(clock::unix_ms())?;
        // A fast chain may run right up to the limit.
        let wait_ms =
            ahead_ms.checked_sub(chain.params().max_future_ms.into()).filter(|&wait| wait > 0)?;
        Some(format!(
            "the tip is stamped {} ahead of this clock, so no block can follow it for {}. Set the clock; \
             if it is right now and was ahead before, wait, or restore a backup",
            span(ahead_ms),
            span(wait_ms)
        ))
    }

    fn clock_apart(&self, mut offsets_ms: Vec<i64>) -> Option<String> {
        offsets_ms.sort_unstable();
        // More than half of them must agree, so that one wrong peer among others raises nothing.
        let lower = *offsets_ms.get(offsets_ms.len().checked_sub(1)? / 2)?;
        let upper = offsets_ms[offsets_ms.len() / 2];
        let offset_ms = if lower > 0 { lower } else { upper.min(0) };
        let way = if lower > 0 { "behind" } else { "ahead of" };
        let limit_ms = LEAST_CLOCK_OFFSET_MS.max(u64::from(self.chain.params().max_future_ms) / 2);
        if offset_ms.unsigned_abs() <= limit_ms {
            return None;
        }
        Some(format!(
            "this clock is {} {way} the clocks of most of its {} peers, so blocks may be refused: check it",
            span(offset_ms.unsigned_abs()),
            offsets_ms.len()
        ))
    }

    fn low_disk(&self) -> Option<String> {
        let disk = rustix::fs::statvfs(&self.database).ok()?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if free >= LOW_DISK {
            return None;
        }
        Some(format!(
            "only {} MB are free for {}: the node stops when they are used up",
            free / 1_000_000,
            self.database.display()
        ))
    }

    fn lost_blocks(&self, tip: &Entry) -> Option<String> {
        let had = self.chain.last_receipt().filter(|had| had.total_work > tip.total_work)?;
        Some(format!(
            "the disk has lost blocks that it had confirmed: the tip was at height {}, and is at {}. \
             Peers that have them will bring them back. Check the disk",
            had.height,
            tip.height()
        ))
    }

    fn dead_workers(&self) -> Vec<String> {
        let devices = self.miner.iter().flat_map(|miner| miner.workers().devices);
        let dead = devices.filter(is_down).map(|device| {
            let what = match device.state {
                DeviceState::Stopped => "has stopped",
                _ => "has failed, and is being restarted",
            };
            let cause = device.last_error.unwrap_or_else(|| "it gave no reason".into());
            format!("worker {} ({}) {what}: {cause}", device.index, device.name)
        });
        dead.collect()
    }

    fn deep_reorganisation(&self, tip: &Entry) -> Option<String> {
        let change = self
            .chain
            .last_deep_change()
            .filter(|change| tip.height() < change.height + SETTLED_BLOCKS)?;
        Some(format!(
            "a reorganisation at height {} reverted {} blocks, with {} attempts of work: check the payments that you count on",
            change.height, change.depth, change.work
        ))
    }

    fn stalled(&self, tip: &Entry) -> Option<String> {
        // Genesis may be stamped long before anyone mined.
        let since_ms = if tip.height() == 0 { self.started_ms } else { tip.header.timestamp_ms };
        let age_ms = clock::unix_ms().saturating_sub(since_ms);
        let block_time_ms = u64::from(self.chain.params().block_time_ms);
        let is_syncing = self.sync.progress().state == State::Syncing;
        let is_overdue = age_ms > STALL_BLOCK_TIMES * block_time_ms && !is_syncing;
        if !is_overdue || zpu_genesis::is_regtest(self.chain.params()) {
            return None;
        }
        Some(format!(
            "there has been no block for {}: nobody is mining, or this node is cut off from them",
            span(age_ms)
        ))
    }

    fn unverified(&self) -> Option<String> {
        let report = self.sync.snapshots().report;
        if !report.is_stalled {
            return None;
        }
        let next = report.phase?.done + 1;
        Some(format!(
            "no peer delivers block {next}, so the snapshot's balances are still unverified. Connect to an archive \
             node, or reset the database and start with --sync full"
        ))
    }

    fn invalid_snapshot(&self) -> Option<String> {
        if self.sync.progress().state == State::Synced {
            return None;
        }
        self.sync.snapshots().report.refutation
    }

    fn deep_fork(&self) -> Option<String> {
        let peers = self.sync.deep_forks().len();
        if peers == 0 {
            return None;
        }
        Some(format!(
            "{peers} of the peers have a heavier chain that leaves ours below the blocks that are kept. The node keeps \
             its own until it has replayed that one from genesis, for which it needs an archive node"
        ))
    }

    fn pruned_peers(&self, tip: &Entry) -> Option<String> {
        let earliest = self.network.info().borrow().earliest_body()?;
        if earliest <= tip.height() + 1 || self.sync.is_joining() {
            return None;
        }
        Some(format!(
            "every peer is pruned, and none has the blocks below {earliest}: connect to an archive node, or start with --sync snapshot"
        ))
    }

    /// Logs each kind as it comes and goes, but for those whose causes log themselves.
    async fn log(self: Arc<Self>) {
        let mut raised = BTreeSet::new();
        loop {
            let source = self.clone();
            let mut warnings = blocking(move || source.now()).await;
            warnings.retain(|warning| {
                !["workers", "mining", "bootnode", "reorganisation", "invalid_snapshot"]
                    .contains(&&*warning.code)
            });
            for Warning { code, message } in
                warnings.iter().filter(|warning| !raised.contains(&warning.code))
            {
                tracing::warn!(%code, "{message}");
            }
            let now: BTreeSet<_> = warnings.into_iter().map(|warning| warning.code).collect();
            for code in raised.difference(&now) {
                tracing::info!(%code, "a warning has cleared");
            }
            raised = now;
            tokio::time::sleep(LOG_INTERVAL).await;
        }
    }
}

fn blocked_log() -> Option<String> {
    if !zpu_support::log::is_blocked() {
        return None;
    }
    Some(format!(
        "nobody is reading the log, of which {} lines are lost so far",
        zpu_support::log::dropped()
    ))
}

fn span(milliseconds: u64) -> String {
    format_duration(milliseconds as f64 / 1e3)
}
