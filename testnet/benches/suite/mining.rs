//! CPU attempts a second: against the independent miner, and through the pool.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use zpu_consensus::{ChainSpec, Params};
use zpu_testnet::{Launch, command};

use crate::{
    results::{Target, compare},
    support::run,
};

const PAIRS: usize = 5;
const SECONDS: &str = "1.5";

pub(crate) fn all_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn our_bench(threads: usize, seconds: &str) -> Command {
    let mut bench = command("zpu-miner");
    bench.args(["bench", "--json", "--backend", "cpu", "--seconds", seconds, "--threads"]);
    bench.arg(threads.to_string());
    bench
}

/// What `zpu-miner bench` reports.
pub(crate) fn our_rate(threads: usize, seconds: &str) -> Result<f64> {
    run(&mut our_bench(threads, seconds))?.number("attempts_per_s")
}

/// At this CPU's own level, and at each lower one that it can pass for.
pub(crate) fn attempts() -> Result<()> {
    let missing = "there is no independent miner to compare with";
    let shared = env::var_os("ZPU_SHARED").context(missing)?;
    let python = env::var_os("ZPU_REFERENCE_PYTHON").context(missing)?;
    let python = Path::new(&python);
    let script = PathBuf::from(shared).join("reference/fp8c.py");
    against_reference(python, &script, &[])?;
    for feature in ["vnni", "avx512"] {
        if has(feature) && has("cpuid_fault") {
            against_reference(python, &script, &[("LD_PRELOAD", hider()?), ("HIDE", feature)])?;
        }
    }
    Ok(())
}

fn against_reference(python: &Path, script: &Path, variables: &[(&str, &str)]) -> Result<()> {
    for threads in [1, all_threads()] {
        let ours = || run(our_bench(threads, SECONDS).envs(variables.iter().copied()));
        let theirs = |(engine, batch): (&str, &str)| {
            let flags =
                ["bench", "--engine", engine, "--batch", batch, "--seconds", SECONDS, "--threads"];
            let mut reference = Command::new(python);
            reference.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
            reference.envs(variables.iter().copied());
            run(reference.arg(script).args(flags).arg(threads.to_string()))?
                .number("attempts_per_s")
        };
        let mut best_rate = 0.0;
        let mut best = ("", "");
        for choice in [("onnx", "128"), ("onnx", "256"), ("onnx", "1024"), ("numpy", "1024")] {
            let rate = theirs(choice)?;
            if rate >= best_rate {
                best_rate = rate;
                best = choice;
            }
        }
        let pairs: Result<Vec<_>> =
            (0..PAIRS).map(|_| Ok((ours()?.number("attempts_per_s")?, theirs(best)?))).collect();
        let kernel = ours()?.json["devices"][0]["path"].to_string();
        let (engine, batch) = best;
        let what = format!("{kernel} on {threads} threads, against {engine} at batch {batch}");
        // Only AMD's CPUs have SSE4a.
        let target_with_vnni = if has("sse4a") { 1.7 } else { 1.4 };
        let target = if kernel.contains("vnni") { target_with_vnni } else { 2.0 };
        compare(&what, "attempts/s", &pairs?, Target::AtLeast(target));
    }
    Ok(())
}

fn has(feature: &str) -> bool {
    std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|it| it.contains(feature))
}

/// Builds `hide.c`.
fn hider() -> Result<&'static str> {
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/hide.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/suite/hide.c");
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-Wall", source, "-o", library]).status()?;
    ensure!(built.success(), "{source} does not compile");
    Ok(library)
}

/// A node that mines a block it will not find, against the bare kernel.
pub(crate) fn pool() -> Result<()> {
    let params = Params::new(ChainSpec { base_difficulty: 1 << 50, ..zpu_genesis::testnet() })?;
    let through_pool = || {
        let node = Launch::new(&params)?.args(["--bootstrap"]).mining(0).start()?;
        std::thread::sleep(Duration::from_secs(8));
        anyhow::Ok(node.api().mining()?.attempts_per_s)
    };
    // More pairs than elsewhere, as the target is within a shared machine's noise.
    let pairs: Result<Vec<_>> = (0..15).map(|_| Ok((through_pool()?, our_rate(1, "4")?))).collect();
    compare(
        "CPU mining through the pool, against zpu-miner bench",
        "attempts/s",
        &pairs?,
        Target::AtLeast(0.98),
    );
    Ok(())
}
