//! `vulkan-int8` against `wgpu` on the same adapter, on the production profile.
//!
//! Each figure is one run of `zpu-miner bench`, in which the CPU confirms a sample of the timed
//! attempts. Prints a JSON line for each adapter that has both paths; an argument sets the seconds
//! of each run. On a software adapter the line says so, and tells nothing of any card.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
struct Device {
    index: usize,
    name: String,
    driver: String,
    software: bool,
    paths: Vec<String>,
}

impl Device {
    fn shapes(&self) -> Vec<&str> {
        self.paths.iter().filter_map(|path| path.strip_prefix("vulkan-int8 ")).collect()
    }

    fn has_both_paths(&self) -> bool {
        !self.shapes().is_empty() && self.paths.iter().any(|path| path == "wgpu")
    }

    fn attempts_per_s(&self, path: &[&str], seconds: u32) -> Result<f64> {
        let device = format!("--devices={}", self.index);
        let seconds = format!("--seconds={seconds}");
        let mut arguments = vec!["bench", &device, &seconds];
        if self.software {
            // Software takes seconds over one tile, which a job of the usual length would not fill.
            arguments.extend(["--job-secs=10", "--batch=128"]);
        }
        arguments.extend(path);
        let result = miner(&arguments)?;
        result["attempts_per_s"].as_f64().context("the benchmark gave no rate")
    }
}

fn miner(arguments: &[&str]) -> Result<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zpu-miner"));
    let output = command.args(arguments).args(["--allow-software", "--json"]).output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn compare(device: &Device, seconds: u32) -> Result<Value> {
    let wgpu = device.attempts_per_s(&["--gemm", "wgpu"], seconds)?;
    let mut shapes = Map::new();
    let mut best = 0.0;
    for shape in device.shapes() {
        let rate = device.attempts_per_s(&["--gemm", "vulkan-int8", "--tile", shape], seconds)?;
        shapes.insert(shape.into(), rate.into());
        best = rate.max(best);
    }
    Ok(json!({
        "benchmark": "vulkan",
        "adapter": device.name,
        "driver": device.driver,
        "runs_on": if device.software { "software" } else { "hardware" },
        "wgpu_attempts_per_s": wgpu,
        "vulkan_int8_attempts_per_s": shapes,
        "best_to_wgpu": best / wgpu,
    }))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo bench` passes this, and `cargo test --all-targets` does not.
    if !arguments.iter().any(|word| word == "--bench") {
        return Ok(());
    }
    let seconds = arguments.iter().find_map(|word| word.parse().ok()).unwrap_or(10);
    let mut devices: Vec<Device> = serde_json::from_value(miner(&["devices"])?["devices"].take())?;
    devices.retain(Device::has_both_paths);
    ensure!(
        !devices.is_empty(),
        "no adapter has both vulkan-int8 and wgpu; docs/vulkan.md says how to get a software one"
    );
    for device in &devices {
        println!("{}", compare(device, seconds)?);
    }
    Ok(())
}
