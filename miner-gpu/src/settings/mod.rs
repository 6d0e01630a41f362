//! The mining settings that `zpu-node`, `zpu-cli` and `zpu-miner` share.

mod choices;
mod flags;
#[cfg(test)]
pub(crate) mod tests;
mod validate;
mod values;

pub use choices::{Backend, GpuPath};
pub use flags::MiningSettings;
pub(crate) use validate::MAX_BATCH;
