//! ZPU's types and rules. Nothing here reads a disk, a socket or a clock.
//!
//! A block becomes trustworthy in stages, and each stage is a type that only its check can make:
//!
//! ```text
//! Header ─ Branch::extend ─▶ Linked ─ prove ─▶ Proven ─ VerifiedBlock::check ─▶ VerifiedBlock
//! ```
//!
//! [`Changes::apply_block`] then applies a verified block to the accounts that it touches, and
//! a [`Draft`] builds the next one.

#![forbid(unsafe_code)]

mod accumulator;
mod address;
pub mod amount;
mod block;
mod branch;
mod difficulty;
mod draft;
mod entry;
mod error;
mod hash;
pub mod merkle;
mod params;
mod spec;
mod state;
mod transaction;
mod verified;

pub use accumulator::Accumulator;
pub use address::{Address, AddressError};
pub use block::{Block, Header};
pub use branch::{Branch, Linked};
pub use difficulty::target;
pub use draft::{Draft, Unsealed};
pub use entry::{ChainIndex, Entry};
pub use error::{Fault, RuleError};
pub use hash::{Hash, HashError};
pub use params::Params;
pub use spec::{ChainSpec, SpecError};
pub use state::{Account, Change, Changes};
pub use transaction::{SecretKey, Transaction, VerifiedTransaction};
pub use verified::{Proven, VerifiedBlock, prove};

/// The borsh encoding of a value.
pub fn encode(value: &impl borsh::BorshSerialize) -> Vec<u8> {
    // `borsh::to_vec` reserves a kilobyte, however small the value.
    let mut bytes = Vec::with_capacity(borsh::object_length(value).unwrap_or(0));
    value.serialize(&mut bytes).expect("writing to a Vec fails only for a list of 2^32 items");
    bytes
}
