//! `zpu-miner tune`. `scripts/rehearse-gpu-trial` runs every study.

use serde_json::json;

use super::*;

const FLAGS: &str = "--batch 256 --seconds 0.05";

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn layers_are_timed_against_a_baseline_that_must_be_there() {
    let machine = Machine::new(&[NVIDIA[0], NVIDIA[3]], "");
    machine.pretend_passed(&["fused-int8 128x256x128-ws"]);
    let output = machine.run(&format!("tune layers --out rows {FLAGS}"));
    assert_fails_with(&output, "the baseline, blas-int8, has not passed");
    assert_fails_with(&output, "libcublas.so");
    assert_eq!(machine.lines("rows").len(), 1, "what was timed is kept");

    // The study itself puts the baseline through its checks.
    machine.link(NVIDIA[1], "nvidia.so");
    let report = json(&machine.run("tune layers --batch 256 --seconds 1.5"), 0);
    let run = &report["devices"][0]["runs"][0];
    let number = |name: &str| run[name].as_f64().unwrap();
    assert!((number("tops") / number("rows_per_s") * 1e12 / (2 << 24) as f64 - 1.0).abs() < 1e-9);
    assert!((number("tops") / (1081.344 * 1.755) / number("duty") - 1.0).abs() < 1e-9);
    assert_eq!((number("power_w"), &run["throttle_reasons"]), (321.0, &json!(["sw_power_cap"])));
    assert!(report["devices"][0]["verdict"].as_str().unwrap().contains("the kernel is the limit"));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_kernel_that_hangs_while_it_is_timed_costs_only_its_own_run() {
    let machine = Machine::new(&NVIDIA[..1], "STANDIN_FAULT=fused-hangs");
    machine.pretend_passed(&["fused-int8 128x256x128-ws", "fused-int8 128x256x128"]);
    let output =
        machine.run(&format!("tune layers --out rows --worker-timeout 1 --job-secs 0.01 {FLAGS}"));
    assert_fails_with(&output, "no shape could be timed");
    let rows = machine.lines("rows");
    assert!(
        rows.len() == 2 && rows.iter().all(|row| row["error"].as_str().unwrap().contains("hung"))
    );
}
