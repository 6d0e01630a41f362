//! The pool and `zpu-miner`, driven as their users drive them.

mod commands;
mod pool;
mod serve;
#[cfg(unix)]
mod supervision;
mod support;
