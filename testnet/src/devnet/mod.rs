//! The `zpu-devnet` command.

mod control;
mod generate;
mod load;
mod network;
mod orders;
mod output;
mod profile;
mod scan;
mod up;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};
use zpu_support::output::Format;

use self::output::{log, print};

/// Local ZPU networks, generated chains and payment load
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
            log(&zpu_support::secret::scrub(&format!("error: {error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, json }: Cli) -> Result<()> {
    let format = Format::from_json_flag(json);
    match command {
        Command::Up(args) => {
            if let Err(cause) = args.validate() {
                Cli::command().error(ErrorKind::ValueValidation, cause).exit();
            }
            up::run(&args, format)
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
