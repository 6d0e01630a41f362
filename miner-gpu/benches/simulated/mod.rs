//! A simulated device: the benchmark's own program, run as a worker that sleeps for as long as each
//! batch would take. Its spot checks are real, on the production profile with seeds of all 0 or all
//! 1.

use std::{
    io::{BufRead, Write},
    path::Path,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zpu_pow::{Attempt, Epoch, Profile};

const BATCH: u64 = 32_768;

/// What a spot check's small batch is taken to cost a device.
const SPOT_CHECK_TIME: Duration = Duration::from_micros(500);

/// A clock that both processes share.
pub(crate) fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_secs_f64())
}

fn hash(value: &Value) -> Result<[u8; 32]> {
    Ok(hex::FromHex::from_hex(value.as_str().context("a hash")?)?)
}

fn number(value: &Value) -> Result<u64> {
    Ok(value.as_str().context("a number")?.parse()?)
}

/// The worker, which makes `rate` attempts a second. It logs each job's height, start and attempts
/// to a file.
pub(crate) fn run(rate: f64, log: &str) -> Result<()> {
    static CANCELLED_BEFORE: AtomicUsize = AtomicUsize::new(0);
    let (requests, queue) = mpsc::channel();
    thread::spawn(move || {
        let lines = std::io::stdin().lock().lines().map_while(Result::ok);
        for (index, request) in
            lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()).enumerate()
        {
            if request["cmd"] == "cancel" {
                CANCELLED_BEFORE.store(index, Ordering::Relaxed);
            } else if requests.send((index, request)).is_err() {
                break;
            }
        }
    });
    // The device does not wait for the CPU that really computes its spot checks: another thread
    // does those, and keeps the replies in order.
    let epochs = [0, 1].map(|seed| Epoch::new(Profile::V01, [seed; 32]));
    let (replies, outbox) = mpsc::channel::<Value>();
    thread::spawn(move || -> Result<()> {
        for mut reply in outbox {
            if let Some(nonces) = reply["nonces"].as_array() {
                let challenge = hash(&reply["challenge"])?;
                let attempts =
                    nonces.iter().map(|nonce| Ok(Attempt { challenge, nonce: number(nonce)? }));
                let digests = epochs[usize::from(hash(&reply["epoch_seed"])?[0])]
                    .digests(&attempts.collect::<Result<Vec<_>>>()?);
                let digests: Vec<_> = digests.iter().map(hex::encode).collect();
                reply = json!({"event": "digests", "digests": digests});
            }
            println!("{reply}");
        }
        Ok(())
    });

    let mut log = std::fs::File::create(log)?;
    for (index, request) in queue {
        let began = Instant::now();
        let started = now();
        replies.send(match request["cmd"].as_str() {
            Some("info") => {
                let extensions = ["cancel", "label"];
                json!({"event": "info", "protocol": 1, "batch": BATCH, "extensions": extensions})
            }
            Some("job") => {
                let count = number(&request["nonce_count"])?;
                let mut attempts = 0;
                while attempts < count && index >= CANCELLED_BEFORE.load(Ordering::Relaxed) {
                    attempts = count.min(attempts + BATCH);
                    let due = Duration::from_secs_f64(attempts as f64 / rate);
                    thread::sleep(due.saturating_sub(began.elapsed()));
                }
                let height = number(&request["label"]["height"])?;
                let elapsed = began.elapsed();
                writeln!(log, "{}", json!([height, started, attempts]))?;
                json!({"event": "done", "attempts": attempts, "elapsed_s": elapsed.as_secs_f64()})
            }
            _ => {
                thread::sleep(SPOT_CHECK_TIME);
                request
            }
        })?;
    }
    Ok(())
}

/// The `--exec` that runs this program as `device LOG`.
pub(crate) fn command(log: &Path) -> Result<String> {
    let program = std::env::current_exe()?;
    Ok(shlex::try_join([&*program.to_string_lossy(), "device", &*log.to_string_lossy()])?)
}
