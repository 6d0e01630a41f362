//! Stderr behind a queue, so that a reader who stops reading stalls neither a program nor its exit.
//!
//! `tracing-appender` does much the same, but prints to that same stderr when it gives up.

use std::{
    io::{self, Write},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, SyncSender},
    },
    time::{Duration, Instant},
};

/// Lines that wait, about a megabyte. Later ones are dropped and counted.
const QUEUE_LINES: usize = 8192;
/// An exit waits this long for the reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);
static QUEUE: LazyLock<SyncSender<Vec<u8>>> = LazyLock::new(|| {
    let (queue, lines) = mpsc::sync_channel::<Vec<u8>>(QUEUE_LINES);
    std::thread::spawn(move || {
        for line in lines {
            // A closed or full stderr must not stop the program.
            io::stderr().write_all(&line).ok();
            UNWRITTEN.fetch_sub(1, Ordering::Release);
        }
    });
    queue
});

/// Each write is one line of the log, and never waits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        UNWRITTEN.fetch_add(1, Ordering::Relaxed);
        if QUEUE.try_send(line.into()).is_err() {
            UNWRITTEN.fetch_sub(1, Ordering::Relaxed);
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Queues a line of text.
pub fn line(text: impl std::fmt::Display) {
    Log.write_all(format!("{text}\n").as_bytes()).ok();
}

/// Has panics reported through the queue. The usual report would wait for stderr.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        line(format_args!("thread '{}' {panic}", std::thread::current().name().unwrap_or("?")));
        flush();
    }));
}

/// How many lines have been dropped.
pub fn dropped() -> usize {
    DROPPED.load(Ordering::Relaxed)
}

/// Whether so much is waiting that lines are, or will soon be, dropped.
pub fn is_blocked() -> bool {
    UNWRITTEN.load(Ordering::Relaxed) > QUEUE_LINES / 2
}

/// Waits until the queue is empty, for a second at most. Call it before the process ends.
pub fn flush() {
    let began = Instant::now();
    while UNWRITTEN.load(Ordering::Acquire) > 0 && began.elapsed() < FLUSH_TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
}
