//! Follows a page of the manual: runs the commands of its `sh` blocks as printed, in their order.
//!
//! Each [`Machine`] has a home folder and loopback ports of its own. They reach the programs through
//! `ZPU_*` variables, so that a printed command needs no flag for them.

use std::{
    collections::VecDeque,
    fs::{self, File},
    net::{TcpListener, UdpSocket},
    ops::Range,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, kill_process};
use tempfile::{NamedTempFile, TempDir};
use zpu_api::{Client, Status};
use zpu_testnet::{PATIENCE, Signal, binary, wait_for};

/// Below the ports that Linux hands out by itself, so that no other test's socket takes one between
/// two runs of a node.
const PORTS: Range<u16> = 10_000..32_000;

/// A loopback address whose port is free, for TCP and for UDP.
pub(crate) fn free_address() -> Result<String> {
    for _ in 0..100 {
        let address = format!("127.0.0.1:{}", fastrand::u16(PORTS));
        if TcpListener::bind(&address).is_ok() && UdpSocket::bind(&address).is_ok() {
            return Ok(address);
        }
    }
    bail!("no port is free")
}

/// A page, and how far it has been followed.
pub(crate) struct Guide {
    page: String,
    commands: VecDeque<String>,
    replacements: Vec<(String, String)>,
}

impl Guide {
    /// The page with this name in `docs`.
    pub(crate) fn open(name: &str) -> Result<Self> {
        let page = fs::read_to_string(format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR")))?;
        let mut commands = VecDeque::new();
        for block in blocks(&page, "sh") {
            commands.extend(block.replace("\\\n", "").lines().map(String::from));
        }
        commands.retain(|line| !line.trim().is_empty() && !line.starts_with('#'));
        Ok(Self { page, commands, replacements: Vec::new() })
    }

    /// Puts `actual` in the place of a name or a placeholder in all later commands and blocks.
    /// Replacements are made in the order in which they were first given.
    pub(crate) fn replace(&mut self, printed: &str, actual: impl ToString) {
        assert!(self.page.contains(printed), "the page does not have {printed:?}");
        match self.replacements.iter_mut().find(|(known, _)| known == printed) {
            Some((_, before)) => *before = actual.to_string(),
            None => self.replacements.push((printed.into(), actual.to_string())),
        }
    }

    /// The first block in this language, such as `toml`, that has `text`.
    pub(crate) fn block(&self, language: &str, text: &str) -> Result<String> {
        let found = blocks(&self.page, language).find(|block| block.contains(text));
        Ok(self.replaced(found.with_context(|| format!("no {language} block has {text:?}"))?))
    }

    /// Takes the next command, which must have `text`. That shows in the test which one it is.
    pub(crate) fn next(&mut self, text: &str) -> Result<String> {
        let command = self.commands.pop_front().context("the page has no more commands")?;
        ensure!(command.contains(text), "the next command lacks {text:?}: {command}");
        Ok(self.replaced(&command))
    }

    /// Fails unless every command has been taken.
    pub(crate) fn finish(self) -> Result<()> {
        ensure!(self.commands.is_empty(), "these were not followed: {:#?}", self.commands);
        Ok(())
    }

    fn replaced(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (printed, actual) in &self.replacements {
            text = text.replace(printed, actual);
        }
        text
    }
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Someone's computer, on which commands run in the home folder.
pub(crate) struct Machine {
    home: TempDir,
    /// Where its node listens for peers.
    pub(crate) listen: String,
    /// Its node's API.
    pub(crate) api: Client,
    variables: Vec<(String, String)>,
}

impl Machine {
    pub(crate) fn new() -> Result<Self> {
        let listen = free_address()?;
        let api = free_address()?;
        let home = TempDir::with_prefix("zpu-guide-")?;
        let mut machine = Self {
            home,
            api: Client::new(&api, None),
            listen: listen.clone(),
            variables: Vec::new(),
        };
        machine.set("ZPU_LISTEN", listen);
        machine.set("ZPU_API", &api);
        machine.set("ZPU_NODE", api);
        machine.set("ZPU_PASSPHRASE", "open sesame");
        machine.set("ZPU_BACKEND", "cpu");
        machine.set("ZPU_THREADS", 1);
        Ok(machine)
    }

    /// Sets a variable for all later commands.
    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.push((name.into(), value.to_string()));
    }

    /// A file in its home folder.
    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    /// Runs a command that must succeed, and gives its stdout. Any question is answered with `y`.
    pub(crate) fn run(&self, command: &str) -> Result<String> {
        let answers = self.path(".answers");
        fs::write(&answers, "y\n")?;
        let mut running = self.spawn(command, File::open(answers)?.into())?;
        running.wait_success()
    }

    /// Runs a command of the form `NAME=VALUE`, and keeps the variable.
    pub(crate) fn assign(&mut self, command: &str) -> Result<String> {
        let (name, _) = command.split_once('=').context("it is no assignment")?;
        let value = self.run(&format!("{command}\nprintf %s \"${name}\""))?;
        self.set(name, &value);
        Ok(value)
    }

    /// Starts `zpu-node` or `zpu-cli`, which then runs until the result is dropped.
    pub(crate) fn start(&self, command: &str) -> Result<Running> {
        let (command, _comment) = command.split_once(" #").unwrap_or((command, ""));
        self.spawn(&format!("exec {command} --exit-with-stdin"), Stdio::piped())
    }

    /// Like [`Machine::start`], and waits until the node's API answers.
    pub(crate) fn start_node(&self, command: &str) -> Result<Running> {
        let mut running = self.start(command)?;
        let answer = || {
            ensure!(running.child.try_wait()?.is_none(), "it has ended");
            Ok(self.api.status().ok())
        };
        wait_for("a node to start", PATIENCE, answer).with_context(|| running.describe())?;
        Ok(running)
    }

    /// Waits until its node's status satisfies `holds`.
    pub(crate) fn wait(&self, what: &str, holds: impl Fn(&Status) -> bool) -> Result<Status> {
        wait_for(what, PATIENCE, || Ok(Some(self.api.status()?).filter(&holds)))
            .with_context(|| format!("the status is {:?}", self.api.status()))
    }

    fn spawn(&self, command: &str, stdin: Stdio) -> Result<Running> {
        let programs = binary("zpu-node").with_file_name("");
        let path = format!("{}:{}", programs.display(), std::env::var("PATH")?);
        let stdout = NamedTempFile::new()?;
        let stderr = NamedTempFile::new()?;
        let child = Command::new("bash")
            .args(["-euo", "pipefail", "-c", command])
            .current_dir(&self.home)
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home.path())
            .envs(self.variables.iter().cloned())
            .stdin(stdin)
            .stdout(stdout.reopen()?)
            .stderr(stderr.reopen()?)
            .spawn()?;
        Ok(Running { command: command.into(), child, stdout, stderr })
    }
}

/// A command that is killed when this is dropped.
pub(crate) struct Running {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// What it has written to stderr.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap_or_default()
    }

    /// Sends Ctrl-C, after which it must end with success, and gives its stdout.
    pub(crate) fn stop(mut self) -> Result<String> {
        kill_process(Pid::from_child(&self.child), Signal::INT)?;
        self.wait_success()
    }

    fn wait_success(&mut self) -> Result<String> {
        let ended = wait_for("a command to end", PATIENCE, || Ok(self.child.try_wait()?));
        let status = ended.with_context(|| self.describe())?;
        ensure!(status.success(), "it ended with {status}: {}", self.describe());
        Ok(fs::read_to_string(&self.stdout)?)
    }

    fn describe(&self) -> String {
        format!("{}\n{}", self.command, self.log())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // This fails only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
