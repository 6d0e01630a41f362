//! From flags to engines that may mine: which devices, and on each which path.

pub(crate) mod child;
pub(crate) mod choose;
pub(crate) mod fingerprint;
pub(crate) mod limiter;
pub(crate) mod select;
pub(crate) mod serve;
