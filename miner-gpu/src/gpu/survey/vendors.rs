//! The two vendors that have an interface of their own beside the graphics ones.

use std::{fs, path::Path};

use crate::{engine::Api, gpu::address::BusAddress};

pub(super) struct Vendor {
    /// Its number on the PCI bus.
    pub id: u32,
    pub api: Api,
    /// The variables with which that interface hides cards. Graphics drivers ignore them.
    pub variables: &'static [&'static str],
    /// Its driver in Linux.
    kernel_driver: &'static str,
}

pub(super) const NVIDIA: Vendor = Vendor {
    id: 0x10de,
    api: Api::Cuda,
    variables: &["CUDA_VISIBLE_DEVICES"],
    kernel_driver: "nvidia",
};

pub(super) const AMD: Vendor = Vendor {
    id: 0x1002,
    api: Api::Hip,
    variables: &[
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "CUDA_VISIBLE_DEVICES",
    ],
    kernel_driver: "amdgpu",
};

pub(super) const VENDORS: [Vendor; 2] = [NVIDIA, AMD];

impl Vendor {
    /// The cards that Linux has given to its driver. `drivers` has a folder for each PCI driver.
    pub(super) fn cards_in_kernel(&self, drivers: &Path) -> Vec<BusAddress> {
        let entries =
            fs::read_dir(drivers.join(self.kernel_driver)).into_iter().flatten().flatten();
        entries.filter_map(|entry| BusAddress::parse(entry.file_name().to_str()?)).collect()
    }
}
