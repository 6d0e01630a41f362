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

mod account;
mod accumulator;
mod address;
pub mod amount;
mod block;
mod branch;
mod checkpoint;
mod difficulty;
mod draft;
mod encoding;
mod entry;
mod error;
mod hash;
pub mod merkle;
mod params;
mod pin;
mod pins;
mod rules;
mod schedule;
mod spec;
mod state;
mod transaction;
mod verified;
mod version;

pub use account::{Account, Change};
pub use accumulator::Accumulator;
pub use address::{Address, AddressError};
pub use block::{Block, Header};
pub use branch::{Branch, Linked};
pub use checkpoint::Checkpoint;
pub use difficulty::target;
pub use draft::{Draft, Unsealed};
pub use encoding::encode;
pub use entry::{ChainIndex, Entry};
pub use error::{Fault, RuleError};
pub use hash::{Hash, HashError};
pub use params::Params;
pub use pin::{Pin, PinError};
pub use pins::{Fit, Pins};
pub use rules::{Rules, Upgrade};
pub use spec::{ChainSpec, SpecError};
pub use state::Changes;
pub use transaction::{SecretKey, Terms, Transaction, VerifiedTransaction};
pub use verified::{Proven, VerifiedBlock, prove};
