//! The `zpu-devnet` command.

mod bandwidth;
mod chain;
mod control;
mod experiment;
mod generate;
mod interrupt;
mod link;
mod load;
mod network;
mod numbered;
mod orders;
mod output;
mod profile;
mod record;
mod report;
mod scan;
mod scenario;
mod up;
mod view;

use std::process::ExitCode;

use anyhow::{Error, Result};
use clap::{CommandFactory, Parser, Subcommand};
use zpu_support::{output::Format, secret::scrub, text::printable};

use self::output::{log, print};

/// Local ZPU networks, experiments on them, generated chains and payment load
#[derive(Parser)]
#[command(name = "zpu-devnet", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object on one line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a network of real nodes on this machine, and show their state until Ctrl-C
    Up(Box<up::Args>),
    /// Take real nodes through a scenario, and write a report with plots
    Run(experiment::Args),
    #[command(flatten)]
    Order(control::Order),
    /// Write a valid chain at difficulty 1, as spec.toml and chain.bin, for benchmarks
    Generate(generate::Args),
    /// Send payments at a steady rate, wait for them all, and check the sum of the balances
    Load(load::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The whole of `zpu-devnet`.
pub fn devnet_main() -> ExitCode {
    match run(zpu_support::flags::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log_error(&error);
            ExitCode::FAILURE
        }
    }
}

fn log_error(error: &Error) {
    // It may quote a fetched spec, whose text must not steer the terminal.
    let message = format!("error: {error:#}");
    let lines: Vec<_> = message.split('\n').map(printable).collect();
    log(&scrub(&lines.join("\n")));
}

fn exit_for_usage(error: &Error) -> ! {
    log_error(error);
    std::process::exit(2)
}

fn run(Cli { command, json }: Cli) -> Result<()> {
    let format = Format::from_json_flag(json);
    match command {
        Command::Up(args) => {
            let params = args.validate().unwrap_or_else(|error| exit_for_usage(&error));
            up::run(&args, params, format)
        }
        Command::Run(args) => {
            let prepared =
                experiment::Prepared::new(&args).unwrap_or_else(|error| exit_for_usage(&error));
            prepared.run(format)?.deliver(format)
        }
        Command::Order(order) => control::send(&order)?.deliver(format),
        Command::Generate(args) => generate::run(&args)?.deliver(format),
        Command::Load(args) => load::run(&args)?.deliver(format),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "zpu-devnet", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())
        }
    }
}
