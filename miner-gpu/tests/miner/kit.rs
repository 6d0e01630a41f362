//! `scripts/pack-gpu-trial` and `scripts/gpu-trial`, on small stand-ins for the programs.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{eventually, stderr, write_program};

const PACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/pack-gpu-trial");
const TRIAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/gpu-trial");

#[test]
fn the_kit_is_one_archive_and_its_limit_is_on_the_total() {
    let folder = tempfile::tempdir().unwrap();
    for (seed, program) in (0..).zip(["zpu-miner", "zpu-cli", "zpu-node"]) {
        let mut noise = vec![0; 400_000];
        fastrand::Rng::with_seed(seed).fill(&mut noise);
        fs::write(folder.path().join(program), [fs::read("/bin/true").unwrap(), noise].concat())
            .unwrap();
    }
    let archive = folder.path().join("kit.tar.xz");
    let pack = |limit: &str| {
        let mut command = Command::new(PACK);
        command.arg(folder.path().join("kit")).env("ZPU_BIN", folder.path());
        command.env("ZPU_KIT_LIMIT", limit).output().unwrap()
    };

    let packed = pack("2000000");
    assert!(packed.status.success(), "{}", stderr(&packed));
    let listing = Command::new("tar").arg("tf").arg(&archive).output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(listing).unwrap().lines().collect::<Vec<_>>(),
        ["kit/gpu-trial", "kit/zpu-miner", "kit/zpu-cli", "kit/zpu-node"]
    );

    // The command that it gives needs no xz, and leaves programs that run.
    assert!(String::from_utf8_lossy(&packed.stdout).contains("python3 -m tarfile -e kit.tar.xz"));
    let there = folder.path().join("there");
    let mut unpack = Command::new("python3");
    assert!(
        unpack.args(["-m", "tarfile", "-e"]).arg(&archive).arg(&there).status().unwrap().success()
    );
    assert!(Command::new(there.join("kit/zpu-miner")).status().unwrap().success());

    let refused = pack("1000000");
    assert_eq!((refused.status.code(), archive.exists()), (Some(1), false));
    assert!(stderr(&refused).contains("over the limit of 1000000"), "{}", stderr(&refused));
}

/// The text of a file in the archive of results, which is empty if either is missing.
fn saved(out: &Path, name: &str) -> String {
    let mut tar = Command::new("tar");
    tar.arg("xzOf").arg(out.join("gpu-trial-results.tar.gz"));
    let output = tar.arg(format!("gpu-trial-results/{name}")).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn one_archive_holds_every_stage_so_far_however_the_last_one_ends() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let script =
        r#"echo "ran $1 $2"; [ "$2" != strassen ] || exec sleep 100; [ "$2" != operands ]"#;
    for program in ["zpu-miner", "zpu-cli", "zpu-node"] {
        write_program(&folder.path().join(program), script);
    }
    let stage = |name: &str| {
        // A rented machine empties this before each command.
        let _ = fs::remove_dir_all(&out);
        let mut command = Command::new(TRIAL);
        command.args(["--stage", name]).env("ZPU_BIN", folder.path()).env("OUT", &out);
        command.env("HOME", folder.path()).env_remove("XDG_CACHE_HOME");
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };

    assert_eq!(stage("layers").wait().unwrap().code(), Some(0));
    assert_eq!(stage("operands").wait().unwrap().code(), Some(1));
    assert_eq!(saved(&out, "operands.txt"), "ran tune operands\n");

    let mut hanging = stage("strassen");
    eventually(|| saved(&out, "strassen.txt") == "ran tune strassen\n");
    kill_process(Pid::from_child(&hanging), Signal::TERM).unwrap();
    assert_eq!(hanging.wait().unwrap().code(), Some(130));
    assert_eq!(saved(&out, "layers.txt"), "ran tune layers\n");
    assert_eq!(fs::read_dir(&out).unwrap().count(), 1);
}
