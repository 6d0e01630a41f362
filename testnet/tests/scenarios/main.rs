//! Scenarios that run the real binaries, as an operator would.

mod bootnodes;
mod commands;
mod compatibility;
mod crashes;
mod devnet;
mod disk;
mod folders;
mod forks;
mod joining;
mod managing;
mod oversized;
mod payers;
mod payments;
mod pools;
mod power;
mod reference;
mod released;
mod settings;
mod shim;
mod signals;
mod snapshots;
mod support;
mod tasks;
mod vectors;
mod warnings;
