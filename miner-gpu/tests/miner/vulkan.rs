//! The `vulkan-int8` path, on the lavapipe that `scripts/test` installs.
//!
//! `scripts/vulkan-mining` mines on it, and `scripts/check-shaders` runs its other shapes.

use std::{
    path::PathBuf,
    process::{Command, Output},
};

use tempfile::TempDir;
use zpu_miner_gpu::{ByteSize, GpuPath, MiningSettings};

use crate::support::*;

/// Software compiles this shape soonest.
const SHAPE: &str = "64x64x64";

/// A `zpu-miner` whose only GPU is lavapipe.
struct OnLavapipe(TempDir);

impl OnLavapipe {
    fn new() -> Self {
        let driver = dirs::cache_dir().unwrap().join("zpu/lavapipe.json");
        assert!(driver.exists(), "{} is missing: scripts/test installs it", driver.display());
        let miner = Self(TempDir::new().unwrap());
        let environment = format!(
            "VK_DRIVER_FILES='{}' CUDA_VISIBLE_DEVICES=-1 ZPU_CACHE_DIR='{}'",
            driver.display(),
            miner.0.path().display()
        );
        write_program(&miner.program(), &format!("{environment} exec '{MINER}' \"$@\""));
        miner
    }

    fn program(&self) -> PathBuf {
        self.0.path().join("zpu-miner")
    }

    fn run(&self, line: &str) -> Output {
        Command::new(self.program()).args(line.split(' ')).arg("--allow-software").output().unwrap()
    }
}

fn on_vulkan(command: &str) -> Output {
    OnLavapipe::new().run(&format!("{command} --json --gemm vulkan-int8 --tile {SHAPE}"))
}

#[test]
fn its_shapes_are_listed_beside_wgpu_for_one_device() {
    let listed = json(&OnLavapipe::new().run("devices --json"), 0);
    let [device] = &listed["devices"].as_array().unwrap()[..] else { panic!("{listed}") };
    let expected = [
        "vulkan-int8 128x128x64",
        "vulkan-int8 128x256x64",
        "vulkan-int8 128x64x64",
        "vulkan-int8 64x64x64",
        "wgpu",
    ];
    assert_eq!(device["paths"], serde_json::json!(expected));
    assert!(device["shortfall"].is_null());
}

#[test]
fn it_passes_selftest() {
    let result = json(&on_vulkan("selftest"), 0);
    assert_eq!(result["backend"], "vulkan");
    assert_eq!(result["passed"], 278);
    assert_eq!(result["wide_last_layer"], true);
}

#[test]
fn it_passes_stress_on_sums_operands_and_whole_batches() {
    let result = json(&on_vulkan("stress"), 0);
    assert_eq!(result["mismatches"], 0);
    // The product is compared twice over, and then digests from both lanes are.
    assert!(result["devices"][0]["compared"].as_u64().unwrap() > 2 * 512 * 4096);
}

#[test]
fn a_device_that_does_not_finish_is_named_as_hung() {
    // Software needs seconds for the product of stress, and this allows it a tenth of one.
    let output = on_vulkan("stress --worker-timeout 0.1 --job-secs 0.01");
    let said = stderr(&output);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains("error: GPU 0 (llvmpipe") && said.contains("the device hung"), "{said}");
}

#[test]
fn it_and_wgpu_wait_for_memory_sooner_than_take_the_headroom() {
    for (gemm, tile) in [(GpuPath::VulkanInt8, Some(SHAPE.into())), (GpuPath::Wgpu, None)] {
        let settings = MiningSettings {
            gemm: Some(gemm),
            tile,
            headroom: Some(ByteSize(1 << 50)),
            allow_software: true,
            ..MiningSettings::default()
        };
        let miner = OnLavapipe::new();
        let (pool, _) = accepting_with(&miner.program(), &settings);
        let is_waiting = |step: &String| step.starts_with("waiting for GPU memory");
        eventually(|| pool.status().devices[0].detail.as_ref().is_some_and(is_waiting));
    }
}
