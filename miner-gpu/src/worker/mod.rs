//! Workers: both ends of the line protocol, and the processes that speak it.

pub(crate) mod link;
mod outside;
mod process;
mod server;
mod stdio;

pub(crate) use outside::OutsideEngine;
pub(crate) use process::{command, own_program, wait_for};
pub use stdio::run_worker;
pub(crate) use stdio::serve;
