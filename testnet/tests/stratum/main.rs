//! Rigs and the Stratum server, as real processes.

mod failover;
mod mine;
mod pausing;
mod payout;
#[allow(dead_code, reason = "the tests of the wallet and of Stratum each use a part")]
#[path = "../common/process.rs"]
mod process;
#[allow(dead_code, reason = "the tests of the wallet and of Stratum each use a part")]
#[path = "../common/proxy.rs"]
mod proxy;
mod rigs;
mod server;
