//! Workers: both ends of the line protocol, and the processes that speak it.

pub(crate) mod link;
mod orders;
mod outside;
mod process;
mod server;
mod stdio;

pub(crate) use orders::Orders;
pub(crate) use outside::OutsideEngine;
pub(crate) use process::{own_program, wait_for};
pub(crate) use stdio::serve;
pub use stdio::{run_pool_worker, run_worker};
