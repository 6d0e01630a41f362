//! CPU attempts a second: against the independent miner, and through the pool.

use std::{env, path::PathBuf, process::Command, time::Duration};

use anyhow::Result;
use zpu_consensus::{ChainSpec, Params};
use zpu_testnet::{Launch, command};

use crate::support::{Target, compare, run};

const PAIRS: usize = 5;
const SECONDS: &str = "1.5";

pub(crate) fn all_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What `zpu-miner bench` reports.
pub(crate) fn our_rate(threads: usize, seconds: &str) -> Result<f64> {
    let flags = ["bench", "--json", "--backend", "cpu", "--seconds", seconds, "--threads"];
    run(command("zpu-miner").args(flags).arg(threads.to_string()))?.number("attempts_per_s")
}

pub(crate) fn attempts() -> Result<()> {
    let (Some(shared), Some(python)) =
        (env::var_os("ZPU_SHARED"), env::var_os("ZPU_REFERENCE_PYTHON"))
    else {
        println!("attempts: skipped, as there is no independent miner to compare with");
        return Ok(());
    };
    let script = PathBuf::from(shared).join("reference/fp8c.py");
    for threads in [1, all_threads()] {
        let theirs = |(engine, batch): (&str, &str)| {
            let flags =
                ["bench", "--engine", engine, "--batch", batch, "--seconds", SECONDS, "--threads"];
            let mut reference = Command::new(&python);
            reference.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
            run(reference.arg(&script).args(flags).arg(threads.to_string()))?
                .number("attempts_per_s")
        };
        let mut best = (0.0, ("", ""));
        for choice in [("onnx", "128"), ("onnx", "256"), ("onnx", "1024"), ("numpy", "1024")] {
            best = std::cmp::max_by(best, (theirs(choice)?, choice), |a, b| a.0.total_cmp(&b.0));
        }
        let pairs: Result<Vec<_>> =
            (0..PAIRS).map(|_| Ok((our_rate(threads, SECONDS)?, theirs(best.1)?))).collect();
        let what =
            format!("CPU mining on {threads} threads, against {} at batch {}", best.1.0, best.1.1);
        compare(&what, "attempts/s", &pairs?, Target::AtLeast(if has_vnni() { 1.1 } else { 1.7 }));
    }
    Ok(())
}

fn has_vnni() -> bool {
    std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|it| it.contains("vnni"))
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
