//! The types and the client of ZPU's HTTP API.
//!
//! Hashes and addresses are text. Amounts, work, difficulty and header nonces are decimal strings,
//! because JavaScript's numbers stop being exact at 2^53.

mod chain;
mod changes;
mod channel;
mod checkpoint;
mod client;
pub mod cookie;
mod decimal;
mod error;
mod events;
mod farm;
mod faucet;
mod foreign;
mod mining;
mod payments;
mod peers;
mod regtest;
mod reorganisations;
mod spec_url;
mod statistics;
mod status;
pub mod stratum;
mod tips;
mod tls;
mod url;

pub use chain::*;
pub use changes::*;
pub use channel::Channel;
pub use checkpoint::*;
pub use client::{Client, ClientError, DEFAULT_URL, MempoolQuery};
pub use error::*;
pub use events::*;
pub use farm::*;
pub use faucet::*;
pub use mining::*;
pub use payments::*;
pub use peers::*;
pub use regtest::*;
pub use reorganisations::*;
pub use spec_url::{FetchError, MAX_SPEC_SIZE, SpecUrl, SpecUrlError};
pub use statistics::*;
pub use status::*;
pub use tips::*;
pub use tls::{Trust, explain_tls};
