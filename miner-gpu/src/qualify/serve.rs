//! Runs this process as a worker, which speaks the line protocol on its stdin and stdout.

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
        WorkerOptions,
        protocol::{Reply, Request},
        server::{self, Server},
    },
};

/// Runs one of a [`Pool`](crate::Pool)'s workers. The pool starts its own executable as
/// `<exe> worker <mining flags>`, so every program that has a pool must answer that with this call.
///
/// The process ends at once when its stdin closes, so that it never outlives its parent.
pub fn run_pool_worker(settings: &MiningSettings) -> Result<()> {
    // The parent logs what comes on stderr, under its own time and level. This fails, harmlessly,
    // if the program has set up logging already.
    let log =
        tracing_subscriber::fmt().with_env_filter("zpu_miner_gpu=warn").with_writer(io::stderr);
    let _ = log.with_ansi(false).without_time().with_target(false).try_init();

    let options = WorkerOptions::received()?;
    if let Some(gpu) = &options.gpu
        && let Some(limits) = options.limits
    {
        return limiter::hold(gpu, limits);
    }
    let mut server = read_requests(|| exit_at_once())?;
    // If the parent has stopped reading, stdin is about to close.
    let send = |reply| drop(print(reply));
    let send_error = |error: &Error| send(Reply::Error { message: error.to_string() });
    let progress = |status: Status| send(Reply::Status(status));
    let open_gpu = |gpu, purpose| {
        let mut settings = settings.clone();
        if let Some(path) = &options.path {
            settings.gemm = Some(path.gemm);
            settings.tile.clone_from(&path.tile);
        }
        choose::open(gpu, &settings, &options.avoid, purpose, &progress)
    };
    let open = |purpose| match &options.gpu {
        Some(gpu) => Ok(Box::new(open_gpu(gpu, purpose)?) as Box<dyn Engine>),
        None => only_unit(settings)?.open(settings, purpose, &progress),
    };
    // The first request says what this process is for.
    match (server.peek(), &options.gpu) {
        (Some(Request::Devices), _) => {
            send(Reply::Devices(Survey::take_without(
                &options.skip,
                settings.allow_software,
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
pub(crate) fn serve(settings: &MiningSettings) -> Result<()> {
    let unit = only_unit(settings)?;
    let mut engine = unit.open(settings, Purpose::Mining, &unit.logger())?;
    read_requests(|| ())?.run(engine.as_mut(), &print)
}

fn only_unit(settings: &MiningSettings) -> Result<Unit> {
    if settings.backend() == Backend::Exec || settings.devices.len() > 1 {
        return Err(Error::Usage(
            "a worker serves the CPU or one GPU: drop --exec, or name one of --devices".into(),
        ));
    }
    let mut units = select::units(settings)?;
    if units.len() > 1 {
        tracing::warn!("a worker serves one GPU: start one for each of the others, with --devices");
    }
    Ok(units.swap_remove(0))
}

fn print(reply: Reply) -> io::Result<()> {
    line::write(&mut io::stdout().lock(), &reply)
}

fn read_requests(at_end: fn()) -> Result<Server> {
    let (mut requests, server) = server::channel();
    spawn("requests", move || {
        let mut stdin = io::stdin().lock();
        while let Some(request) = line::read(&mut stdin) {
            requests.push(request);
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
