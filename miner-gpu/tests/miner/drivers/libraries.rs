//! Which of a machine's libraries are taken.

use super::*;

/// Puts a `python3` on the machine's `PATH` whose packages are in `site`.
fn add_python(machine: &Machine) {
    let site = machine.file("site");
    write_program(&machine.file("bin/python3"), &format!("echo; echo '{}'", site.display()));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn cublas_is_found_in_a_python_that_is_only_on_the_path() {
    for (version, folder, major) in [(13000, "cu13", 13), (12080, "cublas", 12)] {
        let machine = Machine::new(&NVIDIA[..1], &format!("STANDIN_VERSION={version}"));
        for name in ["cublas", "cublasLt"] {
            machine.link(&format!("site/nvidia/{folder}/lib/lib{name}.so.{major}"), "nvidia.so");
        }
        assert_fails_with(
            &machine.run(&format!("{BENCH} --gemm int8")),
            "pip install nvidia-cublas",
        );
        add_python(&machine);
        for path in ["int8", "fp8"] {
            json(&machine.run(&format!("{BENCH} --gemm {path}")), 0);
        }
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_stub_an_old_cublas_and_one_too_new_for_the_driver_are_passed_over() {
    let machine = Machine::new(&NVIDIA, "STANDIN_VERSION=12080");
    for wrong in
        ["libcuda.so", "libcublas.so", "libcublasLt.so", "libcublas.so.13", "libcublasLt.so.13"]
    {
        machine.link(wrong, "trap.so");
    }
    for path in ["int8", "fp8"] {
        json(&machine.run(&format!("{BENCH} --gemm {path}")), 0);
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn the_driver_and_its_sensors_are_found_where_containers_put_them() {
    let machine = Machine::new(&[], "");
    for library in [NVIDIA[0], NVIDIA[3]] {
        machine.link(&format!("local/nvidia/lib64/{library}"), "nvidia.so");
    }
    // The mount is seen only by this command.
    let script = "mount --bind local /usr/local && ./zpu-miner bench --json --gemm naive --profile dev --seconds 1.5";
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).current_dir(&machine.0);
    assert_eq!(json(&command.output().unwrap(), 0)["power_w"], 321.0);
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn all_of_rocm_comes_from_one_installation() {
    let with_pip = |system: &[&str], pips_library| {
        let machine = Machine::new(system, "");
        add_python(&machine);
        machine.link(&format!("site/_rocm_sdk_core/lib/{}", AMD[0]), pips_library);
        machine.link(&format!("site/_rocm_sdk_libraries/lib/{}", AMD[1]), pips_library);
        machine.file("site/_rocm_sdk_libraries/lib/rocblas/library/kernels");
        machine.run(&format!("{BENCH} --gemm int8"))
    };
    for (output, kernels) in [
        (with_pip(&AMD, "trap.so"), "kernels from beside the library"),
        (with_pip(&[], "amd.so"), "_rocm_sdk_libraries/lib/rocblas/library"),
    ] {
        json(&output, 0);
        assert!(stderr(&output).contains(kernels), "{}", stderr(&output));
    }
    assert_fails_with(
        &with_pip(&AMD[..1], "trap.so"),
        "not on the library path, where HIP was found",
    );
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_card_that_cublas_13_has_dropped_takes_cublas_12() {
    let machine = Machine::new(&NVIDIA[..1], "STANDIN_ARCH=70 STANDIN_VERSION=13000");
    machine.link("libcublas.so.13", "trap.so");
    let command = format!("{BENCH} --gemm int8");
    assert_fails_with(&machine.run(&command), "pip install nvidia-cublas-cu12");
    machine.link("libcublas.so.12", "nvidia.so");
    json(&machine.run(&command), 0);
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn the_newest_rocm_is_found_under_its_root_whatever_its_version() {
    for (wanted, older) in [("core", "core-7.14"), ("core-10.0", "core-7.14")] {
        let machine = Machine::new(&[], "ROCM_PATH=$here/rocm");
        machine.link(&format!("rocm/{older}/lib/{}", AMD[0]), "trap.so");
        machine.link(&format!("rocm/{wanted}/lib/libamdhip64.so.10"), "amd.so");
        machine.link(&format!("rocm/{wanted}/lib/libhipblas.so.4"), "amd.so");
        json(&machine.run(&format!("{BENCH} --gemm int8")), 0);
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn rocm_is_found_under_opt_with_no_variable_set() {
    for place in ["rocm/core-7.12", "rocm-6.4.1"] {
        let machine = Machine::new(&[], "ROCM_PATH=");
        machine.link(&format!("opt/{place}/lib/{}", AMD[0]), "amd.so");
        // The mount is seen only by this command.
        let script = "mount --bind opt /opt && ./zpu-miner devices --json";
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).current_dir(&machine.0);
        assert_eq!(json(&command.output().unwrap(), 0)["devices"][0]["arch"], "gfx942");
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_driver_that_fails_to_start_is_a_fault_with_a_remedy_and_an_absent_one_is_not() {
    let both = [NVIDIA[0], AMD[0]];
    for (libraries, settings, remedy) in [
        (&[][..], "", None),
        (&both, "STANDIN_FAULT=no-card", None),
        (&both[..1], "STANDIN_FAULT=no-card STANDIN_VERSION=11080", None),
        (&both[..1], "STANDIN_VERSION=11080", Some("install driver 525")),
        (&both[..1], "STANDIN_FAULT=init-fails", Some("start nvidia-fabricmanager")),
        (&both[1..], "STANDIN_FAULT=hip-init-fails", Some("`rocminfo`")),
    ] {
        let listed = json(&Machine::new(libraries, settings).run("devices"), 0);
        let faults = listed["faults"].as_array().unwrap();
        let has_remedy =
            |fault: &Value| remedy.is_some_and(|text| fault.to_string().contains(text));
        assert_eq!(faults.len(), usize::from(remedy.is_some()), "{settings}: {listed}");
        assert!(faults.iter().all(has_remedy), "{settings}: {listed}");
    }
}
