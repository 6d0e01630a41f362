//! Ctrl-C, SIGTERM and SIGHUP, as something that a wait can end with.

use std::{
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use anyhow::{Result, bail};

pub(super) struct Interrupts(Receiver<()>);

impl Interrupts {
    /// Catches the first signal. The second ends this process, and so all that it has started.
    pub(super) fn catch() -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        zpu_support::signals::on_first_stop(move || {
            sender.send(()).ok();
        })?;
        Ok(Self(receiver))
    }

    /// Fails if a signal has come.
    pub(super) fn check(&self) -> Result<()> {
        self.pause(Duration::ZERO)
    }

    /// Waits for this long, and fails if a signal comes or has come.
    pub(super) fn pause(&self, time: Duration) -> Result<()> {
        match self.0.recv_timeout(time) {
            Ok(()) => bail!("interrupted"),
            Err(_) => Ok(()),
        }
    }
}
