//! Reads a card's power, temperature, clocks and load, and limits its power and clock.

pub(crate) mod limits;
mod nvml;
pub(crate) mod other_programs;

use std::path::{Path, PathBuf};

use nvml_wrapper::{
    bitmasks::device::ThrottleReasons,
    enum_wrappers::device::{Clock, TemperatureSensor},
};
use serde::Serialize;

use self::nvml::ManagedCard;
use super::Gpu;
use crate::engine::Api;

/// Whatever the card does not report is `None`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(super) struct Reading {
    pub power_w: Option<f64>,
    pub temperature_c: Option<f64>,
    pub fan_percent: Option<u32>,
    pub sm_clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    pub memory_used_bytes: Option<u64>,
    pub utilisation_percent: Option<u32>,
    /// What is holding the clock down, such as `sw_power_cap`.
    pub throttle_reasons: Option<Vec<String>>,
}

pub(super) type Reader = Box<dyn Fn() -> Reading + Send>;

/// NVML for NVIDIA's cards, and the kernel's own files for others on Linux.
pub(super) fn reader(gpu: &Gpu) -> Result<Reader, String> {
    let pci = gpu.pci.clone().ok_or("it is not on a PCI bus")?;
    let folder = Path::new("/sys/bus/pci/devices").join(pci);
    if gpu.api != Api::Cuda
        && let Some(sensors) = hwmon(&folder)
    {
        return Ok(Box::new(move || from_files(&folder, &sensors)));
    }
    let card = ManagedCard::open(gpu).map_err(|why| match gpu.api {
        Api::Cuda => why,
        _ => "its driver has no sensors".into(),
    })?;
    Ok(Box::new(move || card.device().map(|device| from_nvml(&device)).unwrap_or_default()))
}

fn from_nvml(card: &nvml_wrapper::Device) -> Reading {
    let names = |reasons: ThrottleReasons| {
        reasons.iter_names().map(|(name, _)| name.to_lowercase()).collect()
    };
    Reading {
        power_w: card.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
        temperature_c: card.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
        fan_percent: card.fan_speed(0).ok(),
        sm_clock_mhz: card.clock_info(Clock::SM).ok(),
        memory_clock_mhz: card.clock_info(Clock::Memory).ok(),
        memory_used_bytes: card.memory_info().ok().map(|memory| memory.used),
        utilisation_percent: card.utilization_rates().ok().map(|rates| rates.gpu),
        throttle_reasons: card.current_throttle_reasons().ok().map(names),
    }
}

fn hwmon(card: &Path) -> Option<PathBuf> {
    Some(std::fs::read_dir(card.join("hwmon")).ok()?.next()?.ok()?.path())
}

/// The files hold microwatts, thousandths of a degree, hertz, and a fan's duty out of 255.
fn from_files(card: &Path, sensors: &Path) -> Reading {
    let number = |file: PathBuf| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    let sensor = |names: &[&str]| names.iter().find_map(|name| number(sensors.join(name)));
    let megahertz = |name| sensor(&[name]).map(|hertz| (hertz / 1_000_000) as u32);
    Reading {
        power_w: sensor(&["power1_average", "power1_input"]).map(|power| power as f64 / 1e6),
        temperature_c: sensor(&["temp1_input", "temp2_input"]).map(|heat| heat as f64 / 1e3),
        fan_percent: sensor(&["pwm1"]).map(|duty| (duty as f64 / 2.55).round() as u32),
        sm_clock_mhz: megahertz("freq1_input"),
        memory_clock_mhz: megahertz("freq2_input"),
        memory_used_bytes: number(card.join("mem_info_vram_used")),
        utilisation_percent: number(card.join("gpu_busy_percent")).map(|busy| busy as u32),
        throttle_reasons: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_files_are_read_in_their_units() {
        let card = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(card.path().join("hwmon/hwmon7")).unwrap();
        for (file, text) in [
            ("hwmon/hwmon7/power1_input", "612500000\n"),
            ("hwmon/hwmon7/temp2_input", "71000\n"),
            ("hwmon/hwmon7/freq1_input", "2100000000\n"),
            ("hwmon/hwmon7/freq2_input", "N/A\n"),
            ("hwmon/hwmon7/pwm1", "153\n"),
            ("gpu_busy_percent", "99\n"),
        ] {
            std::fs::write(card.path().join(file), text).unwrap();
        }
        let reading = from_files(card.path(), &hwmon(card.path()).unwrap());
        assert_eq!((reading.power_w, reading.temperature_c), (Some(612.5), Some(71.0)));
        assert_eq!(reading.fan_percent, Some(60));
        assert_eq!((reading.sm_clock_mhz, reading.memory_clock_mhz), (Some(2100), None));
        assert_eq!((reading.memory_used_bytes, reading.utilisation_percent), (None, Some(99)));
    }
}
