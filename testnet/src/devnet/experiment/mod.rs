//! `zpu-devnet run`: real nodes live through a scenario, and what they did is written down.

mod command;
mod companion;
mod machine;
mod miners;
mod recorder;
mod runner;
mod set_up;

pub(crate) use self::command::{Args, Prepared};
