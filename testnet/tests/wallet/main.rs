//! `zpu-cli` against real nodes.

mod batch;
mod building;
mod failover;
mod keys;
mod mine;
mod pay;
mod process;
mod proxy;
mod rigs;
mod stratum;
