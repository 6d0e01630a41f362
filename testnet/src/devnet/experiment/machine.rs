//! Measures how busy the machine is. On a busy one, blocks wait for a core as well as for a link.

use std::{
    fs,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::devnet::record::MachineLoad;

const SLEEP: Duration = Duration::from_millis(100);
const CPU_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct MachineMonitor {
    /// Dropping it ends the thread.
    running: Sender<()>,
    thread: JoinHandle<MachineLoad>,
}

impl MachineMonitor {
    pub(super) fn start() -> Result<Self> {
        let (running, ended) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let mut load = MachineLoad::default();
            let mut last_cpu = CpuTime::read();
            let mut last_cpu_at = Instant::now();
            loop {
                let slept_at = Instant::now();
                if ended.recv_timeout(SLEEP) != Err(RecvTimeoutError::Timeout) {
                    return load;
                }
                let lateness = slept_at.elapsed().saturating_sub(SLEEP);
                load.late_wake_ups_ms.push(lateness.as_secs_f64() * 1000.0);
                if last_cpu_at.elapsed() >= CPU_INTERVAL {
                    let cpu = CpuTime::read();
                    load.cpu_shares
                        .extend(cpu.zip(last_cpu).map(|(now, last)| now.share_since(last)));
                    last_cpu = cpu;
                    last_cpu_at = Instant::now();
                }
            }
        })?;
        Ok(Self { running, thread })
    }

    pub(super) fn finish(self) -> MachineLoad {
        drop(self.running);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// The ticks of all cores since the machine started.
#[derive(Clone, Copy)]
struct CpuTime {
    all: u64,
    idle: u64,
}

impl CpuTime {
    /// The first line of `/proc/stat` has eight kinds of time. The fourth is idle, and the fifth is
    /// idle while a disk works. The last was taken by other virtual machines, and counts as busy.
    fn read() -> Option<Self> {
        let statistics = fs::read_to_string("/proc/stat").ok()?;
        let ticks = statistics.split_whitespace().skip(1).take(8).map(|ticks| ticks.parse().ok());
        let ticks: Vec<u64> = ticks.collect::<Option<_>>()?;
        Some(Self { all: ticks.iter().sum(), idle: ticks.get(3)? + ticks.get(4)? })
    }

    fn share_since(self, earlier: Self) -> f64 {
        let all = self.all.saturating_sub(earlier.all).max(1);
        1.0 - self.idle.saturating_sub(earlier.idle) as f64 / all as f64
    }
}
