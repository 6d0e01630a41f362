//! Workers: both ends of the line protocol, and the processes that speak it.

mod event;
pub(crate) mod link;
mod options;
mod outside;
mod process;
pub(crate) mod protocol;
pub(crate) mod server;

pub(crate) use options::WorkerOptions;
pub(crate) use outside::OutsideEngine;
pub(crate) use process::{own_program, wait_until};
