//! The line protocol on this process's stdin and stdout.

use std::io;

use crate::{
    checks::trial::Trial,
    engine::{Engine, Status},
    error::{Error, Result, spawn},
    gpu::Survey,
    line,
    qualify::{
        choose::{self, Purpose},
        limiter,
        select::{self, Unit},
    },
    settings::{Backend, MiningSettings},
    worker::{
        Orders,
        protocol::{Reply, Request},
        server::{self, Server},
    },
};

/// Runs one of a [`Pool`](crate::Pool)'s workers. The pool starts its own executable as
/// `<exe> worker <mining flags>`, so every program that has a pool must answer that with this call.
///
/// The process ends at once when its stdin closes, so that it never outlives its parent.
pub fn run_pool_worker(args: &MiningSettings) -> Result<()> {
    // The parent logs what comes on stderr, under its own time and level. This fails, harmlessly,
    // if the program has set up logging already.
    let log =
        tracing_subscriber::fmt().with_env_filter("zpu_miner_gpu=warn").with_writer(io::stderr);
    let _ = log.with_ansi(false).without_time().with_target(false).try_init();

    let orders = Orders::received()?;
    if let Some(gpu) = &orders.gpu
        && let Some(limits) = orders.limits
    {
        return limiter::hold(gpu, limits);
    }
    let mut server = read_requests(|| exit_at_once())?;
    // If the parent has stopped reading, stdin is about to close.
    let send = |reply| drop(print(reply));
    let send_error = |error: &Error| send(Reply::Error { message: error.to_string() });
    let progress = |status: Status| send(Reply::Status(status));
    let open_gpu = |gpu, purpose| {
        let mut args = args.clone();
        if let Some(path) = &orders.path {
            args.gemm = Some(path.gemm);
            args.tile.clone_from(&path.tile);
        }
        choose::open(gpu, &args, &orders.avoid, purpose, &progress)
    };
    let open = |purpose| match &orders.gpu {
        Some(gpu) => Ok(Box::new(open_gpu(gpu, purpose)?) as Box<dyn Engine>),
        None => only_unit(args)?.open(args, purpose, &progress),
    };
    // The first request says what this process is for.
    match (server.peek(), &orders.gpu) {
        (Some(Request::Devices), _) => {
            send(Reply::Devices(Survey::take_without(
                &orders.skip,
                args.allow_software,
                &progress,
            )));
        }
        (Some(&Request::Trial(effort)), _) => {
            let report = |trial: &Trial, finished| {
                send(Reply::Trial { results: Box::new(trial.clone()), finished })
            };
            let mut engine = open(Purpose::Checking).inspect_err(send_error)?;
            let trial =
                Trial::run(engine.as_mut(), effort, &progress, &|trial| report(trial, false));
            report(&trial, true);
        }
        (Some(&Request::Probe(probe)), Some(gpu)) => {
            let timing = open_gpu(gpu, Purpose::Checking)
                .and_then(|mut engine| engine.probe(probe, &progress));
            send(Reply::Timing(timing.inspect_err(send_error)?));
        }
        _ => {
            let mut engine = open(Purpose::Mining).inspect_err(send_error)?;
            server.run(engine.as_mut(), &print)?;
        }
    }
    Ok(())
}

/// `zpu-miner serve`: answers every request that came before stdin closed.
pub(crate) fn serve(args: &MiningSettings) -> Result<()> {
    let unit = only_unit(args)?;
    let mut engine = unit.open(args, Purpose::Mining, &unit.logger())?;
    read_requests(|| ())?.run(engine.as_mut(), &print)
}

fn only_unit(args: &MiningSettings) -> Result<Unit> {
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
    line::write(&mut io::stdout().lock(), &reply)
}

fn read_requests(at_end: fn()) -> Result<Server> {
    let (mut intake, server) = server::channel();
    spawn("requests", move || {
        let mut stdin = io::stdin().lock();
        while let Some(request) = line::read(&mut stdin) {
            intake.push(request);
        }
        at_end();
    })?;
    Ok(server)
}

/// Ends the process without exit handlers, which wait for a GPU driver that may be hung.
fn exit_at_once() -> ! {
    #[cfg(unix)]
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    std::process::exit(0)
}
