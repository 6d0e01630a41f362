//! A rig on which one card is wrong, hung or missing.

use zpu_miner_gpu::{DeviceState, GpuPath, MiningSettings};

use super::*;

/// One path, so that there is nothing to calibrate.
pub(super) fn one_path(devices: &[usize], timeout: f64) -> MiningSettings {
    MiningSettings {
        gemm: Some(GpuPath::FusedInt8),
        tile: Some("128x256x128-ws".into()),
        devices: devices.into(),
        worker_timeout: Some(timeout),
        ..MiningSettings::default()
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_card_that_does_not_answer_is_named_and_the_rest_are_listed() {
    let machine = Machine::new(&NVIDIA, "");
    fs::write(machine.file("cards"), "0x2").unwrap();
    let listed = json(&machine.run("devices"), 0);
    assert_eq!(listed["devices"][1]["pci"], "0000:ff:1f.2");
    let notes = listed["notes"].to_string();
    assert!(
        notes.contains("device 1 is left out: cuDeviceGet failed: CUDA_ERROR_UNKNOWN"),
        "{notes}"
    );
    assert_fails_with(&machine.run(&format!("{BENCH} --gemm naive --devices 0,2")), "no GPU 2");
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn one_card_mines_on_beside_one_that_hangs_and_then_goes_and_one_that_never_was() {
    let machine = Machine::new(&NVIDIA, "STANDIN_FAULT=fused-hangs STANDIN_FAULTY_CARD=0");
    fs::write(machine.file("cards"), "01").unwrap();
    let (pool, solutions) = accepting_with(&machine.file("zpu-miner"), &one_path(&[0, 1, 2], 15.0));
    let has_failed_with = |cause: &str| {
        pool.status().devices[0].last_error.as_ref().is_some_and(|error| error.contains(cause))
    };
    eventually(|| {
        pool.status().devices[0].detail.as_ref().is_some_and(|step| step.contains("selftest"))
    });
    // Its neighbour becomes the driver's device 0, and must not be taken for it.
    fs::write(machine.file("cards"), "1").unwrap();
    eventually(|| has_failed_with("hung"));
    eventually(|| has_failed_with("CUDA no longer shows GPU 0 (Stand-in) at 0000:ff:1f.0"));
    mine(&pool, &solutions, 3, 8);
    let devices = pool.status().devices;
    assert_eq!((devices.len(), devices[0].state, devices[0].attempts), (2, DeviceState::Failed, 0));
    assert!(pool.status().warnings.concat().contains("mining without one of --devices"));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn one_vendors_hung_driver_does_not_hide_the_others_cards() {
    let machine = Machine::new(&[NVIDIA[0], AMD[0]], "STANDIN_FAULT=hip-hangs");
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &one_path(&[], 1.0));
    let backends: Vec<_> = pool.status().devices.into_iter().map(|device| device.backend).collect();
    assert_eq!(backends, ["cuda"]);
    assert!(pool.status().warnings.concat().contains("HIP: the search for GPUs failed"));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_check_that_one_card_cannot_run_still_reports_the_other() {
    let machine = Machine::new(&[NVIDIA[0], NVIDIA[1], AMD[0]], "");
    let output = machine.run(&format!("{BENCH} --gemm int8"));
    assert_fails_with(&output, "GPU 0 (Stand-in): libhipblas.so.3");
    assert_eq!(json(&output, 1)["devices"][0]["backend"], "cuda");
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_driver_may_take_longer_to_start_than_any_other_step() {
    let machine = Machine::new(&NVIDIA[..1], "STANDIN_SLOW_CALL=cuInit STANDIN_SLOW_SECS=3");
    let settings = MiningSettings { job_secs: Some(0.01), ..one_path(&[], 2.0) };
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &settings);
    let device = || pool.status().devices.swap_remove(0);
    let is_checking = || device().detail.is_some_and(|step| step.contains("selftest"));
    eventually(|| is_checking() || device().errors > 0);
    assert_eq!((device().backend.as_str(), device().last_error), ("cuda", None));
}
