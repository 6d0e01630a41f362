//! Finds out whether another program computes on a card, for `--pause-when-busy`.
//!
//! What counts is load, since a desktop or an idle model server holds a card all day. Only where
//! the driver does not tell each process's load does holding it count.

use std::time::{Duration, Instant, SystemTime};

use nvml_wrapper::error::NvmlError;

use super::nvml::ManagedCard;
use crate::gpu::Gpu;

/// A process that keeps the multiprocessors working for this share of the time is computing.
const BUSY_PERCENT: u32 = 10;

/// The driver is asked at most this often. Each question covers the last two intervals.
const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct OtherPrograms {
    card: ManagedCard,
    /// The latest answer, and when it was given.
    latest: Option<(Option<bool>, Instant)>,
}

impl OtherPrograms {
    /// This process must have opened the card. The error completes a sentence about the card.
    pub(crate) fn watch(gpu: &Gpu) -> Result<Self, String> {
        let card = ManagedCard::open(gpu)?;
        let unlisted = |error| format!("its driver does not list the programs on it: {error}");
        let device = card.device().map_err(unlisted)?;
        let mut holders = device.running_compute_processes().map_err(unlisted)?;
        holders.extend(device.running_graphics_processes().unwrap_or_default());
        if !holders.iter().any(|holder| holder.pid == std::process::id()) {
            return Err("its driver does not show this process, so its own load cannot be told \
                        from others'. A container needs the host's process ids, as with --pid=host"
                .into());
        }
        Ok(Self { card, latest: None })
    }

    /// `None` if the driver does not answer.
    pub(crate) fn are_computing(&mut self) -> Option<bool> {
        if let Some((answer, asked)) = self.latest
            && asked.elapsed() < INTERVAL
        {
            return answer;
        }
        let answer = self.ask().ok();
        self.latest = Some((answer, Instant::now()));
        answer
    }

    fn ask(&self) -> Result<bool, NvmlError> {
        let device = self.card.device()?;
        let own = std::process::id();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let since_us = now.saturating_sub(2 * INTERVAL).as_micros() as u64;
        match device.process_utilization_stats(since_us) {
            Ok(loads) => {
                Ok(loads.iter().any(|load| load.pid != own && load.sm_util >= BUSY_PERCENT))
            }
            // No process has had any load in that time.
            Err(NvmlError::NotFound) => Ok(false),
            Err(_) => {
                Ok(device.running_compute_processes()?.iter().any(|holder| holder.pid != own))
            }
        }
    }
}
