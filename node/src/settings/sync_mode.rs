//! The value of `--sync`.

use serde::{Deserialize, Serialize};

/// How a node that is far behind comes by the chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SyncMode {
    /// Verify every block first.
    #[default]
    Full,
    /// Start from a recent state, and verify the blocks below it afterwards.
    Snapshot,
}
