//! The real CUDA and HIP bindings, against stand-ins for the vendors' libraries.
//!
//! `scripts/check-kernels` builds those from `tests/drivers`, names their folder in
//! `ZPU_STANDIN_DRIVERS`, and runs these tests.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;
use zpu_miner_gpu::{Backend, DeviceState, Gemm, MiningArgs};

use crate::support::*;

/// The CUDA 12 names: a machine need not have CUDA 13's.
const NVIDIA: [&str; 4] =
    ["libcuda.so", "libcublas.so.12", "libcublasLt.so.12", "libnvidia-ml.so.1"];
const AMD: [&str; 3] = ["libamdhip64.so.7", "libhipblas.so.3", "libhipblaslt.so.1"];

/// A folder with some libraries, a cache, and a `zpu-miner` that sees only those.
struct Machine(TempDir);

impl Machine {
    fn new(libraries: &[&str], settings: &str) -> Self {
        let built = PathBuf::from(
            std::env::var_os("ZPU_STANDIN_DRIVERS").expect("run scripts/check-kernels"),
        );
        let machine = Self(TempDir::new().unwrap());
        for library in libraries {
            let vendor = if library.contains("hip") { "amd.so" } else { "nvidia.so" };
            symlink(built.join(vendor), machine.file(library)).unwrap();
        }
        let (folder, program) = (machine.0.path().display(), machine.file("zpu-miner"));
        let environment = format!(
            "LD_LIBRARY_PATH='{folder}' ZPU_CACHE_DIR='{folder}' VK_ICD_FILENAMES=/none {settings}"
        );
        // A child writes it: open here, it could leak into another test's fork, and not be runnable.
        let script = format!("#!/bin/sh\n{environment} exec '{MINER}' \"$@\"");
        assert!(
            Command::new("sh")
                .args(["-c", r#"printf '%s\n' "$0" > "$1""#, &script])
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        machine
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, line: &str) -> Output {
        Command::new(self.file("zpu-miner"))
            .args(line.split(' '))
            .arg("--json")
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        fs::read_to_string(self.file(name))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

const BENCH: &str = "bench --backend gpu --profile dev --seconds 0.3 --batch 256";

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn every_path_of_both_vendors_computes_right_digests_in_graphs() {
    let every = ["int8", "fp8", "naive", "fused-int8 --tile 128x256x128"];
    for (libraries, arch, paths) in [
        (&NVIDIA[..], "90", &every[..]),
        (&NVIDIA, "90", &["fused-int8 --tile 128x128x128-tma"]),
        (&AMD, "gfx942", &every),
        (&AMD, "gfx950", &["fp8"]),
    ] {
        let machine = Machine::new(libraries, &format!("STANDIN_ARCH={arch}"));
        for path in paths {
            let output = machine.run(&format!("{BENCH} --gemm {path}"));
            assert!(json(&output, 0)["devices"][0]["samples_checked"].as_u64().unwrap() > 6);
            assert!(stderr(&output).contains("replaying a graph"), "{arch} {path}");
        }
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn devices_are_described_and_what_is_missing_is_named() {
    let both = Machine::new(&[NVIDIA[0], AMD[0]], "");
    let listed = json(&both.run("devices"), 0);
    let field = |name: &str| [0, 1].map(|index| listed["devices"][index][name].to_string());
    assert_eq!(field("arch"), ["\"sm_90\"", "\"gfx942\""]);
    assert_eq!(field("driver"), ["\"CUDA 13.0\"", "\"HIP 7.1.25424\""]);
    assert_eq!(field("memory_bytes"), [80u64 << 30, 192 << 30].map(|bytes| bytes.to_string()));

    let driver = |settings| Machine::new(&NVIDIA[..1], settings);
    for (machine, flags, cause) in [
        (&both, "--devices 0 --gemm int8", "libcublas.so.12"),
        (&both, "--devices 0 --gemm fp8", "libcublasLt.so.12"),
        (&both, "--devices 1 --gemm int8", "libhipblas.so.3"),
        (&driver("STANDIN_VERSION=11080"), "--gemm naive", "for CUDA 11.8; CUDA 12.0"),
        (&driver("STANDIN_VERSION=12020"), "--gemm naive --gpu-sms 8", "needs CUDA 12.5"),
        (&driver("STANDIN_ARCH=75"), "--gemm naive", "is sm_75"),
        (&driver("STANDIN_ARCH=86"), "--gemm fp8", "no lt-fp8 path"),
    ] {
        let output = machine.run(&format!("{BENCH} {flags}"));
        assert!(
            output.status.code() == Some(1) && stderr(&output).contains(cause),
            "{}",
            stderr(&output)
        );
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_card_is_shared_and_sampled() {
    let machine = Machine::new(&NVIDIA, "STANDIN_FREE_MIB=2300");
    let output = machine
        .run("bench --profile dev --seconds 2.5 --gemm naive --gpu-sms 10 --gpu-samples samples");
    assert_eq!(json(&output, 0)["power_w"], 321.0);
    assert!(
        stderr(&output).contains("green context of 16")
            && stderr(&output).contains("instead of 32768")
    );
    let samples = machine.lines("samples");
    assert!(
        samples
            .iter()
            .all(|sample| sample["temperature_c"] == 54.0
                && sample["run_id"] == samples[0]["run_id"])
    );
    assert!(samples.iter().any(|sample| sample["joules_per_attempt"].is_f64()));

    let args = MiningArgs {
        gemm: Some(Gemm::Naive),
        headroom: Some("2200MiB".parse().unwrap()),
        ..MiningArgs::default()
    };
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &args);
    eventually(|| {
        pool.status().devices[0]
            .detail
            .as_ref()
            .is_some_and(|detail| detail.contains("2300 MiB are free"))
    });
    assert_eq!(pool.status().devices[0].state, DeviceState::Starting);
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_path_that_only_stress_catches_never_mines() {
    let machine = Machine::new(&NVIDIA, "STANDIN_FAULT=fp8-lossy");
    assert_eq!(json(&machine.run("selftest --gemm fp8"), 0)["passed"], 278);
    assert!(json(&machine.run("stress --gemm fp8"), 1)["mismatches"].as_u64().unwrap() > 0);
    let output = machine.run("serve --gemm fp8");
    assert!(output.status.code() == Some(1) && stderr(&output).contains("stress found"));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn bringup_records_a_hang_and_carries_on() {
    let machine = Machine::new(&NVIDIA, "STANDIN_ARCH=103 STANDIN_FAULT=fused-hangs");
    let output =
        machine.run("bringup --out rows --gemm fused-int8 --worker-timeout 1 --job-secs 0.01");
    assert_eq!(json(&output, 1)["failed"], 2);
    let rows = machine.lines("rows");
    assert!(
        rows.len() == 2 && rows.iter().all(|row| row["fault"].as_str().unwrap().contains("hung"))
    );
    let again = machine.run("bench --gemm fused-int8 --worker-timeout 0.2 --job-secs 0.01");
    assert!(stderr(&again).contains("it hung in the last day"), "{}", stderr(&again));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_pool_calibrates_and_leaves_a_path_that_crashes_while_mining() {
    // With no vendor library, only the fused path and the naive one can run.
    let machine = Machine::new(
        &[NVIDIA[0], NVIDIA[3]],
        "STANDIN_ARCH=103 STANDIN_FAULT=fused-crashes-when-mining",
    );
    let args = MiningArgs {
        backend: Some(Backend::Gpu),
        worker_timeout: Some(150.0),
        ..MiningArgs::default()
    };
    let (pool, solutions) = accepting_with(&machine.file("zpu-miner"), &args);
    let device = || pool.status().devices.swap_remove(0);
    eventually(|| device().state == DeviceState::Idle);
    assert!(device().path.unwrap().starts_with("fused-int8"));
    pool.set_work(Some(endless(0)));
    eventually(|| device().errors == 2);
    eventually(|| device().spot_checks > 0 && device().power_w == Some(321.0));
    mine(&pool, &solutions, 3, 8);
    assert_eq!(
        (device().path.unwrap().as_str(), device().backend.as_str(), device().errors),
        ("naive", "cuda", 2)
    );
    assert_eq!(fs::read_dir(machine.file("fingerprints")).unwrap().count(), 1);
}
