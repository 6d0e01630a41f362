//! How cards are found and numbered.

use super::*;

fn addresses(listed: &Value) -> Vec<(u64, &str)> {
    let devices = listed["devices"].as_array().unwrap().iter();
    devices.map(|gpu| (gpu["index"].as_u64().unwrap(), gpu["pci"].as_str().unwrap())).collect()
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn cards_are_numbered_by_bus_address_whatever_their_drivers_order() {
    let machine = Machine::new(&[NVIDIA[0], AMD[0]], "");
    fs::write(machine.file("cards"), "201").unwrap();
    assert_eq!(
        addresses(&json(&machine.run("devices"), 0)),
        [(0, "0000:fe:1f.0"), (1, "0000:ff:1f.0"), (2, "0000:ff:1f.1"), (3, "0000:ff:1f.2")]
    );
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn devices_shows_each_address_and_why_a_card_has_no_vulkan_path() {
    let machine = Machine::new(&NVIDIA, "");
    let output = Command::new(machine.file("zpu-miner")).arg("devices").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.lines().next().unwrap().ends_with(", at 0000:ff:1f.0"), "{text}");
    assert!(text.contains("no vulkan-int8: no Vulkan driver shows it"), "{text}");
}

#[test]
#[ignore = "needs the libraries that scripts/check-kernels builds"]
fn a_driver_that_fails_to_start_is_a_fault_and_the_other_vendors_card_is_listed() {
    let machine = Machine::new(&[NVIDIA[0], AMD[0]], "STANDIN_FAULT=init-fails");
    let listed = json(&machine.run("devices"), 0);
    let [fault] = &listed["faults"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert!(fault.as_str().unwrap().starts_with("CUDA: "), "{fault}");
    assert_eq!(listed["devices"][0]["api"], "hip");
}
