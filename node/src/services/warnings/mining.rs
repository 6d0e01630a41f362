//! Warnings about the node's own mining workers.

use zpu_miner_gpu::DeviceState;

use super::sources::Sources;
use crate::mining::workers::is_down;

pub(super) fn dead_workers(sources: &Sources) -> Vec<String> {
    let devices = sources.miner.iter().flat_map(|miner| miner.workers().devices);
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

/// Cards that are missing or slower than they should be, and limits that are not enforced.
pub(super) fn shortfalls(sources: &Sources) -> Vec<String> {
    sources.miner.iter().flat_map(|miner| miner.workers().warnings).collect()
}
