//! Rigs and the Stratum server, as real processes.

mod accounts;
mod failover;
mod mine;
mod pausing;
mod payout;
#[allow(dead_code, reason = "the tests of the wallet and of Stratum each use a part")]
#[path = "../common/process.rs"]
mod process;
mod proxies;
#[allow(dead_code, reason = "the tests of the wallet and of Stratum each use a part")]
#[path = "../common/proxy.rs"]
mod proxy;
mod refusals;
mod rigs;
mod server;
mod states;
