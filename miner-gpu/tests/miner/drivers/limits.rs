//! `--power-limit`, `--core-clock` and `--pause-when-busy`.

use std::process::Stdio;

use zpu_miner_gpu::{DeviceState, MiningSettings};

use super::{cards::one_path, *};

fn machine(settings: &str) -> Machine {
    Machine::new(&[NVIDIA[0], NVIDIA[3]], &format!("STANDIN_NVML=$here {settings}"))
}

/// What the stand-in holds as a limit, such as `power.0`. It is empty until one is set.
fn limit(machine: &Machine, name: &str) -> String {
    fs::read_to_string(machine.file(name)).unwrap_or_default()
}

fn pausing() -> MiningSettings {
    MiningSettings { pause_when_busy: Some(true), batch: Some(256), ..one_path(&[], 150.0) }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn each_card_gets_its_limits_and_has_its_own_back_once_the_pool_has_ended() {
    let machine = machine("");
    fs::write(machine.file("cards"), "01").unwrap();
    fs::write(machine.file("power.1"), "480000").unwrap();
    let settings = MiningSettings {
        power_limit: vec![250, 300],
        core_clock: vec![1500],
        ..one_path(&[1, 0], 150.0)
    };
    let limits = || ["power.0", "power.1", "clock.0", "clock.1"].map(|name| limit(&machine, name));
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &settings);
    eventually(|| limits() == ["300000", "250000", "1500", "1500"]);
    assert_eq!(pool.status().warnings, [""; 0]);
    drop(pool);
    assert_eq!(limits(), ["650000", "480000", "0", "0"]);
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn limits_go_back_after_a_kill_too() {
    let machine = machine("");
    let mut miner = Command::new(machine.file("zpu-miner"))
        .args("bench --gemm naive --profile dev --seconds 200 --power-limit 250".split(' '))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| limit(&machine, "power.0") == "250000");
    miner.kill().unwrap();
    miner.wait().unwrap();
    eventually(|| limit(&machine, "power.0") == "650000");
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_limit_that_is_not_enforced_is_a_warning_with_its_cause() {
    let without_nvml = Machine::new(&NVIDIA[..1], "");
    for (machine, watts, cause) in [
        (machine("STANDIN_NVML_FAULT=not-root"), &[250][..], "250 is not enforced, as only root"),
        (machine(""), &[100], "100 is not enforced, as this card takes 200 to 700 W"),
        (machine(""), &[400, 250, 300], "has 3 values for 1 cards, so each gets the lowest, 250"),
        (without_nvml, &[250], "NVML, which did not load"),
    ] {
        let settings = MiningSettings { power_limit: watts.into(), ..one_path(&[], 150.0) };
        let (pool, _) = accepting_with(&machine.file("zpu-miner"), &settings);
        eventually(|| !pool.status().warnings.is_empty());
        let warning = pool.status().warnings.concat();
        assert!(warning.starts_with("worker 0 (Stand-in): --power-limit"), "{warning}");
        assert!(warning.contains(cause), "{warning}");
    }
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_card_pauses_while_another_program_has_load_on_it_and_not_for_one_that_idles() {
    let machine = machine("");
    fs::write(machine.file("load"), "3").unwrap();
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &pausing());
    let device = || pool.status().devices.swap_remove(0);
    pool.set_work(Some(endless(0)));
    eventually(|| device().attempts > 1000);
    assert_eq!((device().state, device().detail), (DeviceState::Mining, None));
    assert_eq!((device().pci.unwrap().as_str(), device().fan_percent), ("0000:ff:1f.0", Some(62)));

    fs::write(machine.file("load"), "60").unwrap();
    eventually(|| device().state == DeviceState::Idle);
    assert_eq!(device().detail.unwrap(), "paused while another program computes on it");

    fs::write(machine.file("load"), "3").unwrap();
    eventually(|| device().state == DeviceState::Mining);
    assert_eq!((device().detail, pool.status().warnings), (None, vec![]));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn where_loads_are_not_told_any_other_program_counts() {
    let machine = machine("STANDIN_NVML_FAULT=no-loads");
    fs::write(machine.file("load"), "0").unwrap();
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &pausing());
    pool.set_work(Some(endless(0)));
    eventually(|| pool.status().devices[0].detail.as_ref().is_some_and(|it| it.contains("paused")));
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn in_a_container_a_card_does_not_pause_for_its_own_load_and_says_so() {
    let machine = machine("STANDIN_NVML_FAULT=in-container");
    let (pool, _) = accepting_with(&machine.file("zpu-miner"), &pausing());
    eventually(|| pool.status().devices[0].state == DeviceState::Idle);
    let warning = pool.status().warnings.concat();
    assert!(
        warning.contains("--pause-when-busy is not enforced") && warning.contains("--pid=host")
    );
    pool.set_work(Some(endless(0)));
    eventually(|| pool.status().devices[0].attempts > 1000);
}
