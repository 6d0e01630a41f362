//! Checks and measurements of one engine.

pub(crate) mod bench;
pub(crate) mod child;
pub(crate) mod selftest;
pub(crate) mod stress;
pub(crate) mod trial;
