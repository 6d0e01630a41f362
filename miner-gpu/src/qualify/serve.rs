//! Runs this process as a worker, which speaks the line protocol on its stdin and stdout.

use std::io;

use crate::{
    checks::trial::Trial,
    engine::{Engine, Status},
    error::{Error, Result, spawn},
    gpu::{Gpu, GpuEngine, Probe, Survey, Timing},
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
    let worker = PoolWorker { settings, options: &options };
    // The first request says what this process is for.
    match (server.peek(), &options.gpu) {
        (Some(Request::Devices), _) => {
            send(Reply::Devices(Survey::take_without(&options.skip, settings, &send_status)));
        }
        (Some(&Request::Trial(effort)), _) => {
            let mut engine = worker.open(Purpose::Checking).inspect_err(send_error)?;
            let send_so_far = |trial: &Trial| {
                send(Reply::Trial { results: Box::new(trial.clone()), finished: false });
            };
            let trial = Trial::run(engine.as_mut(), effort, &send_status, &send_so_far);
            send(Reply::Trial { results: Box::new(trial), finished: true });
        }
        (Some(&Request::Probe(probe)), Some(gpu)) => {
            let timing = worker.probe(gpu, probe).inspect_err(send_error)?;
            send(Reply::Timing(timing));
        }
        _ => {
            let mut engine = worker.open(Purpose::Mining).inspect_err(send_error)?;
            server.run(engine.as_mut(), &print)?;
        }
    }
    Ok(())
}

/// What a pool has told the worker that this process is.
struct PoolWorker<'a> {
    settings: &'a MiningSettings,
    options: &'a WorkerOptions,
}

impl PoolWorker<'_> {
    /// Opens the card that the pool named, or else the one device that the flags select.
    fn open(&self, purpose: Purpose) -> Result<Box<dyn Engine>> {
        match &self.options.gpu {
            Some(gpu) => Ok(Box::new(self.open_gpu(gpu, purpose)?)),
            None => only_unit(self.settings)?.open(self.settings, purpose, &send_status),
        }
    }

    fn open_gpu(&self, gpu: &Gpu, purpose: Purpose) -> Result<GpuEngine> {
        let mut settings = self.settings.clone();
        if let Some(path) = &self.options.path {
            settings.gemm = Some(path.gemm);
            settings.tile.clone_from(&path.tile);
        }
        choose::open(gpu, &settings, &self.options.avoid, purpose, &send_status)
    }

    fn probe(&self, gpu: &Gpu, probe: Probe) -> Result<Timing> {
        self.open_gpu(gpu, Purpose::Checking)?.probe(probe, &send_status)
    }
}

/// Sends a reply to the pool. If the pool has stopped reading, stdin is about to close, which ends
/// this process.
fn send(reply: Reply) {
    let _ = print(reply);
}

fn send_status(status: Status) {
    send(Reply::Status(status));
}

fn send_error(error: &Error) {
    send(Reply::Error { message: error.to_string() });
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

/// Starts a thread that queues the requests on stdin, and calls `at_end` when stdin closes.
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
