//! The `zpu-devnet` command.

mod control;
mod generate;
mod load;
mod network;
mod orders;
mod scan;
mod up;
mod view;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand, ValueEnum, error::ErrorKind};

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

#[derive(Clone, Copy, ValueEnum)]
enum Profile {
    /// The small proof of work
    Dev,
    /// The production proof of work
    V01,
}

/// A command's result, for people and for scripts.
#[derive(serde::Serialize, serde::Deserialize)]
struct Report {
    text: String,
    json: serde_json::Value,
    /// Why the exit status is 1, though there is a result.
    failure: Option<String>,
}

impl Report {
    fn deliver(self, json: bool) -> Result<()> {
        print(&if json { self.json.to_string() } else { self.text })?;
        self.failure.map_or(Ok(()), |failure| Err(anyhow::Error::msg(failure)))
    }
}

/// The whole of `zpu-devnet`.
pub fn devnet_main() -> ExitCode {
    match run(zpu_plumbing::flags::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log(&zpu_plumbing::secret::scrub(&format!("error: {error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, json }: Cli) -> Result<()> {
    match command {
        Command::Up(args) => {
            if let Err(cause) = args.validate() {
                Cli::command().error(ErrorKind::ValueValidation, cause).exit();
            }
            up::run(&args, json)
        }
        Command::Order(order) => control::send(&order)?.deliver(json),
        Command::Generate(args) => generate::run(&args)?.deliver(json),
        Command::Load(args) => load::run(&args)?.deliver(json),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "zpu-devnet", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())
        }
    }
}

/// Prints a line on stdout. A reader that has gone, such as `head`, is no error.
fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

/// Prints a line on stderr, if anybody reads it.
fn log(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}
