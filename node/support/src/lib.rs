//! Files, flags, logs and signals, as all of ZPU's programs treat them.

pub mod bucket;
pub mod durable;
pub mod file;
#[cfg(feature = "program")]
pub mod flags;
#[cfg(feature = "program")]
pub mod log;
#[cfg(feature = "program")]
pub mod output;
pub mod proxy;
pub mod secret;
#[cfg(feature = "program")]
pub mod signals;
pub mod text;
pub mod time;
