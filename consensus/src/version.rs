//! The version of the rules that this code knows.

/// Every valid header starts with it.
pub(crate) const HEADER_VERSION: u32 = 1;
