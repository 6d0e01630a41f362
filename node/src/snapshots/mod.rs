//! The chain's past: pruning it, serving snapshots of it, joining from one, and verifying it afterwards.
//!
//! The [`Archivist`] is a state machine with no network and no clock. It works in the spare database,
//! a bounded piece at each step, and promotes that only once it has passed its checks.

mod archivist;
mod join;
mod pruner;
mod random;
mod replay;
mod report;
mod serving;
mod step;

use zpu_consensus::Params;
use zpu_p2p::wire::snapshots;

pub(crate) use self::report::JOIN_STAGES;
pub use self::{
    archivist::Archivist,
    pruner::Pruner,
    report::{Activity, Need, Phase, Report},
    serving::Snapshots,
    step::{ConnectedPeer, ConnectedPeers, Input, Output},
};
pub use crate::settings::SyncMode;

/// The fewest blocks that a pruned node keeps: enough to serve both snapshots.
pub fn least_kept(params: &Params) -> u64 {
    3 * snapshots::interval(params)
}
