//! What the tests share.

use std::{
    path::Path,
    process::{Command, Output},
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use serde_json::Value;
use zpu_miner_gpu::{Backend, MiningSettings, Pool, Solution, Verdict, Work};
use zpu_pow::{Attempt, Profile, scalar};

pub(crate) const MINER: &str = env!("CARGO_BIN_EXE_zpu-miner");

/// Bounds every wait. It is reached only when something is broken.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// Runs `zpu-miner` to its end.
pub(crate) fn miner(arguments: &[&str]) -> Output {
    Command::new(MINER).args(arguments).output().unwrap()
}

/// Writes a shell script that can be run.
#[cfg(unix)]
pub(crate) fn write_program(file: &Path, script: &str) {
    // A child writes it: open here, it could leak into another test's fork, and not be runnable.
    let write = r#"printf '#!/bin/sh\n%s\n' "$0" > "$1" && chmod +x "$1""#;
    assert!(Command::new("sh").args(["-c", write, script]).arg(file).status().unwrap().success());
}

pub(crate) fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The one JSON line of a run that ended with `status`.
pub(crate) fn json(output: &Output, status: i32) -> Value {
    assert_eq!(output.status.code(), Some(status), "{}", stderr(output));
    assert_eq!(output.stdout.iter().filter(|&&byte| byte == b'\n').count(), 1);
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) fn cpu() -> MiningSettings {
    MiningSettings { backend: Some(Backend::Cpu), threads: Some(1), ..MiningSettings::default() }
}

pub(crate) fn exec(commands: &[&str]) -> MiningSettings {
    MiningSettings {
        exec: commands.iter().map(|&command| command.into()).collect(),
        ..MiningSettings::default()
    }
}

/// The command of a worker that does as it should.
pub(crate) fn honest() -> String {
    format!("'{MINER}' serve --backend cpu --threads 1")
}

/// Work at `height`, in epochs of two blocks, that one attempt in 2^`bits` wins.
pub(crate) fn work(height: u8, bits: usize) -> Work {
    Work {
        id: 100 + u64::from(height),
        height: height.into(),
        parent: [height; 32],
        profile: Profile::DEV,
        epoch_seed: [height / 2; 32],
        next_epoch_seed: Some([height / 2 + 1; 32]),
        challenge: [!height; 32],
        target: std::array::from_fn(|byte| {
            (0xff_u32 >> bits.saturating_sub(8 * byte).min(8)) as u8
        }),
    }
}

/// Work that nothing wins.
pub(crate) fn endless(height: u8) -> Work {
    work(height, 256)
}

pub(crate) fn block_hash(height: u64) -> [u8; 32] {
    [height as u8; 32]
}

/// A pool whose source accepts everything, and what it submits.
pub(crate) fn accepting(settings: &MiningSettings) -> (Pool, Receiver<Solution>) {
    accepting_with(MINER.as_ref(), settings)
}

pub(crate) fn accepting_with(
    program: &Path,
    settings: &MiningSettings,
) -> (Pool, Receiver<Solution>) {
    let (sender, solutions) = mpsc::channel();
    let submit = move |solution: Solution| {
        let _ = sender.send(solution);
        Verdict::Accepted { block_hash: block_hash(solution.height) }
    };
    (Pool::launch_with(program, settings, submit).unwrap(), solutions)
}

/// Mines a chain of `blocks`, holding each solution to the scalar implementation.
pub(crate) fn mine(pool: &Pool, solutions: &Receiver<Solution>, blocks: u8, bits: usize) {
    for height in 1..=blocks {
        let work = work(height, bits);
        pool.set_work(Some(work.clone()));
        let next =
            || solutions.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{:#?}", pool.status()));
        // A slow test thread can leave the pool time to solve the previous height again.
        let solution = std::iter::repeat_with(next)
            .take(1000)
            .find(|solution| solution.work_id == work.id)
            .unwrap();
        let attempt = Attempt { challenge: work.challenge, nonce: solution.nonce };
        let digest = scalar::Epoch::new(work.profile, work.epoch_seed).digest(&attempt);
        assert_eq!((solution.digest, solution.height), (digest, work.height));
        assert!(digest < work.target);
    }
    pool.set_work(None);
    eventually(|| pool.status().accepted >= blocks.into());
}
