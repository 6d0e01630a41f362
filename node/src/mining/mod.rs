//! Work for miners, the Stratum server, and the accounts of what mining has earned.

pub(crate) mod farm;
pub(crate) mod stratum;
pub(crate) mod templates;
