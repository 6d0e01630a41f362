//! `zpu-miner devices` lists the GPUs and their paths, and says why any are missing.

use serde_json::json;

use super::output::Outcome;
use crate::{
    gpu::{Gpu, Survey},
    settings::MiningSettings,
};

fn heading(gpu: &Gpu) -> String {
    let mut facts = vec![gpu.arch.clone(), gpu.driver.clone()];
    if let Some(bytes) = gpu.memory_bytes {
        facts.push(format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)));
    }
    if let Some(address) = &gpu.pci {
        facts.push(format!("at {address}"));
    }
    format!("{}  {}: {}", gpu.index, gpu.name, facts.join(", "))
}

pub(super) fn list(settings: &MiningSettings) -> Outcome {
    let Survey { devices, notes, faults } = Survey::take(settings);
    let mut lines = Vec::new();
    let mut listed = Vec::new();
    for gpu in &devices {
        let paths: Vec<_> = gpu.paths().iter().map(ToString::to_string).collect();
        lines.push(heading(gpu));
        lines.push(format!("   paths: {}", paths.join(", ")));
        if let Some(why) = gpu.lacks_vulkan_int8() {
            lines.push(format!("   no vulkan-int8: {why}"));
        }
        if let Some(caveat) = gpu.caveat() {
            lines.push(format!("   note: {caveat}"));
        }
        if let Some(shortfall) = &gpu.shortfall {
            lines.push(format!("   warning: {shortfall}"));
        }
        let mut entry = json!(gpu);
        entry["paths"] = paths.into();
        entry["caveat"] = json!(gpu.caveat());
        listed.push(entry);
    }
    if devices.is_empty() {
        lines.push("No usable GPU: `--backend auto` takes the CPU.".into());
    }
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    let json = json!({"devices": listed, "notes": notes, "faults": faults});
    Outcome::new(json, lines)
}
