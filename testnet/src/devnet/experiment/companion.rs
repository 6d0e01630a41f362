//! A `zpu-cli` that runs beside a node: its miner, or the steward's signer.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use crate::{command, node::EXIT_WITH_STDIN, wait_for};

const STOP_LIMIT: Duration = Duration::from_secs(20);

/// The process is killed when this is dropped, and ends by itself if this process dies.
pub(super) struct Companion {
    child: Child,
    log_file: PathBuf,
}

impl Companion {
    /// `zpu-cli` for the node at `url`, to which a subcommand can be added.
    pub(super) fn command(url: &str) -> Command {
        let mut cli = command("zpu-cli");
        cli.args([EXIT_WITH_STDIN, "--json", "--node", url]);
        cli
    }

    pub(super) fn spawn(command: &mut Command, stdout: Stdio, log_file: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log_file)?;
        // Its own process group keeps the terminal's Ctrl-C for this program.
        command.stdin(Stdio::piped()).stdout(stdout).stderr(log).process_group(0);
        let child =
            command.spawn().context("cannot run zpu-cli. Install it beside this program")?;
        Ok(Self { child, log_file: log_file.into() })
    }

    pub(super) fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    /// Fails, with the last line of its log, if the process has ended.
    pub(super) fn check_running(&mut self) -> Result<()> {
        let Some(ending) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log_file).unwrap_or_default();
        bail!("it ended with {ending}: {}", log.lines().last().unwrap_or_default())
    }

    pub(super) fn ask_to_stop(&mut self) -> Result<()> {
        if !self.has_ended()? {
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        Ok(())
    }

    /// Waits for the end, and gives what the process printed into a piped stdout.
    pub(super) fn output(mut self) -> Result<Vec<u8>> {
        wait_for("zpu-cli to stop", STOP_LIMIT, || Ok(self.child.try_wait()?))?;
        let mut output = Vec::new();
        if let Some(stdout) = &mut self.child.stdout {
            stdout.read_to_end(&mut output)?;
        }
        Ok(output)
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
