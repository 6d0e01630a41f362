//! The pool's end of the line protocol. A link is the connection to one worker, and dropping it
//! ends that worker.

use std::{
    ffi::OsStr,
    path::Path,
    sync::mpsc::{self, Receiver, SyncSender},
    time::{Duration, Instant},
};

use super::{
    WorkerOptions,
    event::Event,
    process::{self, Process},
    server,
};
use crate::{
    cpu::{CpuEngine, Priority},
    engine::{Info, VERSION},
    error::{Error, Result, spawn},
    line::excerpt,
    settings::MiningSettings,
    worker::protocol::{Reply, Request},
};

/// Replies that may wait. Beyond that a worker blocks on its output, so one that floods its pool
/// cannot fill the memory.
const MAX_QUEUED_REPLIES: usize = 256;

/// Makes [`Link::receive`] return early, from any thread.
#[derive(Clone)]
pub(crate) struct Waker(SyncSender<Event>);

impl Waker {
    pub(crate) fn wake(&self) {
        // With a full queue the receiver is not asleep.
        let _ = self.0.try_send(Event::Wake);
    }
}

enum Worker {
    Process(Process),
    Thread(server::RequestSender),
}

pub(crate) struct Link {
    worker: Worker,
    events: Receiver<Event>,
    waker: Waker,
}

impl Link {
    /// Starts an outside worker. `words` is its program and arguments.
    pub(crate) fn to_outside_worker(words: &[impl AsRef<OsStr>]) -> Result<Self> {
        Self::to_process(words, None)
    }

    /// Starts one of our own workers, as a run of `program`.
    pub(crate) fn to_own_worker(
        program: &Path,
        settings: &MiningSettings,
        options: &WorkerOptions,
    ) -> Result<Self> {
        Self::to_process(&process::command(program, settings), Some(options))
    }

    fn to_process(words: &[impl AsRef<OsStr>], options: Option<&WorkerOptions>) -> Result<Self> {
        let (sender, events) = mpsc::sync_channel(MAX_QUEUED_REPLIES);
        let worker = Worker::Process(Process::spawn(words, options, sender.clone())?);
        Ok(Self { worker, events, waker: Waker(sender) })
    }

    /// Starts the CPU back end in this process, at low priority.
    pub(crate) fn to_cpu_thread(settings: &MiningSettings) -> Result<Self> {
        /// Reports the end of the thread, even by a panic.
        struct ClosedOnDrop(SyncSender<Event>);
        impl Drop for ClosedOnDrop {
            fn drop(&mut self) {
                let _ = self.0.send(Event::Closed);
            }
        }
        let (sender, events) = mpsc::sync_channel(MAX_QUEUED_REPLIES);
        let (requests, server) = server::channel();
        let mut engine = CpuEngine::new(settings, Priority::Low)?;
        let replies = ClosedOnDrop(sender.clone());
        spawn("cpu-worker", move || {
            let output = |reply| replies.0.send(Event::Reply(reply)).map_err(std::io::Error::other);
            // A failure has gone to the other end as a reply.
            let _ = server.run(&mut engine, &output);
        })?;
        Ok(Self { worker: Worker::Thread(requests), events, waker: Waker(sender) })
    }

    pub(crate) fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Never blocks on the worker.
    pub(crate) fn send(&mut self, request: Request) -> Result<()> {
        match &mut self.worker {
            Worker::Process(process) => process.send(request),
            Worker::Thread(requests) => {
                // If the thread has ended, `receive` says so.
                requests.push(Ok(request));
                Ok(())
            }
        }
    }

    /// The next reply, or `None` on a wake-up or when the time has passed.
    pub(crate) fn receive(&mut self, wait: Duration) -> Result<Option<Reply>> {
        let fault = match self.events.recv_timeout(wait) {
            Ok(Event::Wake | Event::Reply(Reply::Unknown)) | Err(_) => return Ok(None),
            Ok(Event::Reply(Reply::Error { message })) => excerpt(&message, 1000),
            Ok(Event::Reply(reply)) => return Ok(Some(reply)),
            Ok(Event::Malformed(line)) => format!("the worker printed {line} instead of a reply"),
            Ok(Event::Closed) => match &mut self.worker {
                Worker::Process(process) => process.exit_reason(),
                Worker::Thread(_) => "the mining thread ended".into(),
            },
        };
        Err(Error::Worker(fault))
    }

    /// The next reply, which must come within `timeout`.
    pub(crate) fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        let began = Instant::now();
        loop {
            let left = timeout.checked_sub(began.elapsed()).ok_or_else(|| hung(timeout))?;
            match self.receive(left)? {
                None | Some(Reply::Status(_)) => {}
                Some(reply) => return Ok(reply),
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Worker::Thread(requests) = &mut self.worker {
            requests.push(Ok(Request::Cancel));
        }
    }
}

/// The error for a worker that has been silent for `timeout`.
pub(crate) fn hung(timeout: Duration) -> Error {
    Error::Worker(format!("the worker hung: no reply for {:.1} s", timeout.as_secs_f64()))
}

/// The error for a reply that does not answer the oldest request.
pub(crate) fn out_of_turn(reply: &Reply) -> Error {
    let line = serde_json::to_string(reply).unwrap_or_default();
    Error::Worker(format!("the worker replied `{}` out of turn", excerpt(&line, 80)))
}

/// The reply to `info`, if it is of a protocol that we speak.
pub(crate) fn accept_info(reply: Reply) -> Result<Info> {
    match reply {
        Reply::Info(info) if info.protocol == VERSION => Ok(info),
        Reply::Info(info) => Err(Error::Worker(format!(
            "the worker speaks protocol {}, and this program speaks {}",
            info.protocol, VERSION
        ))),
        other => Err(out_of_turn(&other)),
    }
}
