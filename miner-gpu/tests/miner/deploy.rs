//! What the files in `testnet/deploy` must do for a machine with cards.

use std::{fs, process::Command};

use serde_json::{Value, json};
use zpu_miner_gpu::DeviceStatus;

use crate::support::{stderr, write_program};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testnet/deploy");

#[test]
fn the_unit_loads_cudas_module_outside_its_sandbox_and_waits_for_the_daemons() {
    let unit = fs::read_to_string(format!("{DEPLOY}/zpu-node.service")).unwrap();
    let values = |key: &str| {
        Vec::from_iter(unit.lines().filter_map(|line| line.strip_prefix(key)?.strip_prefix('=')))
    };
    assert_eq!(values("ExecStartPre"), ["-+/usr/bin/nvidia-modprobe -u -c0"]);
    let after = values("After").join(" ");
    assert!(after.contains("nvidia-persistenced.service"), "{after}");
    assert!(after.contains("nvidia-fabricmanager.service"), "{after}");
}

#[test]
fn hiveos_is_told_each_cards_bus_and_fan() {
    let card = |pci: &str, fan_percent| DeviceStatus {
        pci: Some(pci.into()),
        fan_percent,
        ..DeviceStatus::default()
    };
    let devices =
        [card("0000:1b:00.0", Some(62)), card("00000000:AF:00.0", None), DeviceStatus::default()];
    let figures = json!({"attempts_per_s": 0, "devices": devices});
    let folder = tempfile::tempdir().unwrap();
    write_program(&folder.path().join("curl"), &format!("echo '{figures}'"));

    let script = r#"PATH=$0:$PATH; . "$1/hiveos/h-stats.sh"; echo "$stats""#;
    let output =
        Command::new("bash").args(["-c", script]).arg(folder.path()).arg(DEPLOY).output().unwrap();
    let stats: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", stderr(&output)));
    assert_eq!(stats["bus_numbers"], json!([27, 175, null]));
    assert_eq!(stats["fan"], json!([62, 0, 0]));
}
