//! How closely `--max-rate` holds: on the CPU, and on two simulated cards of 15 million attempts a
//! second each. A new tip cancels the running jobs every two seconds. Prints a JSON line for each
//! limit, and fails if one is more than 5% off.

mod simulated;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;
use zpu_miner_gpu::{Backend, MiningSettings, Pool, Verdict, Work};
use zpu_pow::Profile;

const CARD_RATE: f64 = 15e6;
const BLOCK_TIME: Duration = Duration::from_secs(2);
const BLOCKS: u8 = 8;
const TOLERANCE: f64 = 0.05;

fn mine_for_a_block(pool: &Pool, height: u8) {
    pool.set_work(Some(Work {
        id: height.into(),
        height: height.into(),
        parent: [height; 32],
        profile: Profile::V01,
        epoch_seed: [0; 32],
        next_epoch_seed: None,
        challenge: [height; 32],
        target: [0; 32],
    }));
    thread::sleep(BLOCK_TIME);
}

/// Returns whether the limit held.
fn measure(workers: &str, settings: &MiningSettings, limit: f64) -> Result<bool> {
    let settings = MiningSettings { max_rate: Some(limit), ..settings.clone() };
    let pool = Pool::launch(&settings, |_| Verdict::Stale)?;
    // The workers derive their weights, and their jobs grow to full size.
    mine_for_a_block(&pool, 0);
    mine_for_a_block(&pool, 1);

    let began = Instant::now();
    let before = pool.status().attempts;
    for block in 0..BLOCKS {
        mine_for_a_block(&pool, 2 + block);
    }
    let status = pool.status();
    let made = (status.attempts - before) as f64 / began.elapsed().as_secs_f64() / limit;
    ensure!(status.devices.iter().all(|device| device.errors == 0), "a worker failed: {status:?}");
    let line = json!({
        "benchmark": "max_rate",
        "workers": workers,
        "limit": limit,
        "made": made,
        "shown": status.attempts_per_s / limit,
    });
    println!("{line}");
    Ok((made - 1.0).abs() <= TOLERANCE)
}

fn measure_all() -> Result<()> {
    let cpu = MiningSettings { backend: Some(Backend::Cpu), ..MiningSettings::default() };
    let logs = tempfile::tempdir()?;
    let exec = vec![
        simulated::command(&logs.path().join("first"))?,
        simulated::command(&logs.path().join("second"))?,
    ];
    let cards = MiningSettings { exec, ..MiningSettings::default() };

    let mut held = true;
    for limit in [100.0, 1000.0] {
        held &= measure("cpu", &cpu, limit)?;
    }
    for limit in [100.0, 1e4, 1e6, 1e7] {
        held &= measure("simulated", &cards, limit)?;
    }
    ensure!(held, "a limit was missed by more than 5%");
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [command, log] if command == "device" => simulated::run(CARD_RATE, log),
        // `cargo bench` passes this, and `cargo test --all-targets` does not.
        given if given.iter().any(|word| word == "--bench") => measure_all(),
        _ => Ok(()),
    }
}
