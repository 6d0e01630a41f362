//! The line protocol on this process's stdin and stdout.

use std::io;

use super::server::{self, Server};
use crate::{
    args::{Backend, MiningArgs},
    checks::trial::Trial,
    error::{Error, Result, spawn},
    gpu::{Survey, choose::Purpose},
    protocol::{self, Reply, Request, Status},
    select::{self, Unit},
};

/// Runs one of a [`Pool`](crate::Pool)'s workers. The pool starts its own executable as
/// `<exe> worker <mining flags>`, so every program that has a pool must answer that with this call.
///
/// The process ends at once when its stdin closes, so that it never outlives its parent.
pub fn run_worker(args: &MiningArgs) -> Result<()> {
    // The parent logs what comes on stderr, under its own time and level. This fails, harmlessly,
    // if the program has set up logging already.
    let log =
        tracing_subscriber::fmt().with_env_filter("zpu_miner_gpu=warn").with_writer(io::stderr);
    let _ = log.with_ansi(false).without_time().with_target(false).try_init();

    let mut server = read_requests(|| die())?;
    // If the parent has stopped reading, stdin is about to close.
    let tell = |reply| drop(print(reply));
    let progress = |status: Status| tell(Reply::Status(status));
    let open = |purpose| {
        only_unit(args)?
            .open(args, purpose, &progress)
            .inspect_err(|error| tell(Reply::Error { message: error.to_string() }))
    };
    // The first request says what this process is for.
    match server.peek() {
        Some(Request::Devices) => tell(Reply::Devices(Survey::take(args.allow_software))),
        Some(&Request::Trial(effort)) => {
            let report = |trial: &Trial, finished| {
                tell(Reply::Trial { results: Box::new(trial.clone()), finished })
            };
            let mut engine = open(Purpose::Checking)?;
            report(
                &Trial::run(engine.as_mut(), effort, &progress, &|trial| report(trial, false)),
                true,
            );
        }
        _ => server.run(open(Purpose::Mining)?.as_mut(), &print)?,
    }
    Ok(())
}

/// `zpu-miner serve`: answers every request that came before stdin closed.
pub(crate) fn serve(args: &MiningArgs) -> Result<()> {
    let unit = only_unit(args)?;
    let mut engine = unit.open(args, Purpose::Mining, &unit.logger())?;
    read_requests(|| ())?.run(engine.as_mut(), &print)
}

fn only_unit(args: &MiningArgs) -> Result<Unit> {
    if args.backend() == Backend::Exec || args.devices.len() > 1 {
        return Err(Error::Usage(
            "a worker serves the CPU or one GPU: drop --exec, or name one of --devices".into(),
        ));
    }
    let mut units = select::units(args)?;
    if units.len() > 1 {
        tracing::warn!("a worker serves one GPU: start one for each of the others, with --devices");
    }
    Ok(units.swap_remove(0))
}

fn print(reply: Reply) -> io::Result<()> {
    protocol::write(&mut io::stdout().lock(), &reply)
}

fn read_requests(at_end: fn()) -> Result<Server> {
    let (mut intake, server) = server::channel();
    spawn("requests", move || {
        let mut stdin = io::stdin().lock();
        while let Some(request) = protocol::read(&mut stdin) {
            intake.push(request);
        }
        at_end();
    })?;
    Ok(server)
}

/// Ends the process without exit handlers, which wait for a GPU driver that may be hung.
fn die() -> ! {
    #[cfg(unix)]
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    std::process::exit(0)
}
