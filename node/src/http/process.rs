//! The metrics of the process itself, under the names that Prometheus's own clients use.

use std::fs;

use prometheus_client::{
    metrics::{counter::ConstCounter, gauge::ConstGauge, info::Info},
    registry::Registry,
};

use crate::{clock, system::file_limit};

/// Linux gives processor time to programs in hundredths of a second, whatever its own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

/// Memory, processor time and open files are known only on Linux.
pub(super) fn metrics() -> Registry {
    let mut registry = Registry::default();
    let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
    registry.register("zpu_build", "The node's version", version);
    if let Some(seconds) = cpu_seconds() {
        registry.register("process_cpu_seconds", "Processor time", ConstCounter::new(seconds));
    }
    let now = clock::now();
    let start = now.unix_ms.saturating_sub(now.steady_ms) / 1000;
    let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
    for (name, help, value) in [
        ("start_time_seconds", "When the node started, since 1970", Some(start as f64)),
        ("resident_memory_bytes", "Its memory, without its workers'", resident_bytes()),
        ("open_fds", "Open files and connections", open_files),
        ("max_fds", "The limit on those", Some(file_limit() as f64)),
    ] {
        if let Some(value) = value {
            registry.register(format!("process_{name}"), help, ConstGauge::new(value));
        }
    }
    registry
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The second field is the program's name in brackets, and the times are the 14th and 15th.
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = after_name.split_whitespace().skip(11);
    let user: f64 = fields.next()?.parse().ok()?;
    let system: f64 = fields.next()?.parse().ok()?;
    Some((user + system) / TICKS_PER_SECOND)
}

fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(size.trim().parse::<f64>().ok()? * 1024.0)
}
