//! `mining`: pausing and resuming the node's own workers.

use anyhow::Result;
use clap::Subcommand;
use zpu_api::Client;

use crate::output::Outcome;

#[derive(Subcommand)]
pub(crate) enum MiningCommand {
    /// Let the workers rest, until `resume` or a restart of the node. Its rigs go on
    Pause,
    /// Let them mine again
    Resume,
}

pub(crate) fn run(client: &Client, command: &MiningCommand) -> Result<Outcome> {
    let (reply, line) = match command {
        MiningCommand::Pause => (
            client.pause_mining()?,
            "mining is paused; `zpu-cli mining resume` or a restart of the node resumes it",
        ),
        MiningCommand::Resume => (client.resume_mining()?, "mining is resumed"),
    };
    Ok(Outcome::new(reply, vec![line.into()]))
}
