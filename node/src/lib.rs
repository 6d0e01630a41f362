//! The ZPU node: the chain service, the mempool, work templates, and the program around them.
//!
//! [`Chain`], [`Templates`] and the [`snapshots`] take the time as an argument, and a call returns only
//! when its work is done, so that a simulator can drive them. They compute on thread pools.
//! Everything else is reached through [`main`].

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod background;
mod budget;
mod chain;
mod cli;
mod clock;
mod commands;
mod folder;
mod http;
mod latency;
mod ledger;
mod mempool;
mod mining;
mod multiaddr;
mod pace;
mod reorganisations;
mod run;
mod saver;
mod services;
mod settings;
mod shell;
pub mod snapshots;
mod sockets;
mod stop;
mod submitter;
mod supervisor;
mod system;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use allocator::fix_allocator_thresholds;
pub use chain::{Chain, ImportError, PinSettings, PinsError};
pub use cli::main;
pub use ledger::{ChainError, Placement, Snapshot, Tuning};
pub use mempool::{Admission, Refusal};
pub use mining::templates::{Templates, Work};
