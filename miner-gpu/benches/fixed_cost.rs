//! How much of its rate an outside worker keeps when every request costs it 0.6 s.
//!
//! The worker is this same program. It sleeps for as long as 113 attempts a second would take,
//! cannot cancel a job, and answers spot checks truly. It is measured on one tip, and then with a
//! new one every 10 s. Prints a JSON line for each; an argument sets their seconds.

use std::{
    io::BufRead,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zpu_miner_gpu::{MiningSettings, Pool, Verdict, Work};
use zpu_pow::{Attempt, Epoch, Profile};

const RATE: f64 = 113.0;
const FIXED_S: f64 = 0.6;
const SEED: [u8; 32] = [1; 32];

/// Jobs have found their size by then.
const WARM_UP: Duration = Duration::from_secs(25);

fn number(value: &Value) -> Result<u64> {
    Ok(value.as_str().context("a number")?.parse()?)
}

fn worker() -> Result<()> {
    let epoch = Epoch::new(Profile::DEV, SEED);
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let reply = if let Some(nonces) = request["nonces"].as_array() {
            let challenge =
                hex::FromHex::from_hex(request["challenge"].as_str().context("a hash")?)?;
            let attempts =
                nonces.iter().map(|nonce| Ok(Attempt { challenge, nonce: number(nonce)? }));
            let digests = epoch.digests(&attempts.collect::<Result<Vec<_>>>()?);
            thread::sleep(Duration::from_secs_f64(FIXED_S + nonces.len() as f64 / RATE));
            json!({"event": "digests", "digests": digests.iter().map(hex::encode).collect::<Vec<_>>()})
        } else if request["cmd"] == "job" {
            let attempts = number(&request["nonce_count"])?;
            let seconds = FIXED_S + attempts as f64 / RATE;
            thread::sleep(Duration::from_secs_f64(seconds));
            json!({"event": "done", "attempts": attempts, "elapsed_s": seconds})
        } else {
            json!({"event": "info", "protocol": 1})
        };
        println!("{reply}");
    }
    Ok(())
}

fn measure(block_time: Option<Duration>, length: Duration) -> Result<Value> {
    let program = std::env::current_exe()?.display().to_string();
    let exec = vec![shlex::try_join([program.as_str(), "worker"])?];
    let pool =
        Pool::launch(&MiningSettings { exec, ..MiningSettings::default() }, |_| Verdict::Stale)?;
    // When each job ended, and the attempts until then. Rates are taken between two of those.
    let began = Instant::now();
    let mut ends = vec![(Duration::ZERO, 0)];
    while began.elapsed() < WARM_UP + length {
        let height = block_time.map_or(0, |time| began.elapsed().div_duration_f64(time) as u64);
        pool.set_work(Some(Work {
            id: height,
            height,
            parent: [height as u8; 32],
            profile: Profile::DEV,
            epoch_seed: SEED,
            next_epoch_seed: None,
            challenge: [height as u8; 32],
            target: [0; 32],
        }));
        let attempts = pool.status().attempts;
        if ends.last().is_some_and(|&(_, before)| before < attempts) {
            ends.push((began.elapsed(), attempts));
        }
        thread::sleep(Duration::from_millis(10));
    }
    let status = pool.status().devices.swap_remove(0);
    ensure!(status.errors == 0, "the worker failed: {:?}", status.last_error);
    ends.retain(|&(time, _)| time > WARM_UP);
    let [(first_time, first_attempts), .., (last_time, last_attempts)] = ends[..] else {
        anyhow::bail!("too few jobs ended; measure for longer")
    };
    let seconds = (last_time - first_time).as_secs_f64();
    Ok(json!({
        "benchmark": "fixed_cost",
        "block_s": block_time.map(|time| time.as_secs()),
        "share_of_rate": (last_attempts - first_attempts) as f64 / seconds / RATE,
        "job_s": seconds / (ends.len() - 1) as f64,
        "spot_checks": status.spot_checks,
    }))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments == ["worker"] {
        return worker();
    }
    // `cargo bench` passes this, and `cargo test --all-targets` does not.
    if arguments.iter().any(|word| word == "--bench") {
        let seconds = arguments.iter().find_map(|word| word.parse().ok()).unwrap_or(120);
        let length = Duration::from_secs(seconds.min(3600));
        // Both only sleep, so they can share the machine.
        let runs = [None, Some(Duration::from_secs(10))]
            .map(|block_time| thread::spawn(move || measure(block_time, length)));
        for run in runs {
            println!("{}", run.join().ok().context("a measurement panicked")??);
        }
    }
    Ok(())
}
