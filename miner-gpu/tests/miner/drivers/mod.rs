//! The real CUDA and HIP bindings, against stand-ins for the vendors' libraries.
//!
//! `scripts/check-kernels` builds those from `tests/drivers`, names their folder in
//! `ZPU_STANDIN_DRIVERS`, and runs these tests.

mod cards;
mod libraries;
mod limits;
mod paths;
mod recovery;
mod survey;
mod tune;

use std::{
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

/// The CUDA 12 names: a machine need not have CUDA 13's.
const NVIDIA: [&str; 4] =
    ["libcuda.so.1", "libcublas.so.12", "libcublasLt.so.12", "libnvidia-ml.so.1"];
const AMD: [&str; 3] = ["libamdhip64.so.7", "libhipblas.so.3", "libhipblaslt.so.1"];

const BENCH: &str = "bench --backend gpu --profile dev --seconds 0.3 --batch 256";

fn built(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("ZPU_STANDIN_DRIVERS").expect("run scripts/check-kernels"))
        .join(name)
}

/// A folder with some libraries, a cache, and a `zpu-miner` that sees only those.
struct Machine(TempDir);

impl Machine {
    /// `settings` are variables for the shell, in which `$here` is the folder.
    fn new(libraries: &[&str], settings: &str) -> Self {
        let machine = Self(TempDir::new().unwrap());
        for library in libraries {
            machine.link(library, if library.contains("hip") { "amd.so" } else { "nvidia.so" });
        }
        let environment = "LD_LIBRARY_PATH=$here ZPU_CACHE_DIR=$here PATH=$here/bin \
            VK_ICD_FILENAMES=/none VIRTUAL_ENV= CONDA_PREFIX= STANDIN_CARDS=$here/cards";
        let here = machine.0.path().display();
        let script =
            format!("here='{here}'; export {environment} {settings}; exec '{MINER}' \"$@\"");
        write_program(&machine.file("zpu-miner"), &script);
        machine
    }

    fn file(&self, name: &str) -> PathBuf {
        let file = self.0.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        file
    }

    fn link(&self, name: &str, library: &str) {
        symlink(built(library), self.file(name)).unwrap();
    }

    fn run(&self, line: &str) -> Output {
        Command::new(self.file("zpu-miner"))
            .args(line.split(' '))
            .arg("--json")
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    /// Writes a fingerprint by which these paths have passed with `--batch 256`, the first the
    /// fastest. Trying them for real takes seconds each. The machine must lack cuBLASLt.
    fn pretend_passed(&self, paths: &[&str]) {
        // A trial that fails at once leaves a fingerprint with the right key.
        self.run("calibrate --batch 256 --gemm fp8");
        let file = fs::read_dir(self.file("fingerprints")).unwrap().next().unwrap().unwrap().path();
        let mut fingerprint: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let measured = |(place, path): (usize, &&str)| {
            let mut words = path.split(' ');
            serde_json::json!({
                "gemm": words.next(), "tile": words.next(),
                "mean": 100 - place, "sigma": 0, "runs": 3, "stages": [],
            })
        };
        fingerprint["paths"] = paths.iter().enumerate().map(measured).collect();
        fs::write(file, fingerprint.to_string()).unwrap();
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        fs::read_to_string(self.file(name))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

#[track_caller]
fn assert_fails_with(output: &Output, cause: &str) {
    assert!(
        output.status.code() == Some(1) && stderr(output).contains(cause),
        "{}",
        stderr(output)
    );
}
