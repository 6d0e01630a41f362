//! `zpu-miner devices`.

use serde_json::json;

use super::output::Outcome;
use crate::{gpu::Survey, settings::MiningSettings};

pub(super) fn list(args: &MiningSettings) -> Outcome {
    let Survey { devices, notes, .. } = Survey::take(args.allow_software);
    let (mut lines, mut listed) = (Vec::new(), Vec::new());
    for gpu in &devices {
        let paths: Vec<_> = gpu.paths().iter().map(ToString::to_string).collect();
        let memory = gpu.memory_bytes.map_or(String::new(), |bytes| {
            format!(", {:.1} GiB", bytes as f64 / f64::from(1 << 30))
        });
        lines.push(format!("{}  {}: {}, {}{memory}", gpu.index, gpu.name, gpu.arch, gpu.driver));
        lines.push(format!("   paths: {}", paths.join(", ")));
        let mut entry = json!(gpu);
        entry["paths"] = paths.into();
        listed.push(entry);
    }
    if devices.is_empty() {
        lines.push("No usable GPU: `--backend auto` takes the CPU.".into());
    }
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    Outcome { lines, json: json!({"devices": listed, "notes": notes}), failure: None }
}
