//! A `zpu-cli` process whose output can be read while it runs.

use std::{
    fs,
    io::Write,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use zpu_consensus::{ChainSpec, Params};
use zpu_testnet::{Launch, Node, PATIENCE, Signal, command, wait_for, wait_until};

use crate::proxy::Proxy;

thread_local! {
    /// Each test is a user with a data folder of their own.
    static DATA_DIR: TempDir = TempDir::new().expect("a temporary folder");
}

pub(crate) struct Cli {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Cli {
    pub(crate) fn start(node: &Node, args: &[&str]) -> Result<Self> {
        Self::alone(&[&["--node", node.api().url()], args].concat())
    }

    /// Like [`Cli::start`], with a proxy between it and the node.
    pub(crate) fn through(proxy: &Proxy, args: &[&str]) -> Result<Self> {
        Self::alone(&[&["--node", proxy.url()], args].concat())
    }

    /// With no node but those that `args` name. Nothing can listen on port 0.
    pub(crate) fn alone(args: &[&str]) -> Result<Self> {
        let mut cli = command("zpu-cli");
        cli.args(args).env("ZPU_PASSPHRASE", "open sesame").env("ZPU_NODE", "127.0.0.1:0");
        DATA_DIR.with(|folder| Self::spawn(cli.env("ZPU_DATA_DIR", folder.path())))
    }

    /// Any program.
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let stdout = NamedTempFile::new()?;
        let stderr = NamedTempFile::new()?;
        let child = command
            .stdin(Stdio::piped())
            .stdout(stdout.reopen()?)
            .stderr(stderr.reopen()?)
            .spawn()?;
        Ok(Self { child, stdout, stderr })
    }

    /// The word that it logs after `text`.
    pub(crate) fn logged_after(&self, text: &str) -> Result<String> {
        let word = || {
            let log = self.log();
            let (_, rest) = log.split_once(text)?;
            let (word, _) = rest.split_once('\n')?;
            Some(word.to_owned())
        };
        wait_for(text, PATIENCE, || Ok(word())).with_context(|| self.log())
    }

    /// What its `--stats` serves at this path.
    pub(crate) fn stats(&self, path: &str) -> Result<String> {
        fetch(&(self.logged_after("figures are at ")? + path))
    }

    /// Waits until its figures satisfy `holds`.
    pub(crate) fn wait_stats(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let probe = || Ok(Some(serde_json::from_str(&self.stats("/")?)?).filter(&holds));
        wait_for(what, PATIENCE, probe).with_context(|| self.log())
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

    pub(crate) fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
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

pub(crate) fn fetch(url: &str) -> Result<String> {
    Ok(ureq::get(url).config().proxy(None).build().call()?.body_mut().read_to_string()?)
}

pub(crate) fn regtest() -> Result<Node> {
    Launch::new(&Params::new(zpu_genesis::regtest())?)?.start()
}

/// A node that serves Stratum, at a fixed difficulty and with short epochs.
pub(crate) fn stratum_launch(difficulty: u64) -> Result<Launch> {
    let epoch_length = 4;
    let epoch_lag = 1;
    let spec = ChainSpec {
        base_difficulty: difficulty,
        epoch_length,
        epoch_lag,
        ..zpu_testnet::easy_spec()
    };
    Ok(Launch::new(&Params::new(spec)?)?.args(["--bootstrap", "--stratum=127.0.0.1:0"]))
}

/// A file in a node's folder.
pub(crate) fn file(node: &Node, name: &str, contents: impl AsRef<[u8]>) -> Result<String> {
    let path = place(node, name);
    fs::write(&path, contents)?;
    Ok(path)
}

pub(crate) fn place(node: &Node, name: &str) -> String {
    node.launch().folder().join(name).display().to_string()
}

/// A path from the top of the repository.
pub(crate) fn source(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The first block of code in this language that a page of the manual has after `text`.
pub(crate) fn printed(page: &str, text: &str, language: &str) -> Result<String> {
    let page = fs::read_to_string(source(page))?;
    let fence = format!("```{language}\n");
    let block = || {
        let (_, after_text) = page.split_once(text)?;
        let (_, after_fence) = after_text.split_once(&fence)?;
        let (code, _) = after_fence.split_once("```")?;
        Some(code.into())
    };
    block().with_context(|| format!("no {language} follows {text:?}"))
}
