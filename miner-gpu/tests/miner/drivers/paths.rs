//! Each path: that it runs, and what becomes of one that is wrong.

use zpu_miner_gpu::{DeviceState, GpuPath, MiningSettings};

use super::*;

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn every_path_of_both_vendors_computes_right_digests_in_graphs() {
    let every = ["int8", "fp8", "naive", "fused-int8 --tile 128x256x128"];
    for (libraries, arch, paths) in [
        (&NVIDIA[..], "90", &every[..]),
        (&NVIDIA, "90", &["fused-int8 --tile 128x128x128-tma"]),
        (&AMD, "gfx942", &every),
        (&NVIDIA, "103", &["fused-fp8 --tile 128x256x128-tma"]),
        (&AMD, "gfx942", &["fused-fp8"]),
        (&AMD, "gfx950", &["fp8", "fused-fp8"]),
    ] {
        let machine = Machine::new(libraries, &format!("STANDIN_ARCH={arch}"));
        for path in paths {
            let output = machine.run(&format!("{BENCH} --gemm {path}"));
            assert!(json(&output, 0)["devices"][0]["samples_checked"].as_u64().unwrap() > 6);
            // HIP's libraries are kept out of graphs.
            let in_graphs = !(arch.starts_with("gfx") && ["int8", "fp8"].contains(path));
            assert_eq!(stderr(&output).contains("replaying a graph"), in_graphs, "{arch} {path}");
        }
    }
}

