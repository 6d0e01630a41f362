//! A `zpu-cli` process whose output can be read while it runs.

use std::{
    fs,
    io::Write,
    process::{Child, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use zpu_testnet::{Node, PATIENCE, Signal, command, wait_for, wait_until};

pub(crate) struct Cli {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Cli {
    pub(crate) fn start(node: &Node, args: &[&str]) -> Result<Self> {
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let mut cli = command("zpu-cli");
        cli.args(["--node", node.api().url()]).args(args).env("ZPU_PASSPHRASE", "open sesame");
        let child =
            cli.stdin(Stdio::piped()).stdout(stdout.reopen()?).stderr(stderr.reopen()?).spawn()?;
        Ok(Self { child, stdout, stderr })
    }

    /// Runs a command that must succeed, for its JSON.
    pub(crate) fn json(node: &Node, args: &[&str]) -> Result<Value> {
        Self::start(node, &[args, &["--json"]].concat())?.result(0)
    }

    /// Runs a command that must succeed, for what people see.
    pub(crate) fn text(node: &Node, args: &[&str]) -> Result<String> {
        Self::start(node, args)?.finish(0)
    }

    pub(crate) fn answer(mut self, text: &str) -> Result<Self> {
        self.child.stdin.take().context("stdin is closed")?.write_all(text.as_bytes())?;
        Ok(self)
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap_or_default()
    }

    pub(crate) fn wait_log(&self, text: &str) -> Result<()> {
        wait_until(text, || self.log().contains(text)).with_context(|| self.log())
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Its stdout, once it has ended with this exit status.
    pub(crate) fn finish(&mut self, code: i32) -> Result<String> {
        let status = wait_for("zpu-cli to exit", PATIENCE, || Ok(self.child.try_wait()?));
        let status = status.with_context(|| self.log())?;
        ensure!(status.code() == Some(code), "it ended with {status}:\n{}", self.log());
        Ok(fs::read_to_string(&self.stdout)?)
    }

    pub(crate) fn result(&mut self, code: i32) -> Result<Value> {
        let stdout = self.finish(code)?;
        ensure!(stdout.lines().count() == 1, "expected one line: {stdout}");
        Ok(serde_json::from_str(&stdout)?)
    }

    /// Checks that it exits with 1, and names the cause.
    pub(crate) fn fails(mut self, cause: &str) -> Result<()> {
        self.finish(1)?;
        ensure!(self.log().contains(cause), "{cause:?} is not in:\n{}", self.log());
        Ok(())
    }
}

impl Drop for Cli {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
