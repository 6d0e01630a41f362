//! `zpu-cli` against real nodes.

mod answers;
mod batch;
mod building;
mod doubts;
mod endurance;
mod failover;
mod keys;
mod mine;
mod pausing;
mod pay;
mod payout;
mod process;
mod proxy;
mod records;
mod rigs;
mod sheets;
mod stratum;
mod support;
mod waiting;
