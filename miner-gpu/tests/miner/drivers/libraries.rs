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
