//! What a running node uses of the machine, as Linux tells it.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use zpu_testnet::Node;

fn status_field(node: &Node, name: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", node.pid()))?;
    let line = status.lines().find_map(|line| line.strip_prefix(name));
    let number = line.and_then(|line| line.split_whitespace().next());
    Ok(number.with_context(|| format!("the node has ended. {}", node.log_ending()))?.parse()?)
}

/// Its resident memory.
pub(crate) fn memory_mb(node: &Node) -> Result<f64> {
    Ok(status_field(node, "VmRSS:")? * 1024.0 / 1e6)
}

pub(crate) fn threads(node: &Node) -> Result<f64> {
    status_field(node, "Threads:")
}

/// The processor time that it has had, which other load on the machine hardly changes.
pub(crate) fn cpu_ms(node: &Node) -> Result<f64> {
    const MS_PER_TICK: f64 = 10.0;
    let stat = fs::read_to_string(format!("/proc/{}/stat", node.pid()))?;
    let (_, after_name) = stat.rsplit_once(')').context("the process has no name")?;
    let mut ticks = 0.0;
    // The fields utime and stime.
    for field in after_name.split_whitespace().skip(11).take(2) {
        ticks += field.parse::<f64>()?;
    }
    Ok(ticks * MS_PER_TICK)
}

fn is_table(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sst")
}

/// Its open files, but for the database's tables, of which RocksDB holds a fixed number at most.
pub(crate) fn open_files(node: &Node) -> Result<f64> {
    let mut count = 0.0;
    for file in fs::read_dir(format!("/proc/{}/fd", node.pid()))? {
        if fs::read_link(file?.path()).is_ok_and(|target| !is_table(&target)) {
            count += 1.0;
        }
    }
    Ok(count)
}

/// What a folder and those below it hold.
#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) files: f64,
    pub(crate) mb: f64,
}

impl Disk {
    pub(crate) fn of(node: &Node) -> Self {
        let mut disk = Self::default();
        disk.add(&node.launch().chain_folder());
        disk
    }

    /// A file may vanish meanwhile.
    fn add(&mut self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                self.add(&entry.path());
                continue;
            }
            self.files += 1.0;
            // RocksDB's diagnostic logs grow to a limit of their own, of 8 MiB.
            if !entry.file_name().to_string_lossy().starts_with("LOG") {
                self.mb += metadata.len() as f64 / 1e6;
            }
        }
    }
}
