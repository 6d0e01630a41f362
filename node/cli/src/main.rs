//! `zpu-cli`: ZPU's wallet and remote miner.

mod args;
mod file;
mod key;
mod mine;
mod output;
mod peers;
mod query;
mod send;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::Result;
use args::{Cli, Command, KeyCommand};
use clap::CommandFactory;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt::writer::BoxMakeWriter, prelude::*};
use zpu_api::ClientError;
use zpu_plumbing::{log, secret::scrub};

fn main() -> ExitCode {
    let cli = zpu_plumbing::flags::parse::<Cli>();
    start_logs(&cli);
    let result = run(&cli);
    log::flush();
    let Err(error) = result else { return ExitCode::SUCCESS };
    let hint = match error.downcast_ref().and_then(ClientError::code) {
        Some("unauthorized") => ". Give the node's token with --api-token-file FILE",
        _ => "",
    };
    log::line(format_args!("error: {}{hint}", output::printable(&scrub(&format!("{error:#}")))));
    log::flush();
    match error.downcast_ref() {
        Some(zpu_miner_gpu::Error::Usage(_)) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}

fn start_logs(cli: &Cli) {
    // Mining must go on though nobody reads. The other commands' lines belong between their prompts.
    let writer = match cli.command {
        Command::Mine(_) => BoxMakeWriter::new(|| log::Log),
        _ => BoxMakeWriter::new(io::stderr),
    };
    let quiet = ["wgpu", "naga", "ureq"].map(|target| (target, LevelFilter::OFF));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false);
    let filter = Targets::new().with_default(cli.log_level).with_targets(quiet);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

fn run(cli: &Cli) -> Result<()> {
    let outcome = match &cli.command {
        Command::Key(KeyCommand::New { file, unencrypted }) => key::new(file, *unencrypted)?,
        Command::Key(KeyCommand::Show { file, check }) => key::show(file, *check)?,
        Command::Send(args) => send::run(&cli.client()?, args)?,
        Command::Balance { address } => query::balance(&cli.client()?, address)?,
        Command::History { address, limit, cursor } => {
            query::history(&cli.client()?, address, cursor.as_deref(), *limit)?
        }
        Command::Tx { id } => query::transaction(&cli.client()?, id)?,
        Command::Block { id } => query::block(&cli.client()?, id)?,
        Command::Status => query::status(&cli.client()?)?,
        Command::Peers { change: None } => peers::list(&cli.client()?)?,
        Command::Peers { change: Some(change) } => peers::change(&cli.client()?, change)?,
        Command::Mine(args) => mine::run(&cli.client()?, args)?,
        Command::Worker(args) => return Ok(zpu_miner_gpu::run_pool_worker(args)?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "zpu-cli", &mut script);
            return output::print(String::from_utf8_lossy(&script).trim_end());
        }
    };
    log::flush();
    outcome.deliver(cli.json)
}
