//! Turns the flags into engines that may mine. It selects the devices, tries each one's paths, and
//! opens the fastest that is exact.

pub(crate) mod child;
pub(crate) mod choose;
pub(crate) mod fingerprint;
pub(crate) mod limiter;
pub(crate) mod select;
pub(crate) mod serve;
