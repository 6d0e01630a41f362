//! The versions that a header can have.

/// The version of genesis, and of every header before a chain's first upgrade.
pub(crate) const FIRST_VERSION: u32 = 1;
/// The most upgrades that a spec may have. Each raises the version by one.
pub(crate) const MAX_UPGRADES: u32 = 64;
