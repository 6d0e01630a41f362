//! The line protocol on this process's stdin and stdout.

use std::io;

use super::server::{self, Server};
use crate::{
    args::{Backend, MiningArgs},
    error::{Error, Result, spawn},
    protocol::{self, Reply},
    select,
};

/// Runs one of a [`Pool`](crate::Pool)'s workers. The pool starts its own executable as
/// `<exe> worker <mining flags>`, so every program that has a pool must answer that with this call.
///
/// The process ends at once when its stdin closes, so that it never outlives its parent.
pub fn run_worker(args: &MiningArgs) -> Result<()> {
    answer(args, &read_requests(|| die())?)
}

/// `zpu-miner serve`: answers every request that came before stdin closed.
pub(crate) fn serve(args: &MiningArgs) -> Result<()> {
    answer(args, &read_requests(|| ())?)
}

fn answer(args: &MiningArgs, server: &Server) -> Result<()> {
    args.validate()?;
    if args.backend() == Backend::Exec || args.devices.len() > 1 {
        return Err(Error::Usage(
            "a worker serves the CPU or one GPU: drop --exec, or name one of --devices".into(),
        ));
    }
    let mut engine = select::units(args)?[0].open(args)?;
    server.run(engine.as_mut(), &print)
}

fn print(reply: Reply) -> io::Result<()> {
    protocol::write(&mut io::stdout().lock(), &reply)
}

fn read_requests(at_end: fn()) -> Result<Server> {
    let (mut intake, server) = server::channel();
    spawn("requests", move || {
        let mut stdin = io::stdin().lock();
        while protocol::read(&mut stdin).is_some_and(|request| intake.push(request)) {}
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
