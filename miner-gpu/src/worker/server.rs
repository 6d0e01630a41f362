//! The worker's end of the line protocol. It queues requests, and has an engine answer them in
//! order.

use std::{
    io,
    iter::Peekable,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, SyncSender},
    },
    time::Instant,
};

use crate::{
    engine::{Decimal, Engine, EpochId, Hex, Job},
    error::{Error, Result},
    worker::protocol::{Done, Reply, Request},
};

/// Requests that may wait. A pool has at most five outstanding.
const QUEUE: usize = 256;

/// Where replies go.
pub(crate) type Output<'a> = &'a dyn Fn(Reply) -> io::Result<()>;

/// Takes requests in, on any thread. It acts on `cancel` at once and queues the rest.
pub(crate) struct RequestSender {
    queue: SyncSender<(u64, Result<Request, String>)>,
    received: u64,
    cancelled_before: Arc<AtomicU64>,
}

/// Answers what a [`RequestSender`] queued, in order.
pub(crate) struct Server {
    queue: Peekable<mpsc::IntoIter<(u64, Result<Request, String>)>>,
    cancelled_before: Arc<AtomicU64>,
}

pub(crate) fn channel() -> (RequestSender, Server) {
    let (sender, receiver) = mpsc::sync_channel(QUEUE);
    let cancelled_before = Arc::new(AtomicU64::new(0));
    let requests =
        RequestSender { queue: sender, received: 0, cancelled_before: cancelled_before.clone() };
    (requests, Server { queue: receiver.into_iter().peekable(), cancelled_before })
}

impl RequestSender {
    /// Takes a request, or why a line was none. If the server has ended, it is dropped.
    pub(crate) fn push(&mut self, request: Result<Request, String>) {
        self.received += 1;
        if request == Ok(Request::Cancel) {
            self.cancelled_before.store(self.received, Ordering::Relaxed);
        } else {
            let _ = self.queue.send((self.received, request));
        }
    }
}

impl Server {
    /// Waits for the next request, and leaves it queued.
    pub(crate) fn peek(&mut self) -> Option<&Request> {
        let (_, request) = self.queue.peek()?;
        request.as_ref().ok()
    }

    /// Serves until `quit`, the end of the requests, or the reader of the replies leaving. A bad
    /// request is only answered with an error; a failure of the engine also ends the serving.
    pub(crate) fn run(mut self, engine: &mut dyn Engine, output: Output) -> Result<()> {
        while let Some((number, request)) = self.queue.next() {
            let reply = match request {
                Ok(Request::Quit) => break,
                Ok(request) => self.answer(engine, number, request, output),
                Err(line) => Err(Error::Usage(format!("not a request: {line}"))),
            };
            let sent = match reply {
                Ok(reply) => reply.map_or(Ok(()), output),
                Err(Error::Usage(message)) => output(Reply::Error { message }),
                Err(error) => {
                    let _ = output(Reply::Error { message: error.to_string() });
                    return Err(error);
                }
            };
            if sent.is_err() {
                break;
            }
        }
        Ok(())
    }

    fn answer(
        &self,
        engine: &mut dyn Engine,
        number: u64,
        request: Request,
        output: Output,
    ) -> Result<Option<Reply>> {
        Ok(match request {
            Request::Info => Some(Reply::Info(engine.info())),
            Request::Job(job) => {
                let cancelled = || number < self.cancelled_before.load(Ordering::Relaxed);
                Some(Reply::Done(run_job(engine, &job, cancelled, output)?))
            }
            Request::Digest { epoch, challenge, nonces } => {
                let nonces: Vec<u64> = nonces.iter().map(|nonce| nonce.0).collect();
                let digests = engine.digests(known(epoch)?, &challenge.0, &nonces)?;
                Some(Reply::Digests { digests: digests.into_iter().map(Hex).collect() })
            }
            Request::Prepare(epoch) => {
                engine.prepare(known(epoch)?);
                None
            }
            Request::Quit | Request::Cancel => None,
            Request::Devices | Request::Trial(_) | Request::Probe(_) => {
                return Err(Error::Usage("that request is only for a pool's own workers".into()));
            }
        })
    }
}

fn known(epoch: EpochId) -> Result<EpochId> {
    if epoch.profile.is_known() {
        Ok(epoch)
    } else {
        Err(Error::Usage(format!("{:?} is neither v01 nor dev", epoch.profile)))
    }
}

fn run_job(
    engine: &mut dyn Engine,
    job: &Job,
    cancelled: impl Fn() -> bool,
    output: Output,
) -> Result<Done> {
    known(job.epoch)?;
    let last_offset = job.nonce_count.0.saturating_sub(1);
    if last_offset > u64::MAX - job.nonce_start.0 {
        return Err(Error::Usage("the nonce range wraps past 2^64 - 1".into()));
    }
    let began = Instant::now();
    let mut attempts = 0;
    if !cancelled() {
        engine.search(job, &mut |count, winners| {
            attempts += count;
            let reported = if job.stop_on_found { winners.len().min(1) } else { winners.len() };
            for winner in &winners[..reported] {
                let found =
                    Reply::Found { nonce: Decimal(winner.nonce), digest: Hex(winner.digest) };
                if output(found).is_err() {
                    return ControlFlow::Break(());
                }
            }
            if cancelled() || (job.stop_on_found && reported > 0) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
    }
    let elapsed_s = began.elapsed().as_secs_f64();
    Ok(Done { attempts: Decimal(attempts), elapsed_s, sensors: engine.sensors() })
}
