//! The ZPU node: the chain service, the mempool, work templates, and the program around them.
//!
//! [`Chain`] and [`Templates`] take the time as an argument and start no threads of their own, so
//! that a simulator can drive them. Everything else is reached through [`main`].

mod chain;
mod cli;
mod clock;
mod commands;
mod http;
mod mempool;
mod run;
mod services;
mod work;

pub use chain::{Chain, ChainError, ImportError, Placement, Snapshot, Tuning};
pub use cli::main;
pub use mempool::{Admission, Refusal};
pub use work::{Templates, Work};
