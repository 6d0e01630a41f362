//! Parses the command line of `zpu-miner`, and runs the command that it names.

mod devices;
mod measure;
mod output;
mod parallel;
mod trials;
mod tune;

use std::{io::IsTerminal, path::PathBuf, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, Subcommand};
use zpu_pow::Profile;
use zpu_support::output::{Format, print_line};

use crate::{
    error::{Error, Result},
    qualify::{limiter::Limiter, select, serve},
    settings::MiningSettings,
    worker::own_program,
};

/// A mining worker for ZPU, and the tools that check and time a device
///
/// With no command, it speaks the worker line protocol on stdin and stdout.
#[derive(Parser)]
#[command(name = "zpu-miner", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the result as one JSON object on one line
    #[arg(long, global = true)]
    json: bool,
    /// What to log to stderr
    #[arg(
        long,
        global = true,
        env = "ZPU_LOG_LEVEL",
        default_value = "info",
        value_name = "LEVEL"
    )]
    log_level: String,
    #[command(flatten)]
    mining: MiningSettings,
}

#[derive(Subcommand)]
enum Command {
    /// Speak the worker line protocol on stdin and stdout
    Serve,
    /// List the GPUs and their paths, and say why any are missing
    Devices,
    /// Check a back end against known answers
    Selftest {
        /// A vector file [default: the built-in one]
        file: Option<PathBuf>,
    },
    /// Check a back end's products where accumulators are most likely to lose bits
    Stress,
    /// Measure attempts a second
    Bench {
        /// The proof of work's sizes: v01 or dev
        #[arg(long, default_value = "v01", value_parser = profile)]
        profile: Profile,
        /// How long to measure for
        #[arg(long, default_value = "5", value_parser = seconds)]
        seconds: Duration,
    },
    /// Time every path, and remember the fastest exact one for `--gemm auto`
    Calibrate,
    /// Run selftest, stress and bench on every path of every device, recording failures
    Bringup {
        /// Where to write a JSON line for each path
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Time the exact paths, to show what limits a card
    Tune {
        /// What to time
        study: tune::Study,
        /// How long each run lasts
        #[arg(long, default_value = "10", value_parser = seconds)]
        seconds: Duration,
        /// Where to write a JSON line for each run, as it ends
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Worker,
}

fn profile(name: &str) -> Result<Profile, &'static str> {
    Profile::from_name(name).ok_or("expected v01 or dev")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds) if (0.01..=86_400.0).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected seconds, from 0.01 to 86400"),
    }
}

/// The command line, with the mining flags accepted before or after a command.
fn command() -> clap::Command {
    Cli::command().mut_args(|arg| arg.global(true))
}

/// The whole of `zpu-miner`. It must be called before the process has a second thread.
pub fn miner_main() -> ExitCode {
    crate::gpu::desktop::silence_missing_desktop();
    let (cli, _) = zpu_support::flags::parse_with(command());
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(&error);
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let settings = cli.mining;
    let chosen = cli.command.unwrap_or(Command::Serve);
    // A worker sets up its own logging.
    if !matches!(chosen, Command::Worker) {
        start_logging(&cli.log_level)?;
    }
    settings.validate()?;
    let computes =
        !matches!(chosen, Command::Worker | Command::Devices | Command::Completions { .. });
    let _limiters = if computes { impose_limits(&settings)? } else { Vec::new() };
    let outcome = match chosen {
        Command::Serve => return serve::serve(&settings),
        Command::Worker => return serve::run_pool_worker(&settings),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "zpu-miner", &mut script);
            let script = String::from_utf8_lossy(&script);
            return print_line(script.trim_end()).map_err(output::cannot_print);
        }
        Command::Devices => devices::list(&settings),
        Command::Stress => measure::stress(&settings)?,
        Command::Calibrate => trials::calibrate(&settings)?,
        Command::Bringup { out } => trials::bringup(&settings, &out)?,
        Command::Tune { study, seconds, out } => {
            tune::run(&settings, study, seconds, out.as_deref())?
        }
        Command::Selftest { file } => measure::selftest(&settings, file.as_deref())?,
        Command::Bench { profile, seconds } => measure::bench(&settings, profile, seconds)?,
    };
    outcome.deliver(Format::from_json_flag(cli.json), output::cannot_print)
}

/// Puts the cards' limits in force until the result is dropped, and says which are not.
fn impose_limits(settings: &MiningSettings) -> Result<Vec<Limiter>> {
    if settings.max_rate.is_some() || settings.pauses_when_busy() || settings.temp_stop.is_some() {
        tracing::warn!(
            "zpu-miner does not enforce --max-rate, --pause-when-busy or --temp-stop: they are for \
             `zpu-node --mine` and `zpu-cli mine`, which hand out the jobs"
        );
    }
    if settings.power_limit.is_empty() && settings.core_clock.is_empty() {
        return Ok(Vec::new());
    }
    let program = own_program()?;
    let units = select::units(settings)?;
    let mut limiters = Vec::new();
    for unit in &units {
        let limiter = unit.limit(&program, settings, units.len());
        for warning in &limiter.warnings {
            tracing::warn!("{}: {warning}", unit.title());
        }
        limiters.push(limiter);
    }
    Ok(limiters)
}

fn start_logging(log_level: &str) -> Result<()> {
    let filter = tracing_subscriber::EnvFilter::try_new(format!("{log_level},wgpu=off,naga=off"))
        .map_err(|error| Error::Usage(format!("--log-level `{log_level}`: {error}")))?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
    Ok(())
}
