//! Opens one card in NVML, NVIDIA's management library, which reads its sensors and sets its
//! limits.

use std::path::PathBuf;

use nvml_wrapper::{Device, Nvml, error::NvmlError};

use crate::gpu::{Gpu, native::driver_files};

pub(super) struct ManagedCard {
    nvml: Nvml,
    pci: String,
}

impl ManagedCard {
    /// The error completes a sentence about the card.
    pub(super) fn open(gpu: &Gpu) -> Result<Self, String> {
        let pci = gpu.pci.clone().ok_or("it is not on a PCI bus")?;
        let name = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };
        let open = |file: &PathBuf| Nvml::builder().lib_path(file.as_os_str()).init().ok();
        // The last try is by the name without a version, and gives the reason for the failure.
        let nvml = driver_files(&[name]).iter().find_map(open).map_or_else(Nvml::init, Ok);
        let nvml = nvml.map_err(|error| {
            format!("that takes an NVIDIA card and its driver's NVML, which did not load: {error}")
        })?;
        let card = Self { nvml, pci };
        card.device().map_err(|error| format!("NVIDIA's NVML does not know it: {error}"))?;
        Ok(card)
    }

    pub(super) fn device(&self) -> Result<Device<'_>, NvmlError> {
        self.nvml.device_by_pci_bus_id(self.pci.as_str())
    }
}
