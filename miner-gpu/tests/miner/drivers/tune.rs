//! `zpu-miner tune`. `scripts/rehearse-gpu-trial` runs every study, after a real bring-up.

use serde_json::json;

use super::*;

const FLAGS: &str = "--batch 256 --seconds 0.05";

/// Writes a fingerprint by which these paths have passed, the first the fastest.
fn pretend_passed(machine: &Machine, paths: &[(&str, Option<&str>)]) {
    // A trial that fails at once leaves a fingerprint with the right key.
    machine.run("calibrate --batch 256 --gemm fp8");
    let file = fs::read_dir(machine.file("fingerprints")).unwrap().next().unwrap().unwrap().path();
    let mut fingerprint: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let measured = |(place, (gemm, tile)): (usize, &(&str, Option<&str>))| json!({"gemm": gemm, "tile": tile, "mean": 100 - place, "sigma": 0, "runs": 3, "stages": []});
    fingerprint["paths"] = paths.iter().enumerate().map(measured).collect();
    fs::write(file, fingerprint.to_string()).unwrap();
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn layers_are_timed_against_a_baseline_that_must_be_there() {
    let machine = Machine::new(&[NVIDIA[0], NVIDIA[1], NVIDIA[3]], "");
    assert_fails_with(&machine.run(&format!("tune layers {FLAGS}")), "`zpu-miner calibrate`");
    let shape = ("fused-int8", Some("128x256x128-ws"));
    pretend_passed(&machine, &[shape]);
    let output = machine.run(&format!("tune layers --out rows {FLAGS}"));
    assert_fails_with(&output, "the baseline, blas-int8, has not passed");
    assert_eq!(machine.lines("rows").len(), 1, "what was timed is kept");

    pretend_passed(&machine, &[shape, ("blas-int8", None)]);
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
    pretend_passed(
        &machine,
        &[("fused-int8", Some("128x256x128-ws")), ("fused-int8", Some("128x256x128"))],
    );
    let output =
        machine.run(&format!("tune layers --out rows --worker-timeout 1 --job-secs 0.01 {FLAGS}"));
    assert_fails_with(&output, "no shape could be timed");
    let rows = machine.lines("rows");
    assert!(
        rows.len() == 2 && rows.iter().all(|row| row["error"].as_str().unwrap().contains("hung"))
    );
}
