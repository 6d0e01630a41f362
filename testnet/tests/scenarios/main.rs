//! Scenarios that run the real binaries, as an operator would.

mod commands;
mod compatibility;
mod crashes;
mod devnet;
mod disk;
mod forks;
mod joining;
mod payments;
mod reference;
mod released;
mod settings;
mod signals;
mod support;
mod tasks;
mod vectors;
