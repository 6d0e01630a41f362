//! A worker computes on one device, and talks to its pool in the line protocol. This module has
//! both ends of that protocol, and starts the processes that speak it.

mod event;
pub(crate) mod link;
mod options;
mod outside;
mod process;
pub(crate) mod protocol;
pub(crate) mod server;
mod survey;

pub(crate) use options::WorkerOptions;
pub(crate) use outside::OutsideEngine;
pub(crate) use process::{own_program, wait_briefly_until};
pub(crate) use survey::survey_in_worker;
