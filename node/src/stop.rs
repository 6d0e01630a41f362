//! Turns Ctrl-C, SIGTERM and a closed terminal into a request for a clean stop.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::sync::watch;

/// A clean stop gets this long. The database is consistent wherever the process ends.
const GRACE: Duration = Duration::from_secs(4);

/// The request to stop.
#[derive(Clone)]
pub(crate) struct Stop {
    /// For code that blocks. The chain sets it too, when its database fails.
    pub(crate) flag: Arc<AtomicBool>,
    asked: watch::Sender<bool>,
}

impl Stop {
    /// The first signal asks for a stop. A second one ends the process, as does the end of [`GRACE`].
    pub(crate) fn on_signal() -> io::Result<Self> {
        let stop = Self { flag: Arc::default(), asked: watch::Sender::new(false) };
        let signalled = stop.clone();
        zpu_support::signals::on_stop(move |is_repeat| {
            if is_repeat { force("signalled again") } else { signalled.ask() }
        })?;
        Ok(stop)
    }

    /// Makes the end of stdin ask for a stop too.
    pub(crate) fn or_on_stdin_end(self) -> io::Result<Self> {
        let stop = self.clone();
        zpu_support::signals::on_stdin_end(move || stop.ask())?;
        Ok(self)
    }

    fn ask(&self) {
        if !self.was_asked() {
            tracing::info!("stopping; a second signal forces it");
        }
        self.asked.send_replace(true);
        self.flag.store(true, Ordering::Relaxed);
        std::thread::spawn(|| {
            std::thread::sleep(GRACE);
            force("out of time");
        });
    }

    /// Unlike the flag, this is not set by a failing database.
    pub(crate) fn was_asked(&self) -> bool {
        *self.asked.borrow()
    }

    pub(crate) async fn asked(&self) {
        self.asked.subscribe().wait_for(|asked| *asked).await.ok();
    }

    /// Fails once the flag is set.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.flag.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }
}

fn force(why: &str) {
    tracing::warn!("{why}: stopped before finishing; the database is intact");
    zpu_support::log::flush();
    // Without destroying RocksDB's statics, which other threads are using.
    signal_hook::low_level::exit(1);
}
