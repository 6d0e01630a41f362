//! Starts a worker's process, serves its three pipes from threads, and kills it when it is dropped.

use std::{
    ffi::{OsStr, OsString},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    sync::{
        Arc,
        mpsc::{self, Receiver, SyncSender, TrySendError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    event::Event,
    options::{self, WorkerOptions},
};
use crate::{
    error::{Error, Result, spawn},
    line::{self, excerpt},
    settings::MiningSettings,
    worker::protocol::Request,
};

/// Requests that may wait behind a full pipe. Beyond that the worker counts as failed, so one that
/// has stopped reading cannot block the pool.
const MAX_QUEUED_REQUESTS: usize = 64;

/// Lines of a worker's stderr that are logged as information; the rest are debug messages,
/// so that a talkative worker cannot flood the log.
const INFO_LINES: usize = 40;

/// How long to wait for a killed process. One stuck in a driver may take for ever.
const REAP_TIME: Duration = Duration::from_secs(1);

#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

pub(super) struct Process {
    /// `None` once killed.
    child: Option<Child>,
    requests: SyncSender<Request>,
    logger: Option<JoinHandle<()>>,
    last_stderr_line: Arc<Mutex<String>>,
}

impl Process {
    pub(super) fn spawn(
        words: &[impl AsRef<OsStr>],
        options: Option<&WorkerOptions>,
        events: SyncSender<Event>,
    ) -> Result<Self> {
        let (program, arguments) = words
            .split_first()
            .ok_or_else(|| Error::Usage("the worker's command is empty".into()))?;
        let mut command = piped_command(program.as_ref(), arguments, options)?;
        let action = format!("run the worker `{}`", program.as_ref().display());
        let mut child = command.spawn().map_err(Error::system(&action))?;
        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let pid = child.id();
        let (requests, queue) = mpsc::sync_channel(MAX_QUEUED_REQUESTS);
        let mut process =
            Self { child: Some(child), requests, logger: None, last_stderr_line: Arc::default() };
        let no_pipes = || Error::system(&action)("no pipes");
        let stdin = stdin.ok_or_else(no_pipes)?;
        let stdout = stdout.ok_or_else(no_pipes)?;
        let stderr = stderr.ok_or_else(no_pipes)?;

        spawn("worker-stdin", move || write_requests(queue, stdin))?;
        spawn("worker-stdout", move || read_replies(stdout, &events))?;
        let last_stderr_line = process.last_stderr_line.clone();
        let logger = spawn("worker-stderr", move || log_stderr(pid, stderr, &last_stderr_line))?;
        process.logger = Some(logger);
        Ok(process)
    }

    pub(super) fn send(&self, request: Request) -> Result<()> {
        match self.requests.try_send(request) {
            Err(TrySendError::Full(_)) => {
                Err(Error::Worker("the worker has stopped reading".into()))
            }
            Ok(()) | Err(TrySendError::Disconnected(_)) => Ok(()),
        }
    }

    /// How the process ended, once it has closed its output.
    pub(super) fn exit_reason(&mut self) -> String {
        // Its stderr closes when it exits; until then it may have more to say.
        wait_briefly_until(|| self.logger.as_ref().is_none_or(JoinHandle::is_finished));
        let status = self.kill().map_or("no exit status".into(), |status| status.to_string());
        match self.last_stderr_line.lock().as_str() {
            "" => format!("the worker ended ({status})"),
            line => format!("the worker ended ({status}): {line}"),
        }
    }

    fn kill(&mut self) -> Option<ExitStatus> {
        let mut child = self.child.take()?;
        // The child has not been waited for, so its id still names its own group.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&child),
            rustix::process::Signal::KILL,
        );
        let _ = child.kill();
        let mut status = None;
        wait_briefly_until(|| {
            status = child.try_wait().ok().flatten();
            status.is_some()
        });
        if status.is_none() {
            let _ = spawn("worker-reaper", move || drop(child.wait()));
        }
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// This program, which answers `worker`.
pub(crate) fn own_program() -> Result<PathBuf> {
    std::env::current_exe().map_err(Error::system("find this program's own file"))
}

/// The words that start one of our own workers.
pub(super) fn command(program: &Path, settings: &MiningSettings) -> Vec<OsString> {
    let mut words: Vec<OsString> = vec![program.into(), "worker".into()];
    words.extend(settings.to_args().into_iter().map(OsString::from));
    words
}

/// A worker's command, with pipes for its three streams and without this program's settings.
fn piped_command(
    program: &OsStr,
    arguments: &[impl AsRef<OsStr>],
    options: Option<&WorkerOptions>,
) -> Result<Command> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    zpu_support::secret::withhold_settings(&mut command);
    if let Some(options) = options {
        let text = serde_json::to_string(options).map_err(Error::system("brief a worker"))?;
        command.env(options::VARIABLE, text);
    }
    // In a group of its own, Ctrl-C does not look like a crash, and a wrapper script's
    // children can be ended with it.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NEW_PROCESS_GROUP);
    Ok(command)
}

/// Polls until `is_ready` is true, but for no longer than [`REAP_TIME`].
pub(crate) fn wait_briefly_until(mut is_ready: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_ready() && began.elapsed() <= REAP_TIME {
        thread::sleep(Duration::from_millis(2));
    }
}

fn write_requests(queue: Receiver<Request>, mut stdin: ChildStdin) {
    for request in queue {
        // A closed pipe shows up as the end of stdout, or as a hang.
        if line::write(&mut stdin, &request).is_err() {
            return;
        }
    }
}

fn read_replies(stdout: ChildStdout, events: &SyncSender<Event>) {
    let mut stdout = BufReader::new(stdout);
    while let Some(line) = line::read(&mut stdout) {
        let event = match line {
            Ok(reply) => Event::Reply(reply),
            Err(text) => Event::Malformed(text),
        };
        if events.send(event).is_err() {
            return;
        }
    }
    let _ = events.send(Event::Closed);
}

/// Logs what a worker writes to stderr, and keeps the last line to explain its exit.
fn log_stderr(pid: u32, stderr: ChildStderr, last_stderr_line: &Mutex<String>) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    for count in 0.. {
        line.clear();
        if !matches!(stderr.by_ref().take(4096).read_until(b'\n', &mut line), Ok(1..)) {
            return;
        }
        let text = excerpt(&String::from_utf8_lossy(&line), 500);
        // Mesa prints this on any machine with no desktop, and carries on.
        if text.is_empty() || text.contains("XDG_RUNTIME_DIR") {
            continue;
        }
        if count < INFO_LINES {
            tracing::info!(worker = pid, "{text}");
        } else {
            tracing::debug!(worker = pid, "{text}");
        }
        *last_stderr_line.lock() = text;
    }
}
