//! The decoders of `zpu-api`, `zpu-p2p` and `zpu-storage`, compiled from their own source files so
//! that fuzzing builds neither libp2p nor RocksDB.

#![allow(dead_code, reason = "only the decoders of these files are used")]

// `address.rs` takes these three names from libp2p, which only re-exports them.
extern crate self as libp2p;
pub use ::multiaddr::{self, Multiaddr, PeerId};

#[path = "../../../p2p/src/address.rs"]
pub mod address;
#[path = "../../../storage/src/chain_file.rs"]
pub mod chain_file;
#[path = "../../../p2p/src/compact.rs"]
pub mod compact;
#[path = "../../../p2p/src/contacts.rs"]
pub mod contacts;
#[path = "../../../node/api/src/decimal.rs"]
mod decimal;
#[path = "../../../p2p/src/limits.rs"]
pub mod limits;
#[path = "../../../p2p/src/pools.rs"]
pub mod pools;
#[path = "../../../p2p/src/snapshots.rs"]
pub mod snapshots;
#[path = "../../../node/api/src/stratum.rs"]
pub mod stratum;
#[path = "../../../p2p/src/wire.rs"]
pub mod wire;

/// For `stratum.rs`. The real one is as plain, and would bring in the OpenAPI macros.
pub type Profile = std::collections::BTreeMap<String, u32>;

/// The genesis hash of the fuzzed chain files.
pub const GENESIS: zpu_consensus::Hash = zpu_consensus::Hash([7; 32]);
