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

/// A request in the queue, or why a line could not be read as one.
struct Queued {
    /// Its place in the order of arrival.
    number: u64,
    request: Result<Request, String>,
}

/// Takes requests in, on any thread. It acts on `cancel` at once and queues the rest.
pub(crate) struct RequestSender {
    queue: SyncSender<Queued>,
    received: u64,
    /// The number of the latest `cancel`. Every job with a lower number is cancelled.
    cancelled_before: Arc<AtomicU64>,
}

/// Answers what a [`RequestSender`] queued, in order.
pub(crate) struct Server {
    queue: Peekable<mpsc::IntoIter<Queued>>,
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
    /// Takes a request, or why a line could not be read as one. If the server has ended, the
    /// request is dropped.
    pub(crate) fn push(&mut self, request: Result<Request, String>) {
        self.received += 1;
        if request == Ok(Request::Cancel) {
            self.cancelled_before.store(self.received, Ordering::Relaxed);
        } else {
            let _ = self.queue.send(Queued { number: self.received, request });
        }
    }
}

impl Server {
    /// Waits for the next request, and leaves it queued.
    pub(crate) fn peek(&mut self) -> Option<&Request> {
        self.queue.peek()?.request.as_ref().ok()
    }

    /// Serves until `quit`, the end of the requests, or the reader of the replies leaving. A bad
    /// request is only answered with an error; a failure of the engine also ends the serving.
    pub(crate) fn run(mut self, engine: &mut dyn Engine, output: Output) -> Result<()> {
        while let Some(Queued { number, request }) = self.queue.next() {
            let reply = match request {
                Ok(Request::Quit) => break,
                Ok(request) => self.answer(engine, number, request, output),
                Err(line) => Err(Error::Usage(format!("not a request: {line}"))),
            };
            let sent = match reply {
                Ok(None) => Ok(()),
                Ok(Some(reply)) => output(reply),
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

    /// The last reply to a request, if it has one. A job sends its winners to `output` before that.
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
                require_known_profile(epoch)?;
                let digests = engine.digests(epoch, &challenge.0, &nonces)?;
                Some(Reply::Digests { digests: digests.into_iter().map(Hex).collect() })
            }
            Request::Prepare(epoch) => {
                require_known_profile(epoch)?;
                engine.prepare(epoch);
                None
            }
            Request::Quit | Request::Cancel => None,
            Request::Devices | Request::Trial(_) | Request::Probe(_) => {
                return Err(Error::Usage("that request is only for a pool's own workers".into()));
            }
        })
    }
}

fn require_known_profile(epoch: EpochId) -> Result<()> {
    if epoch.profile.is_known() {
        Ok(())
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
    require_known_profile(job.epoch)?;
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
