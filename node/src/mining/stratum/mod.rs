//! The Stratum server. It has threads of its own, so that its rigs never hold up sync or relay.

mod connection;
mod difficulty;
mod listener;
mod rounds;
mod server;
mod session;
mod verifier;

pub(crate) use self::{listener::start, server::StratumConfig};
