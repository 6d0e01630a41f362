//! The `wgpu` path, on whatever adapter there is. Mesa's software Vulkan is enough.

use std::process::Command;

use zpu_miner_gpu::{GpuPath, MiningSettings};

use crate::support::*;

const WGPU: [&str; 5] = ["--gemm", "wgpu", "--allow-software", "--json", "--devices=0"];

#[test]
fn it_passes_selftest() {
    let result = json(&miner(&[&["selftest"], &WGPU[..]].concat()), 0);
    assert_eq!((&result["backend"], &result["passed"]), (&"wgpu".into(), &278.into()));
    assert_eq!(result["wide_last_layer"], true);
}

#[test]
fn without_a_desktop_no_error_is_printed() {
    let mut command = Command::new(MINER);
    command.args(["bench", "--profile=dev", "--seconds=0.01"]).args(WGPU);
    let output = command.env_remove("XDG_RUNTIME_DIR").env_remove("WAYLAND_DISPLAY").output();
    let output = output.unwrap();
    assert!(output.status.success() && !stderr(&output).contains("error"), "{}", stderr(&output));
}

#[test]
fn it_passes_stress() {
    let result = json(&miner(&[&["stress"], &WGPU[..]].concat()), 0);
    assert_eq!(
        (&result["mismatches"], &result["devices"][0]["compared"]),
        (&0.into(), &(512 * 4096).into())
    );
}

#[test]
fn it_mines_in_a_worker_process() {
    let settings = MiningSettings {
        gemm: Some(GpuPath::Wgpu),
        allow_software: true,
        devices: vec![0],
        ..MiningSettings::default()
    };
    let (pool, solutions) = accepting(&settings);
    pool.set_work(Some(endless(0)));
    eventually(|| pool.status().devices[0].spot_checks > 0);
    mine(&pool, &solutions, 5, 9);
    let device = pool.status().devices.swap_remove(0);
    assert_eq!(
        (device.backend.as_str(), device.path.as_deref(), device.errors),
        ("wgpu", Some("wgpu"), 0)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_gpu_auto_takes_the_cpu_and_says_so_and_gpu_is_an_error() {
    let run = |backend| {
        let hidden = [
            ("CUDA_VISIBLE_DEVICES", ""),
            ("HIP_VISIBLE_DEVICES", "-1"),
            ("VK_ICD_FILENAMES", "/none"),
        ];
        Command::new(MINER)
            .args(["selftest", "--json", "--backend", backend])
            .envs(hidden)
            .output()
            .unwrap()
    };
    let auto = run("auto");
    assert_eq!(json(&auto, 0)["backend"], "cpu");
    assert!(stderr(&auto).contains("using the CPU"));
    let gpu = run("gpu");
    assert_eq!((gpu.status.code(), gpu.stdout.len()), (Some(1), 0));
    assert!(
        ["no usable GPU", "CUDA: ", "HIP: ", "wgpu: "]
            .iter()
            .all(|part| stderr(&gpu).contains(part))
    );
}
