//! A card that a fault keeps from its best path says so, and gets there once the fault has passed.

use zpu_miner_gpu::{DeviceState, GpuPath, MiningSettings, Pool};

use super::{cards::one_path, *};

fn auto() -> MiningSettings {
    MiningSettings {
        batch: Some(256),
        threads: Some(1),
        worker_timeout: Some(150.0),
        ..MiningSettings::default()
    }
}

fn warnings(pool: &Pool) -> String {
    pool.status().warnings.join("\n")
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_driver_that_fails_to_start_is_a_warning_and_its_cards_replace_the_cpu_once_it_does() {
    let machine = Machine::new(&NVIDIA[..1], "STANDIN_FAULT=init-fails STANDIN_CURE=$here/cure");
    fs::write(machine.file("cards"), "01").unwrap();
    let (pool, solutions) = accepting_with(&machine.file("zpu-miner"), &auto());
    let backends =
        || Vec::from_iter(pool.status().devices.into_iter().map(|device| device.backend));
    assert_eq!(backends(), ["cpu"]);
    assert!(warnings(&pool).contains("CUDA_ERROR_SYSTEM_NOT_READY"), "{}", warnings(&pool));
    mine(&pool, &solutions, 1, 4);

    fs::write(machine.file("cure"), "").unwrap();
    eventually(|| backends() == ["cuda", "cuda"] && warnings(&pool).is_empty());
    assert!(pool.status().accepted >= 1, "the CPU's block still counts");
    assert_eq!(pool.lost_thread(), None);
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn an_old_driver_is_a_warning_and_a_machine_without_a_card_has_none() {
    for (settings, cause) in [("STANDIN_VERSION=11080", "CUDA 11.8"), ("STANDIN_FAULT=no-card", "")]
    {
        let machine = Machine::new(&NVIDIA[..1], settings);
        let (pool, _) = accepting_with(&machine.file("zpu-miner"), &auto());
        assert_eq!(pool.status().devices[0].backend, "cpu");
        assert_eq!(warnings(&pool).is_empty(), cause.is_empty(), "{}", warnings(&pool));
        assert!(warnings(&pool).contains(cause), "{}", warnings(&pool));
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_card_that_comes_back_joins_without_disturbing_the_other() {
    let machine = Machine::new(&NVIDIA[..1], "");
    fs::write(machine.file("cards"), "0x").unwrap();
    let (pool, solutions) = accepting_with(&machine.file("zpu-miner"), &one_path(&[], 150.0));
    assert!(warnings(&pool).contains("device 1 is left out"), "{}", warnings(&pool));

    fs::write(machine.file("cards"), "01").unwrap();
    let is_ready = |device: &zpu_miner_gpu::DeviceStatus| device.state == DeviceState::Idle;
    eventually(|| pool.status().devices.iter().filter(|device| is_ready(device)).count() == 2);
    assert_eq!(warnings(&pool), "");
    mine(&pool, &solutions, 2, 8);
    assert!(pool.status().devices.iter().all(|device| device.errors == 0));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn kernels_that_fault_after_their_trials_cost_only_their_own_path_and_only_for_a_while() {
    let fault = "STANDIN_FAULT=fused-faults STANDIN_ONSET=$here/onset STANDIN_CURE=$here/cure";
    let machine = Machine::new(&NVIDIA[..2], &format!("STANDIN_ARCH=103 {fault}"));
    let listed = json(&machine.run("devices"), 0);
    let paths = listed["devices"][0]["paths"].as_array().unwrap();
    let paths = paths.iter().map(|path| path.as_str().unwrap());
    machine.pretend_passed(&Vec::from_iter(paths.filter(|path| *path != "lt-fp8")));
    fs::write(machine.file("onset"), "").unwrap();

    // That leaves this card two shapes, each of which takes seconds to try.
    let settings = MiningSettings { avoid_gemm: vec![GpuPath::FusedFp8, GpuPath::LtFp8], ..auto() };
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &settings);
    let device = || pool.status().devices.swap_remove(0);
    eventually(|| device().state == DeviceState::Idle);
    assert_eq!(device().path.unwrap(), "blas-int8");
    let error = device().last_error.unwrap();
    assert!(error.starts_with("fused-") && error.contains("ILLEGAL_ADDRESS"), "{error}");
    let warning = warnings(&pool);
    assert!(warning.contains("mines on blas-int8, and not on the faster fused-"), "{warning}");

    fs::write(machine.file("cure"), "").unwrap();
    eventually(|| warnings(&pool).is_empty());
}
