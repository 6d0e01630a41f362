//! `faucet serve` and `faucet get`: coins for newcomers.
//!
//! ```text
//! visitor ─▶ routes ─▶ ClaimStore ── limits ──▶ ClaimsFile
//!                          ▲ │
//!          states, balance │ │ open claims
//!                          │ ▼
//!                         paying ─▶ Payer ─▶ node
//! ```
//!
//! A claim is on disk before it is granted, and its signature before that is sent. So a kill forgets
//! no limit, and pays nobody twice.

mod args;
mod claims;
mod file;
mod get;
mod limits;
mod metrics;
mod paying;
mod refusal;
mod routes;
mod serve;
mod store;

use anyhow::Result;
use zpu_support::output::Format;

pub(crate) use self::args::FaucetCommand;
use crate::{access::Access, output::Outcome};

pub(crate) fn run(access: &Access, command: &FaucetCommand, format: Format) -> Result<Outcome> {
    match command {
        FaucetCommand::Serve(args) => match serve::run(access.client()?, args, format)? {},
        FaucetCommand::Get(args) => get::run(access, args),
    }
}
