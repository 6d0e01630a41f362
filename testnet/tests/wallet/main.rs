//! `zpu-cli` against real nodes.

mod mine;
mod pay;
mod process;
