//! `scripts/pack-gpu-trial`, on small stand-ins for the programs.

use std::{fs, process::Command};

use crate::support::stderr;

const PACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/pack-gpu-trial");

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

    let refused = pack("1000000");
    assert_eq!((refused.status.code(), archive.exists()), (Some(1), false));
    assert!(stderr(&refused).contains("over the limit of 1000000"), "{}", stderr(&refused));
}
