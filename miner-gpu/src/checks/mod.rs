//! Checks and measurements of one engine.

pub(crate) mod bench;
pub(crate) mod selftest;
pub(crate) mod trial;
