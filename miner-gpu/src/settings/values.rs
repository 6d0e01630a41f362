//! The value of each setting once its default is filled in, and the time limits that follow.

use std::time::Duration;

use super::{
    choices::{Backend, GpuPath},
    flags::MiningSettings,
};
use crate::{
    error::{Error, Result},
    size::ByteSize,
};

/// The default of `--worker-timeout`, in seconds.
const WORKER_TIMEOUT: f64 = 20.0;

/// A driver or a library gets this many timeouts to start, which is 120 s by default. Without
/// persistence mode, NVIDIA's driver starts every card of the machine for each new process.
const TIMEOUTS_TO_START: u32 = 6;

impl MiningSettings {
    /// The back end. Naming workers, GPUs or a GPU path settles what `auto` means.
    pub(crate) fn backend(&self) -> Backend {
        match self.backend.unwrap_or(Backend::Auto) {
            Backend::Auto if !self.exec.is_empty() => Backend::Exec,
            Backend::Auto if !self.devices.is_empty() || self.gemm() != GpuPath::Auto => {
                Backend::Gpu
            }
            backend => backend,
        }
    }

    /// Each `--exec`, split into words.
    pub(crate) fn commands(&self) -> Result<Vec<Vec<String>>> {
        // On Windows a backslash is part of a path, and escapes nothing.
        let backslash = if cfg!(windows) { "/" } else { "\\" };
        let split = |command: &String| match shlex::split(&command.replace('\\', backslash)) {
            None => Err(Error::Usage(format!("--exec `{command}` has an unclosed quote"))),
            Some(words) if words.is_empty() => Err(Error::Usage("--exec is empty".into())),
            Some(mut words) => {
                let program = zpu_support::file::expand_home(words[0].clone().into());
                words[0] = program.to_string_lossy().into();
                Ok(words)
            }
        };
        self.exec.iter().map(split).collect()
    }

    /// The settings of the worker for the GPU with this number.
    pub(crate) fn for_gpu(&self, index: usize) -> Self {
        Self {
            backend: Some(Backend::Gpu),
            devices: vec![index],
            // Another process keeps these in force.
            power_limit: Vec::new(),
            core_clock: Vec::new(),
            ..self.clone()
        }
    }

    /// These settings with a longer default timeout. A software adapter is a thousand times slower
    /// than a card, and shares the CPU.
    pub(crate) fn for_software_adapter(mut self) -> Self {
        self.worker_timeout.get_or_insert(10.0 * WORKER_TIMEOUT);
        self
    }

    /// The flags that were given and that act only on a card.
    pub(crate) fn card_flags(&self) -> Vec<&'static str> {
        let mut flags = Vec::new();
        if self.pauses_when_busy() {
            flags.push("--pause-when-busy");
        }
        if !self.power_limit.is_empty() {
            flags.push("--power-limit");
        }
        if !self.core_clock.is_empty() {
            flags.push("--core-clock");
        }
        flags
    }

    /// Whether the flags neither name a GPU path nor rule one out.
    pub(crate) fn allows_any_path(&self) -> bool {
        self.gemm() == GpuPath::Auto && self.avoid_gemm.is_empty()
    }

    pub(crate) fn pauses_when_busy(&self) -> bool {
        self.pause_when_busy == Some(true)
    }

    pub(crate) fn headroom(&self) -> ByteSize {
        self.headroom.unwrap_or(ByteSize(2 << 30))
    }

    pub(crate) fn gemm(&self) -> GpuPath {
        self.gemm.unwrap_or(GpuPath::Auto)
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub(crate) fn job_time(&self) -> Duration {
        Duration::from_secs_f64(self.job_secs.unwrap_or(0.5))
    }

    pub(crate) fn spot_check(&self) -> usize {
        self.spot_check.unwrap_or(2)
    }

    /// How long a reply may take when jobs last as long as `--job-secs` asks.
    pub(crate) fn reply_timeout(&self) -> Duration {
        self.reply_timeout_for(self.job_time())
    }

    /// How long a reply may take when jobs are planned to last `job_time`. A job may take four
    /// times as long as planned before `--worker-timeout` starts to count.
    pub(crate) fn reply_timeout_for(&self, job_time: Duration) -> Duration {
        self.worker_timeout() + 4 * job_time
    }

    /// How long a worker may be silent while it starts a driver or a vendor's library.
    pub(crate) fn driver_start_timeout(&self) -> Duration {
        self.reply_timeout().max(TIMEOUTS_TO_START * self.worker_timeout())
    }

    fn worker_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.worker_timeout.unwrap_or(WORKER_TIMEOUT))
    }
}
