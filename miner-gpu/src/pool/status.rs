//! The types in which a worker pool reports its rates, its devices and the blocks that it found.

use serde::{Deserialize, Serialize};

/// A snapshot of a pool. The counts are since it started, over all devices.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolStatus {
    /// Whether it has work, and is not paused.
    pub mining: bool,
    /// Whether the operator has paused it.
    pub paused: bool,
    /// The rate over the last ten seconds.
    pub attempts_per_s: f64,
    /// The rate since the first job was handed out, pauses included.
    pub mean_attempts_per_s: f64,
    /// Attempts finished.
    pub attempts: u64,
    /// Solutions that became blocks.
    pub accepted: u64,
    /// Solutions that the source of work refused.
    pub rejected: u64,
    /// Solutions that came after the chain had moved on.
    pub stale: u64,
    /// Accepted blocks that have since left the best chain.
    pub orphaned: u64,
    /// Every worker.
    pub devices: Vec<DeviceStatus>,
    /// The latest accepted blocks, newest first.
    pub found: Vec<FoundBlock>,
    /// Why a card is missing or on a slower path than it should have, and each limit that cannot be
    /// enforced. Each lasts as long as its cause. A worker that has failed shows in its own status.
    pub warnings: Vec<String>,
}

/// One worker.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceStatus {
    /// Its place in [`PoolStatus::devices`].
    pub index: usize,
    /// The device's name, or an outside worker's program.
    pub name: String,
    /// `cpu`, `cuda`, `hip`, `vulkan`, `wgpu` or `exec`.
    pub backend: String,
    /// A card's bus address, such as `0000:01:00.0`.
    pub pci: Option<String>,
    /// The kernel or GPU path in use, once known.
    pub path: Option<String>,
    /// What it is doing.
    pub state: DeviceState,
    /// What a starting worker last said, such as what it is waiting for.
    pub detail: Option<String>,
    /// The rate over the last ten seconds; zero unless it is mining.
    pub attempts_per_s: f64,
    /// Attempts finished.
    pub attempts: u64,
    /// Solutions that became blocks.
    pub accepted: u64,
    /// Solutions that the source of work refused.
    pub rejected: u64,
    /// Solutions that came after the chain had moved on.
    pub stale: u64,
    /// Digests, other than winners, that the CPU has confirmed.
    pub spot_checks: u64,
    /// Board power in watts, where the device reports it.
    pub power_w: Option<f64>,
    /// Temperature in degrees Celsius, where the device reports it.
    pub temperature_c: Option<f64>,
    /// Its first fan's share of full speed, where the device reports it.
    pub fan_percent: Option<u32>,
    /// Hangs, crashes, breaches of the protocol and wrong digests.
    pub errors: u64,
    /// The latest error, or the reason for the latest rejection.
    pub last_error: Option<String>,
}

/// What a worker is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceState {
    /// Opening its device, and checking it.
    #[default]
    Starting,
    /// Ready, with no work.
    Idle,
    /// Mining.
    Mining,
    /// It hung, crashed or broke the protocol, and is being restarted.
    Failed,
    /// It gave a wrong digest, or never managed to start. It is not restarted.
    Stopped,
}

impl std::fmt::Display for DeviceState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Starting => "starting",
            Self::Idle => "idle",
            Self::Mining => "mining",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        })
    }
}

/// A block that this pool found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoundBlock {
    /// Its height.
    pub height: u64,
    /// Its hash; hex in JSON.
    #[serde(with = "hex")]
    pub hash: [u8; 32],
    /// The [`DeviceStatus::index`] of its finder.
    pub device: usize,
    /// When it was accepted, in milliseconds since 1970.
    pub found_at_ms: u64,
    /// What has become of it.
    pub fate: FoundBlockState,
}

/// What has become of a found block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FoundBlockState {
    /// It is on the best chain.
    Accepted,
    /// A reorganisation took it off the best chain.
    Orphaned,
}
