//! Ctrl-C and SIGTERM.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// A clean stop gets this long. The database is consistent wherever the process ends.
const GRACE: Duration = Duration::from_millis(4500);

/// The request to stop.
#[derive(Clone)]
pub(crate) struct Stop {
    /// For code that blocks. The chain sets it too, when its database fails.
    pub(crate) flag: Arc<AtomicBool>,
    asked: watch::Receiver<bool>,
}

impl Stop {
    /// The first signal asks; a second, or the end of the grace, ends the process.
    pub(super) fn on_signal(runtime: &Runtime) -> std::io::Result<Self> {
        let _inside = runtime.enter();
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (ask, asked) = watch::channel(false);
        let stop = Self { flag: Arc::default(), asked };
        let flag = stop.flag.clone();
        runtime.spawn(async move {
            let mut next =
                async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
            next().await;
            tracing::info!("stopping; a second signal forces it");
            flag.store(true, Ordering::Relaxed);
            ask.send_replace(true);
            tokio::time::timeout(GRACE, next()).await.ok();
            tracing::warn!("stopped before finishing; the database is intact");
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
