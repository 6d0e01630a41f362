//! `zpu-cli`: ZPU's wallet and remote miner.

mod access;
mod args;
mod builtin;
mod chain;
mod checkpoint;
mod faucet;
mod file;
mod health;
mod key;
mod metrics;
mod mine;
mod mining;
mod output;
mod parse;
mod peers;
mod query;
mod question;
mod regtest;
mod send;
mod server;
mod statement;
mod status;

use std::{io, process::ExitCode};

use anyhow::Result;
use args::{Cli, Command};
use clap::CommandFactory;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt::writer::BoxMakeWriter, prelude::*};
use zpu_api::{ClientError, ErrorCode};
use zpu_support::{log, output::Format, secret::scrub};

fn main() -> ExitCode {
    let (mut cli, matches) = zpu_support::flags::parse_with::<Cli>(Cli::command());
    cli.access.bind_token_variable_to_node(&matches);
    start_logs(&cli);
    let result = run(&cli);
    log::flush();
    let Err(error) = result else { return ExitCode::SUCCESS };
    let hint = match error.downcast_ref().and_then(ClientError::code) {
        Some(ErrorCode::Unauthorized) => ". Give the node's token with --api-token-file FILE",
        _ => "",
    };
    let message = scrub(&format!("{error:#}"));
    let lines: Vec<_> = message.lines().map(output::printable).collect();
    log::line(format_args!("error: {}{hint}", lines.join("\n  ")));
    log::flush();
    match error.downcast_ref() {
        Some(zpu_miner_gpu::Error::Usage(_)) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}

fn start_logs(cli: &Cli) {
    // `mine` logs through a queue, so that mining goes on if nobody reads stderr. The other commands
    // write at once, so that their lines keep their order with the prompts.
    let writer = match cli.command {
        Command::Mine(_) => BoxMakeWriter::new(|| mine::AboveTable),
        _ => BoxMakeWriter::new(io::stderr),
    };
    let quiet = ["wgpu", "naga", "ureq", "rustls"].map(|target| (target, LevelFilter::OFF));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_ansi(output::is_styled() && !anstyle_query::no_color())
        .with_target(false)
        .log_internal_errors(false);
    let filter = Targets::new().with_default(cli.log_level).with_targets(quiet);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

fn run(cli: &Cli) -> Result<()> {
    if cli.exit_with_stdin {
        zpu_support::signals::on_stdin_end(|| std::process::exit(1))?;
    }
    let client = || cli.access.client();
    let format = Format::from_json_flag(cli.json);
    let outcome = match &cli.command {
        Command::Key(command) => key::run(command)?,
        Command::Wallet(command) => key::wallet::run(command)?,
        Command::Send(args) if args.offline => send::offline::sign(args)?,
        Command::Send(args) => match &args.batch {
            Some(file) => send::batch::run(&client()?, file, args)?,
            None => send::run(&client()?, args)?,
        },
        Command::Broadcast { file, options } => {
            send::offline::broadcast(&client()?, file, options)?
        }
        Command::Bump(args) => send::replace::bump(&client()?, args)?,
        Command::Cancel(args) => send::replace::cancel(&client()?, args)?,
        Command::Pending { address } => send::pending::run(&client()?, address)?,
        Command::Balance { address } => query::balance(&client()?, address)?,
        Command::History { address, csv: true, .. } => statement::run(&client()?, address)?,
        Command::History { address, limit, cursor, .. } => {
            query::history(&client()?, address, cursor.as_deref(), *limit)?
        }
        Command::Tx { id } => query::transaction(&client()?, id)?,
        Command::Block { id } => query::block(&client()?, id)?,
        Command::Health => health::run(&cli.access)?,
        Command::Status => status::run(&client()?)?,
        Command::Peers { change: None } => peers::list(&client()?)?,
        Command::Peers { change: Some(change) } => peers::change(&client()?, change)?,
        Command::Chain(command) => chain::run(&client()?, command)?,
        Command::Mining(command) => mining::run(&client()?, command)?,
        Command::Checkpoint(command) => checkpoint::run(&client()?, command)?,
        Command::Regtest(command) => regtest::run(&client()?, command)?,
        Command::Faucet(command) => faucet::run(&cli.access, command, format)?,
        Command::Mine(args) => mine::run(&cli.access, args)?,
        Command::Worker(args) => return Ok(zpu_miner_gpu::run_pool_worker(args)?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "zpu-cli", &mut script);
            return output::print(String::from_utf8_lossy(&script).trim_end());
        }
    };
    log::flush();
    output::deliver(outcome, format)
}
