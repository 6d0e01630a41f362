//! The types and the client of ZPU's HTTP API.
//!
//! Hashes and addresses are text. Amounts, work, difficulty and header nonces are decimal strings,
//! because JavaScript's numbers stop being exact at 2^53.

mod chain;
mod changes;
mod client;
pub mod cookie;
mod decimal;
mod detail;
mod farm;
mod mining;
mod node;
mod payments;
mod peers;
pub mod stratum;
mod tls;

pub use chain::*;
pub use changes::*;
pub use client::{Client, ClientError, DEFAULT_URL};
pub use detail::*;
pub use farm::*;
pub use mining::*;
pub use node::*;
pub use payments::*;
pub use peers::*;
pub use tls::{Channel, Trust};
