//! The decoders of `zpu-api`, `zpu-p2p` and `zpu-storage`, compiled from their own source files so
//! that fuzzing builds neither libp2p nor RocksDB.

#![allow(dead_code, reason = "only the decoders of these files are used")]

// `address.rs` and `wire/contacts.rs` take these three names from libp2p, which only re-exports them.
extern crate self as libp2p;
pub use ::multiaddr::{self, Multiaddr, PeerId};

#[path = "../../../p2p/src/address.rs"]
pub mod address;
#[path = "../../../storage/src/chain_file.rs"]
pub mod chain_file;
#[path = "../../../node/api/src/decimal.rs"]
mod decimal;
#[path = "../../../p2p/src/limits.rs"]
pub mod limits;
#[path = "../../../node/api/src/stratum.rs"]
pub mod stratum;
#[path = "../../../p2p/src/wire/mod.rs"]
pub mod wire;

/// For `stratum.rs`. The real one is as plain, and would bring in the OpenAPI macros.
pub type Profile = std::collections::BTreeMap<String, u32>;

/// The genesis hash of the fuzzed chain files.
pub const GENESIS: zpu_consensus::Hash = zpu_consensus::Hash([7; 32]);
