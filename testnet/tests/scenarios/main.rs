//! Scenarios that run the real binaries, as an operator would.

mod bootnodes;
mod census;
mod commands;
mod compatibility;
mod crashes;
mod cursors;
mod devnet;
mod disk;
mod experiments;
mod fixtures;
mod folders;
mod forks;
mod joining;
mod keeping;
mod managing;
mod oversized;
mod payers;
mod payments;
mod pins;
mod pools;
mod power;
mod power_payments;
mod reference;
mod released;
mod reorganisations;
mod settings;
mod shim;
mod side_files;
mod signals;
mod snapshots;
mod spec_urls;
mod steward;
mod support;
mod tasks;
mod upgrades;
mod vectors;
mod waiting;
mod warnings;

#[allow(dead_code, reason = "the tests of the guides use the rest")]
#[path = "../common/guide.rs"]
mod guide;
