//! The wallet's commands of `zpu-cli`, against real nodes.

mod answers;
mod batch;
mod building;
mod doubts;
mod endurance;
mod faucet;
mod keys;
mod pay;
#[allow(dead_code, reason = "the tests of the wallet and of Stratum each use a part")]
#[path = "../common/process.rs"]
mod process;
#[allow(dead_code, reason = "the tests of the wallet and of Stratum each use a part")]
#[path = "../common/proxy.rs"]
mod proxy;
mod records;
mod sheets;
mod support;
mod waiting;
