//! `zpu-node`'s command line.

use std::{path::PathBuf, process::ExitCode};

use clap::{ArgMatches, CommandFactory, Parser, Subcommand};
use zpu_support::output::Format;

use crate::{
    commands::{self, Replace, complain},
    run::{self, Plan},
    settings::{Settings, Usage, logging},
    stop::Stop,
};

/// A node of ZPU, a blockchain whose proof of work is a chain of integer matrix multiplications
///
/// With no command, it joins the network, verifies and stores its blocks, and serves the API.
/// Flags beat ZPU_* variables, which beat the config file.
#[derive(Parser)]
#[command(name = "zpu-node", version, max_term_width = 100)]
struct Cli {
    /// A TOML file whose keys are these flags, with the mining ones in a [mining] table
    #[arg(long, env = "ZPU_CONFIG", value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// Print the settings in force as a config file, and exit
    #[arg(long)]
    print_config: bool,
    /// Print the result as one JSON object on one line
    #[arg(long, global = true)]
    json: bool,
    /// Stop when stdin closes, so that the process cannot outlive the program that started it
    #[arg(long, global = true, hide = true)]
    exit_with_stdin: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Sync from genesis into a temporary folder, and compare the tip with another node's
    Resync {
        /// The other node's API, instead of --bootnodes
        #[arg(long, value_name = "URL")]
        from: Option<String>,
    },
    /// Walk the network from its bootnodes, and report its nodes as a table, CSV or a DNS zone
    Census(commands::Census),
    /// Verify and store the blocks of a chain file
    Import {
        /// The chain file
        file: PathBuf,
    },
    /// Write the best chain to a new chain file; works while the node runs
    Export {
        /// The chain file
        file: PathBuf,
        /// Replace an earlier export even if it has blocks that this chain lacks
        #[arg(long)]
        force: bool,
    },
    /// Write out the balances
    #[command(subcommand)]
    Accounts(commands::Accounts),
    /// Check, back up, rewind or reset the database
    #[command(subcommand)]
    Db(commands::Db),
    /// Make or show a chain spec
    #[command(subcommand)]
    Genesis(commands::Genesis),
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Worker(Box<zpu_miner_gpu::MiningSettings>),
}

/// Runs `zpu-node` with the process's arguments.
pub fn main() -> ExitCode {
    let (cli, matches) = zpu_support::flags::parse_with(Cli::command());
    let code = match execute(cli, &matches) {
        Ok(code) => code,
        Err(error) => {
            complain(format_args!("{error:#}"));
            let is_usage = error.is::<Usage>()
                || matches!(error.downcast_ref(), Some(zpu_miner_gpu::Error::Usage(_)));
            ExitCode::from(if is_usage { 2 } else { 1 })
        }
    };
    zpu_support::log::flush();
    code
}

fn execute(cli: Cli, matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let settings = cli.settings.resolve(matches, cli.config.as_deref())?;
    logging::start(&settings)?;
    let format = Format::from_json_flag(cli.json);
    let listen_for_stop = || {
        let stop = Stop::on_signal()?;
        if cli.exit_with_stdin { stop.or_on_stdin_end() } else { Ok(stop) }
    };
    let report = match cli.command {
        _ if cli.print_config => {
            Plan::new(&settings)?;
            commands::Report::text(settings.to_toml()?)
        }
        None => {
            let runtime = start_runtime()?;
            let stop = listen_for_stop()?;
            runtime.block_on(run::run(&settings, format, &stop))?;
            return Ok(ExitCode::SUCCESS);
        }
        Some(Command::Resync { from }) => {
            let runtime = start_runtime()?;
            let stop = listen_for_stop()?;
            runtime.block_on(commands::resync(&settings, from, &stop))?
        }
        Some(Command::Census(command)) => {
            let runtime = start_runtime()?;
            let stop = listen_for_stop()?;
            runtime.block_on(command.run(&settings, &stop))?
        }
        Some(Command::Import { file }) => commands::import(&settings, &file, &listen_for_stop()?)?,
        Some(Command::Export { file, force }) => {
            let replace = if force { Replace::Any } else { Replace::IfNothingIsLost };
            commands::export(&settings, &file, replace, &listen_for_stop()?)?
        }
        Some(Command::Accounts(command)) => command.run(&settings, &listen_for_stop()?)?,
        Some(Command::Db(command)) => command.run(&settings, &listen_for_stop()?)?,
        Some(Command::Genesis(command)) => command.run(&settings)?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "zpu-node", &mut script);
            commands::Report::text(String::from_utf8(script)?)
        }
        Some(Command::Worker(args)) => {
            zpu_miner_gpu::run_pool_worker(&args)?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    zpu_support::log::flush();
    Ok(report.print(format))
}

/// The runtime is never dropped: that would wait for a batch of proofs that nobody needs.
fn start_runtime() -> std::io::Result<&'static tokio::runtime::Runtime> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    Ok(Box::leak(Box::new(runtime)))
}
