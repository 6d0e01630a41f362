//! A census: walks the network from its bootnodes, and asks each node about itself.
//!
//! The walker has a swarm of its own, which listens nowhere and takes no part in gossip. A visit
//! is one connection that lasts for a few round trips. [`crawl`] decides whom to visit, with no
//! I/O, and [`walker`] makes the visits.

mod crawl;
mod findings;
mod visit;
mod walker;

pub use self::{
    findings::{Answer, Census, Sighting},
    walker::{CensusConfig, take_census},
};
