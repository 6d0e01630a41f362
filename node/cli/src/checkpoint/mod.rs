//! The steward's commands, `checkpoint sign` and `checkpoint follow`, and `checkpoint show`.

mod args;
mod follow;
mod sign;
mod signer;

use anyhow::Result;
use zpu_api::Client;

pub(crate) use self::args::CheckpointCommand;
use crate::output::Outcome;

pub(crate) fn run(client: &Client, command: &CheckpointCommand) -> Result<Outcome> {
    match command {
        CheckpointCommand::Show => Ok(sign::describe(client.checkpoint()?)),
        CheckpointCommand::Sign(args) => sign::run(client, args),
        CheckpointCommand::Follow(args) => follow::run(client, args),
    }
}
