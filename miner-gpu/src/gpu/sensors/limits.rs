//! Sets a card's power limit and core clock, and puts them back.

use nvml_wrapper::{enums::device::GpuLockedClocksSetting, error::NvmlError};
use serde::{Deserialize, Serialize};

use super::nvml::ManagedCard;
use crate::gpu::Gpu;

/// What `--power-limit` and `--core-clock` ask of one card.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub power_w: Option<u32>,
    pub core_mhz: Option<u32>,
}

/// Limits that are in force until this is dropped.
pub(crate) struct Applied {
    card: ManagedCard,
    /// The power limit to go back to, if it was changed.
    former_milliwatts: Option<u32>,
    is_clock_locked: bool,
}

impl Limits {
    /// Sets those that can be set, and says why not for each of the others.
    pub(crate) fn apply(self, gpu: &Gpu) -> (Option<Applied>, Vec<String>) {
        let card = match ManagedCard::open(gpu) {
            Ok(card) => card,
            Err(why) => return (None, self.refused(&why)),
        };
        let mut applied = Applied { card, former_milliwatts: None, is_clock_locked: false };
        let mut refusals = Vec::new();
        if let Some(watts) = self.power_w
            && let Err(why) = applied.limit_power(watts)
        {
            refusals.extend(Self { core_mhz: None, ..self }.refused(&why));
        }
        if let Some(megahertz) = self.core_mhz
            && let Err(why) = applied.lock_clock(megahertz)
        {
            refusals.extend(Self { power_w: None, ..self }.refused(&why));
        }
        (Some(applied), refusals)
    }

    /// A warning for each limit that it is not enforced, for this reason.
    pub(crate) fn refused(self, why: &str) -> Vec<String> {
        let power = self.power_w.map(|watts| format!("--power-limit {watts}"));
        let clock = self.core_mhz.map(|megahertz| format!("--core-clock {megahertz}"));
        let flags = power.into_iter().chain(clock);
        flags.map(|flag| format!("{flag} is not enforced, as {why}")).collect()
    }
}

fn explain(error: NvmlError) -> String {
    match error {
        NvmlError::NoPermission => "only root or an administrator may set it".into(),
        NvmlError::NotSupported => "this card does not offer it".into(),
        other => format!("NVML refused it: {other}"),
    }
}

impl Applied {
    fn limit_power(&mut self, watts: u32) -> Result<(), String> {
        let mut device = self.card.device().map_err(explain)?;
        let allowed = device.power_management_limit_constraints().map_err(explain)?;
        let milliwatts = watts.saturating_mul(1000);
        if !(allowed.min_limit..=allowed.max_limit).contains(&milliwatts) {
            let least = allowed.min_limit.div_ceil(1000);
            let most = allowed.max_limit / 1000;
            return Err(format!("this card takes {least} to {most} W"));
        }
        let former = device.power_management_limit().map_err(explain)?;
        device.set_power_management_limit(milliwatts).map_err(explain)?;
        self.former_milliwatts = Some(former);
        Ok(())
    }

    fn lock_clock(&mut self, megahertz: u32) -> Result<(), String> {
        let clocks =
            GpuLockedClocksSetting::Numeric { min_clock_mhz: megahertz, max_clock_mhz: megahertz };
        self.card
            .device()
            .and_then(|mut device| device.set_gpu_locked_clocks(clocks))
            .map_err(explain)?;
        self.is_clock_locked = true;
        Ok(())
    }
}

impl Drop for Applied {
    fn drop(&mut self) {
        // NVML cannot tell whether the clock was locked before, so it is left free.
        if self.is_clock_locked
            && let Err(error) =
                self.card.device().and_then(|mut device| device.reset_gpu_locked_clocks())
        {
            tracing::warn!("the core clock is still locked: {error}. `nvidia-smi -rgc` frees it");
        }
        if let Some(former) = self.former_milliwatts
            && let Err(error) =
                self.card.device().and_then(|mut device| device.set_power_management_limit(former))
        {
            let watts = former / 1000;
            tracing::warn!("the power limit is not back: {error}. Run `nvidia-smi -pl {watts}`");
        }
    }
}
