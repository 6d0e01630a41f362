//! Refuses flags that are out of range or that contradict each other.

use std::{fmt, ops::RangeInclusive};

use super::{choices::Backend, flags::MiningSettings};
use crate::error::{Error, Result};

/// The largest batch: its widest buffer, of 4096 sums an attempt, has under 2^31 bytes.
pub(crate) const MAX_BATCH: usize = 130_816;

fn check_range<T: PartialOrd + fmt::Display>(
    flag: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    match value {
        Some(value) if !range.contains(&value) => Err(Error::Usage(format!(
            "--{flag} is {value}, and must be from {} to {}",
            range.start(),
            range.end()
        ))),
        _ => Ok(()),
    }
}

impl MiningSettings {
    /// Checks ranges and combinations, without touching a device. Starting a pool also calls this.
    pub fn validate(&self) -> Result<()> {
        check_range("threads", self.threads, 1..=4096)?;
        check_range("batch", self.batch, 1..=MAX_BATCH)?;
        check_range("job-secs", self.job_secs, 0.01..=60.0)?;
        check_range("spot-check", self.spot_check, 0..=256)?;
        check_range("worker-timeout", self.worker_timeout, 0.1..=3600.0)?;
        check_range("gpu-sms", self.gpu_sms, 1..=4096)?;
        check_range("temp-stop", self.temp_stop, 30.0..=120.0)?;
        check_range("temp-start", self.temp_start, 20.0..=120.0)?;
        check_range("max-rate", self.max_rate, 0.1..=1e12)?;
        let usage = |message: String| Err(Error::Usage(message));
        for (flag, values, range) in [
            ("power-limit", &self.power_limit, 10..=5000),
            ("core-clock", &self.core_clock, 100..=10_000),
        ] {
            for &value in values {
                check_range(flag, Some(value), range.clone())?;
            }
            let cards = self.devices.len();
            if values.len() > 1 && cards > 0 && values.len() != cards {
                let count = values.len();
                return usage(format!("--{flag} has {count} values, and --devices names {cards}"));
            }
        }
        if self.temp_start.is_some() && self.temp_start >= self.temp_stop {
            return usage("--temp-start needs a higher --temp-stop".into());
        }
        for (place, device) in self.devices.iter().enumerate() {
            if self.devices[place + 1..].contains(device) {
                return usage(format!("--devices names GPU {device} twice"));
            }
        }
        if self.tile.is_some() && !self.gemm().is_fused() {
            return usage("--tile needs --gemm fused-int8, fused-fp8 or vulkan-int8".into());
        }
        let has_commands = !self.commands()?.is_empty();
        let backend = self.backend();
        if backend == Backend::Exec && !has_commands {
            return usage("--backend exec needs --exec \"COMMAND\"".into());
        }
        if backend != Backend::Exec && has_commands {
            return usage(format!("--exec cannot be used with --backend {backend}"));
        }
        Ok(())
    }
}