/// The paths that `zpu-miner devices` gives a machine's first card, without their shapes.
fn paths_of(machine: &Machine) -> Vec<String> {
    let listed = json(&machine.run("devices"), 0);
    let paths = listed["devices"][0]["paths"].as_array().unwrap().iter();
    let mut names: Vec<String> =
        paths.map(|path| path.as_str().unwrap().split(' ').next().unwrap().into()).collect();
    names.dedup();
    names
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn each_generation_of_cards_loads_and_runs_all_the_paths_that_it_is_given() {
    let plain = &["blas-int8", "naive"][..];
    let tuned = &["fused-int8", "blas-int8", "naive"][..];
    let with_fp8 = &["fused-int8", "blas-int8", "lt-fp8", "naive"][..];
    for (libraries, settings, paths) in [
        (&NVIDIA[..2], "STANDIN_ARCH=61 STANDIN_VERSION=12000", plain),
        (&NVIDIA[..2], "STANDIN_ARCH=75", tuned),
        (&NVIDIA[..2], "STANDIN_ARCH=75 STANDIN_NAME='NVIDIA GeForce GTX 1660 Ti'", plain),
        (&NVIDIA[..3], "STANDIN_ARCH=121", with_fp8),
        (&AMD, "STANDIN_ARCH=gfx906", plain),
        (&AMD, "STANDIN_ARCH=gfx90a", tuned),
        (&AMD, "STANDIN_ARCH=gfx1032", plain),
        (&AMD, "STANDIN_ARCH=gfx1102", tuned),
        (&AMD, "STANDIN_ARCH=gfx1201", with_fp8),
    ] {
        let machine = Machine::new(libraries, settings);
        assert_eq!(paths_of(&machine), paths, "{settings}");
        for path in paths {
            let shape = match (*path, settings) {
                ("fused-int8", "STANDIN_ARCH=75") => " --tile 128x256x64-overlap",
                ("fused-int8", "STANDIN_ARCH=121") => " --tile 128x256x64-ring",
                ("fused-int8", _) => " --tile 128x256x64",
                _ => "",
            };
            let report = json(&machine.run(&format!("{BENCH} --gemm {path}{shape}")), 0);
            assert!(report["devices"][0]["samples_checked"].as_u64().unwrap() > 0);
        }
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn devices_are_described_and_what_is_missing_is_named() {
    let both = Machine::new(&[NVIDIA[0], AMD[0]], "");
    let listed = json(&both.run("devices"), 0);
    let field = |name: &str| [0, 1].map(|index| listed["devices"][index][name].to_string());
    // The AMD card has the lower bus address.
    assert_eq!(field("arch"), ["\"gfx942\"", "\"sm_90\""]);
    assert_eq!(field("driver"), ["\"HIP 7.1.25424\"", "\"CUDA 13.0\""]);
    assert_eq!(field("memory_bytes"), [192u64 << 30, 80 << 30].map(|bytes| bytes.to_string()));

    let driver = |settings| Machine::new(&NVIDIA[..1], settings);
    for (settings, caveat) in
        [("STANDIN_ARCH=121", "runs on PTX"), ("STANDIN_ARCH=61", "no tuned kernel")]
    {
        let listed = json(&driver(settings).run("devices"), 0);
        assert!(listed["devices"][0]["caveat"].as_str().unwrap().starts_with(caveat), "{listed}");
    }
    for (machine, flags, cause) in [
        (&both, "--devices 1 --gemm int8", "libcublas.so.12"),
        (&both, "--devices 1 --gemm fp8", "libcublasLt.so.12"),
        (&both, "--devices 0 --gemm int8", "libhipblas.so.3"),
        (&driver("STANDIN_VERSION=11080"), "--gemm naive", "for CUDA 11.8; CUDA 12.0"),
        (&driver("STANDIN_VERSION=12020"), "--gemm naive --gpu-sms 8", "needs CUDA 12.5"),
        (&driver("STANDIN_ARCH=52"), "--gemm naive", "is sm_52"),
        (&driver("STANDIN_ARCH=70"), "--gemm fused-int8", "no fused-int8 path"),
        (&driver("STANDIN_ARCH=110 STANDIN_FAULT=no-compiler"), "--gemm naive", "ptxjitcompiler"),
        (&driver("STANDIN_ARCH=86"), "--gemm fp8", "no lt-fp8 path"),
    ] {
        assert_fails_with(&machine.run(&format!("{BENCH} {flags}")), cause);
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
    assert_eq!(samples[0]["throttle_reasons"][0], "sw_power_cap");
    assert!(samples.iter().any(|sample| sample["joules_per_attempt"].is_f64()));

    let settings = MiningSettings {
        gemm: Some(GpuPath::Naive),
        headroom: Some("2200MiB".parse().unwrap()),
        ..MiningSettings::default()
    };
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &settings);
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
    let stress = json(&machine.run("stress --gemm fp8"), 1);
    assert!(stress["mismatches"].as_u64().unwrap() > 0);
    // Beyond the sums and their bytes, it has compared the digests of a batch on each stream.
    assert!(stress["devices"][0]["compared"].as_u64().unwrap() >= 2 * 512 * 4096 + 2 * 256);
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
fn calibration_that_is_cut_short_keeps_what_it_has_learned() {
    let machine = Machine::new(&NVIDIA, "STANDIN_ARCH=103 STANDIN_FAULT=fused-hangs");
    let flags = "--gemm fused-int8 --worker-timeout 1 --job-secs 0.01";
    assert_fails_with(&machine.run(&format!("bringup --out /dev/full {flags}")), "cannot write");
    let again = stderr(&machine.run(&format!("bench {flags}")));
    assert_eq!(again.matches("it hung in the last day").count(), 1, "{again}");
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_pool_calibrates_and_leaves_a_shape_that_crashes_while_mining() {
    let fault = "STANDIN_ARCH=103 STANDIN_FAULT=fused-crashes-when-mining STANDIN_CURE=$here/cure";
    let machine = Machine::new(&[NVIDIA[0], NVIDIA[3]], fault);
    let settings = MiningSettings {
        gemm: Some(GpuPath::FusedInt8),
        worker_timeout: Some(150.0),
        ..MiningSettings::default()
    };
    let (pool, solutions) = accepting_with(&machine.file("zpu-miner"), &settings);
    let device = || pool.status().devices.swap_remove(0);
    eventually(|| device().state == DeviceState::Idle);
    let first = device().path.unwrap();
    pool.set_work(Some(endless(0)));
    eventually(|| device().errors == 2);
    fs::write(machine.file("cure"), "").unwrap();
    eventually(|| device().spot_checks > 0 && device().power_w == Some(321.0));
    mine(&pool, &solutions, 3, 8);
    let second = device().path.unwrap();
    assert!(second != first && [&first, &second].iter().all(|path| path.starts_with("fused-int8")));
    assert_eq!((device().backend.as_str(), device().errors), ("cuda", 2));
    assert_eq!(fs::read_dir(machine.file("fingerprints")).unwrap().count(), 1);
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_failed_capture_on_hip_costs_only_the_graph() {
    let machine = Machine::new(&AMD, "STANDIN_FAULT=capture-fails");
    let output = machine.run(&format!("{BENCH} --gemm naive"));
    assert!(json(&output, 0)["attempts_per_s"].as_f64().unwrap() > 0.0);
    assert!(stderr(&output).contains("launching batches step by step"), "{}", stderr(&output));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn progress_is_reported_between_all_the_calls_that_are_slow_on_a_cold_machine() {
    // On sm_121 the driver also compiles each kernel that the path uses.
    for (arch, path, calls) in
        [(90, "int8", 6), (90, "fp8", 5), (121, "fused-int8 --tile 128x256x64-ring", 9)]
    {
        let machine = Machine::new(&NVIDIA, &format!("STANDIN_TRACE=1 STANDIN_ARCH={arch}"));
        let log = stderr(&machine.run(&format!("{BENCH} --gemm {path}")));
        let is_slow: Vec<_> = log.lines().map(|line| line.contains("slow call")).collect();
        assert_eq!(is_slow.iter().filter(|&&slow| slow).count(), calls, "{log}");
        assert!(!is_slow.windows(2).any(|pair| pair == [true, true]), "{log}");
    }
}
