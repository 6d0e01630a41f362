//! How busy the pool keeps a device of 10 million attempts a second, at 10 s blocks.
//!
//! The device is simulated, and the epoch changes once. Prints one JSON line; an argument sets the
//! number of blocks.

mod simulated;

use std::{thread, time::Duration};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use zpu_miner_gpu::{MiningSettings, Pool, Verdict, Work};
use zpu_pow::Profile;

use self::simulated::now;

const RATE: f64 = 10e6;
const BLOCK_SECONDS: u64 = 10;

/// A line of the device's log, which is an array of these values.
#[derive(Deserialize)]
struct Job {
    height: usize,
    start: f64,
    attempts: f64,
}

fn measure(blocks: u64) -> Result<Value> {
    let log = tempfile::NamedTempFile::new()?;
    let settings =
        MiningSettings { exec: vec![simulated::command(log.path())?], ..MiningSettings::default() };
    let pool = Pool::launch(&settings, |_| Verdict::Stale)?;

    // Height 0 is two seconds in which the worker starts, and the last only ends the one before.
    let mut tips = Vec::new();
    for height in 0..=blocks + 1 {
        tips.push(now());
        let seconds = if (1..=blocks).contains(&height) { BLOCK_SECONDS } else { 2 };
        for second in 0..seconds {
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
    let jobs: Vec<Job> = text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let first = tips[1];
    let last = tips[tips.len() - 1];
    let overlap = |&Job { start, attempts, .. }: &Job, from: f64, to: f64| {
        ((start + attempts / RATE).min(to) - start.max(from)).max(0.0)
    };
    let busy: f64 = jobs.iter().map(|job| overlap(job, first, last)).sum();
    let measured = jobs.iter().filter(|job| (1..=blocks as usize).contains(&job.height));
    let useful: f64 =
        measured.map(|job| overlap(job, tips[job.height], tips[job.height + 1])).sum();
    let switch = |height| {
        jobs.iter()
            .find(|job| job.height == height)
            .map_or(f64::INFINITY, |job| job.start - tips[height])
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
        ["device", log] => simulated::run(RATE, log)?,
        // `cargo bench` passes this, and `cargo test --all-targets` does not.
        ref given if given.contains(&"--bench") => {
            let blocks = given.iter().find_map(|word| word.parse().ok()).unwrap_or(6u64);
            println!("{}", measure(blocks.clamp(1, 250))?);
        }
        _ => {}
    }
    Ok(())
}
