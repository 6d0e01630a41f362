//! Every consensus rule, on both sides of its boundary.

mod anchors;
mod bodies;
mod checkpoints;
mod difficulty;
mod example;
mod headers;
mod outside;
mod signatures;
mod spec;
mod state;
mod support;
mod upgrades;
