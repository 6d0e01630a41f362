//! Ctrl-C and SIGTERM.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::{oneshot, watch},
};

/// A clean stop gets this long. The database is consistent wherever the process ends.
const GRACE: Duration = Duration::from_secs(4);

/// The request to stop.
#[derive(Clone)]
pub(crate) struct Stop {
    /// For code that blocks. The chain sets it too, when its database fails.
    pub(crate) flag: Arc<AtomicBool>,
    asked: watch::Receiver<bool>,
}

impl Stop {
    /// The first signal asks; a second, or the end of the grace, ends the process. With
    /// `with_stdin`, the end of stdin asks too.
    pub(crate) fn on_signal(runtime: &Runtime, with_stdin: bool) -> io::Result<Self> {
        let _inside = runtime.enter();
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (ask, asked) = watch::channel(false);
        let stop = Self { flag: Arc::default(), asked };
        let flag = stop.flag.clone();
        let (close, closed) = oneshot::channel();
        if with_stdin {
            std::thread::Builder::new().name("stdin".into()).spawn(move || {
                io::copy(&mut io::stdin(), &mut io::sink()).ok();
                close.send(()).ok();
            })?;
        }
        runtime.spawn(async move {
            let mut next =
                async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
            tokio::select! { () = next() => {}, Ok(()) = closed => {} };
            tracing::info!("stopping; a second signal forces it");
            flag.store(true, Ordering::Relaxed);
            ask.send_replace(true);
            let again = tokio::time::timeout(GRACE, next()).await.is_ok();
            let why = if again { "signalled again" } else { "out of time" };
            tracing::warn!("{why}: stopped before finishing; the database is intact");
            std::process::exit(1);
        });
        Ok(stop)
    }

    pub(crate) async fn asked(&self) {
        self.asked.clone().wait_for(|asked| *asked).await.ok();
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.flag.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }
}
