//! Work for miners, the node's own workers, the Stratum server, and what mining has earned.

pub(crate) mod farm;
mod regtest;
mod source;
pub(crate) mod stratum;
pub(crate) mod templates;
pub(crate) mod workers;

pub(crate) use self::source::WorkSource;
