//! The rig's figures, from which its table, its log and `--stats` are made.

use std::{collections::HashMap, time::Instant};

use serde::{Serialize, Serializer};
use zpu_api::Outlook;
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::{DeviceStatus, PoolStatus};

use super::{choice::Health, earnings::Earnings, nodes::Nodes, source::ShareResult};

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct ShareCounts {
    pub(super) valid: u64,
    pub(super) stale: u64,
    pub(super) invalid: u64,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Figures {
    pub(super) version: &'static str,
    pub(super) rig: String,
    pub(super) uptime_s: u64,
    /// The one that is mined on.
    pub(super) node: Option<String>,
    pub(super) nodes: Vec<NodeFigures>,
    pub(super) height: Option<u64>,
    /// Whom the block that is being mined pays, if the node shows that.
    pub(super) pays: Option<Address>,
    pub(super) attempts: u64,
    pub(super) attempts_per_s: f64,
    pub(super) mean_attempts_per_s: f64,
    pub(super) expected_block_s: Option<f64>,
    #[serde(serialize_with = "as_decimal")]
    pub(super) expected_per_day: Option<u64>,
    /// The rewards and fees of this run's blocks that are not orphaned, if the nodes have said.
    #[serde(serialize_with = "as_decimal")]
    pub(super) earned: Option<u64>,
    /// Why the rig has no work, if so.
    pub(super) waiting: Option<String>,
    pub(super) shares: ShareCounts,
    pub(super) accepted: u64,
    pub(super) rejected: u64,
    pub(super) stale: u64,
    pub(super) orphaned: u64,
    pub(super) devices: Vec<DeviceFigures>,
    pub(super) warnings: Vec<String>,
}

/// Amounts are text in JSON, as in the API.
fn as_decimal<S: Serializer>(amount: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    amount.map(|amount| amount.to_string()).serialize(serializer)
}

#[derive(Clone, Serialize)]
pub(super) struct NodeFigures {
    pub(super) url: String,
    pub(super) state: &'static str,
}

#[derive(Clone, Serialize)]
pub(super) struct DeviceFigures {
    #[serde(flatten)]
    pub(super) status: DeviceStatus,
    pub(super) shares: ShareCounts,
    pub(super) attempts_per_joule: Option<f64>,
}

/// What the pool does not count itself.
pub(super) struct Tally {
    rig: String,
    started: Instant,
    all: ShareCounts,
    by_device: HashMap<usize, ShareCounts>,
    earnings: Earnings,
}

impl Tally {
    pub(super) fn new(rig: String) -> Self {
        Self {
            rig,
            started: Instant::now(),
            all: ShareCounts::default(),
            by_device: HashMap::new(),
            earnings: Earnings::default(),
        }
    }

    pub(super) fn count(&mut self, device: usize, result: ShareResult) {
        for counts in [&mut self.all, self.by_device.entry(device).or_default()] {
            match result {
                ShareResult::Valid => counts.valid += 1,
                ShareResult::Stale => counts.stale += 1,
                ShareResult::Invalid => counts.invalid += 1,
            }
        }
    }

    pub(super) fn count_block(&mut self, hash: Hash, amount: Option<u64>) {
        self.earnings.add(hash, amount);
    }

    pub(super) fn figures(&mut self, pool: PoolStatus, nodes: &Nodes) -> Figures {
        let earned = self.earnings.total(&pool.found);
        let device = |status: DeviceStatus| {
            let power_w = status.power_w.filter(|&watts| watts > 0.0);
            DeviceFigures {
                shares: self.by_device.get(&status.index).copied().unwrap_or_default(),
                attempts_per_joule: power_w.map(|watts| status.attempts_per_s / watts),
                status,
            }
        };
        let node = |(url, health): (&str, Health)| NodeFigures {
            url: url.into(),
            state: health.describe(),
        };
        let (url, offer) = nodes.current().unzip();
        let outlook = offer.map_or_else(Outlook::default, |offer| {
            Outlook::new(chance(offer.work.target) * pool.attempts_per_s, offer.reward)
        });
        Figures {
            version: env!("CARGO_PKG_VERSION"),
            rig: self.rig.clone(),
            uptime_s: self.started.elapsed().as_secs(),
            node: url.map(Into::into),
            nodes: nodes.healths().map(node).collect(),
            height: offer.map(|offer| offer.work.height),
            pays: offer.and_then(|offer| offer.pays),
            attempts: pool.attempts,
            attempts_per_s: pool.attempts_per_s,
            mean_attempts_per_s: pool.mean_attempts_per_s,
            expected_block_s: outlook.expected_block_s,
            expected_per_day: outlook.expected_per_day,
            earned,
            waiting: nodes.why_waiting(),
            shares: self.all,
            accepted: pool.accepted,
            rejected: pool.rejected,
            stale: pool.stale,
            orphaned: pool.orphaned,
            devices: pool.devices.into_iter().map(device).collect(),
            warnings: pool.warnings.into_iter().chain(nodes.warnings()).collect(),
        }
    }
}

/// The chance that one attempt wins: the big-endian target as a fraction of 2^256.
fn chance(target: [u8; 32]) -> f64 {
    let mut fraction = 0.0;
    for &byte in target.iter().rev() {
        fraction = (fraction + f64::from(byte)) / 256.0;
    }
    fraction
}
