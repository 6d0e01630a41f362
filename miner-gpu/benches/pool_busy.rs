//! How busy the pool keeps a device of 10 million attempts a second, at 10 s blocks.
//!
//! The device is this same program, run as a worker that sleeps for as long as each batch would
//! take. Spot checks are real and on the production profile, and the epoch changes once. Prints one
//! JSON line; an argument sets the number of blocks.

use std::{
    io::{BufRead, Write},
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use zpu_miner_gpu::{MiningSettings, Pool, Verdict, Work};
use zpu_pow::{Attempt, Epoch, Profile};

const RATE: f64 = 10e6;
const BATCH: u64 = 32_768;
const BLOCK_SECONDS: u64 = 10;

/// What a spot check's small batch is taken to cost a device.
const SPOT_CHECK_TIME: Duration = Duration::from_micros(500);

/// A clock that both processes share.
fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_secs_f64())
}

fn hash(value: &Value) -> Result<[u8; 32]> {
    Ok(hex::FromHex::from_hex(value.as_str().context("a hash")?)?)
}

fn number(value: &Value) -> Result<u64> {
    Ok(value.as_str().context("a number")?.parse()?)
}

/// The worker. It logs each job's height, start and attempts to a file.
fn device(log: &str) -> Result<()> {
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
        let (began, started) = (Instant::now(), now());
        replies.send(match request["cmd"].as_str() {
            Some("info") => {
                let extensions = ["cancel", "label"];
                json!({"event": "info", "protocol": 1, "batch": BATCH, "extensions": extensions})
            }
            Some("job") => {
                let (count, mut attempts) = (number(&request["nonce_count"])?, 0);
                while attempts < count && index >= CANCELLED_BEFORE.load(Ordering::Relaxed) {
                    attempts = count.min(attempts + BATCH);
                    let due = Duration::from_secs_f64(attempts as f64 / RATE);
                    thread::sleep(due.saturating_sub(began.elapsed()));
                }
                let (height, elapsed) = (number(&request["label"]["height"])?, began.elapsed());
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

fn measure(blocks: u64) -> Result<Value> {
    let log = tempfile::NamedTempFile::new()?;
    let words = [
        std::env::current_exe()?.display().to_string(),
        "device".into(),
        log.path().display().to_string(),
    ];
    let args = MiningSettings {
        exec: vec![shlex::try_join(words.iter().map(String::as_str))?],
        ..MiningSettings::default()
    };
    let pool = Pool::launch(&args, |_| Verdict::Stale)?;

    // Height 0 is two seconds in which the worker starts, and the last only ends the one before.
    let mut tips = Vec::new();
    for height in 0..=blocks + 1 {
        tips.push(now());
        for second in 0..if (1..=blocks).contains(&height) { BLOCK_SECONDS } else { 2 } {
            let id = height * BLOCK_SECONDS + second;
            pool.set_work(Some(Work {
                id,
                height,
                parent: [height as u8; 32],
                profile: Profile::V01,
                epoch_seed: [u8::from(height > blocks / 2); 32],
                next_epoch_seed: Some([1; 32]),
                challenge: [id as u8; 32],
                target: [0; 32],
            }));
            thread::sleep(Duration::from_secs(1));
        }
    }
    let status = pool.status().devices.swap_remove(0);
    drop(pool);
    anyhow::ensure!(status.errors == 0, "the worker failed: {:?}", status.last_error);

    let text = std::fs::read_to_string(log.path())?;
    let jobs: Vec<(usize, f64, f64)> =
        text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let (first, last) = (tips[1], tips[tips.len() - 1]);
    let overlap = |&(_, start, attempts): &(usize, f64, f64), from: f64, to: f64| {
        ((start + attempts / RATE).min(to) - start.max(from)).max(0.0)
    };
    let busy: f64 = jobs.iter().map(|job| overlap(job, first, last)).sum();
    let measured = jobs.iter().filter(|job| (1..=blocks as usize).contains(&job.0));
    let useful: f64 = measured.map(|job| overlap(job, tips[job.0], tips[job.0 + 1])).sum();
    let switch = |height| {
        jobs.iter().find(|job| job.0 == height).map_or(f64::INFINITY, |job| job.1 - tips[height])
    };
    Ok(json!({
        "benchmark": "pool_busy",
        "blocks": blocks,
        "busy": busy / (last - first),
        "busy_on_the_current_tip": useful / (last - first),
        "slowest_switch_s": (1..=blocks as usize).map(switch).fold(0.0, f64::max),
        "spot_checks": status.spot_checks,
        "target": 0.98,
    }))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["device", log] => device(log)?,
        // `cargo bench` passes this, and `cargo test --all-targets` does not.
        ref given if given.contains(&"--bench") => {
            let blocks = given.iter().find_map(|word| word.parse().ok()).unwrap_or(6u64);
            println!("{}", measure(blocks.clamp(1, 250))?);
        }
        _ => {}
    }
    Ok(())
}
