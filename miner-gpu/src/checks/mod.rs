//! Checks that an engine computes the right digests, and measures how fast it does.

pub(crate) mod bench;
pub(crate) mod selftest;
pub(crate) mod trial;
