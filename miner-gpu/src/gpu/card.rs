//! Describes one GPU as its drivers show it, and says when two descriptions are of the same card.

use serde::{Deserialize, Serialize};

use super::address::BusAddress;
use crate::{
    engine::Api,
    settings::{GpuPath, MiningSettings},
};

/// The [`Gpu::arch`] of an adapter that DirectX shows.
const DX12: &str = wgpu::Backend::Dx12.to_str();

/// What a card's Vulkan driver offers.
#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct VulkanSupport {
    /// Its number among Vulkan's devices.
    pub ordinal: usize,
    pub driver: String,
    /// The shapes of `vulkan-int8` that it can run, the likeliest to be best first.
    pub shapes: Vec<String>,
    /// Why it has no shapes, if it has none.
    pub lacks: Option<String>,
}

/// One GPU, with what every interface that shows it says of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gpu {
    /// Its number for `--devices`.
    pub index: usize,
    pub name: String,
    /// The first that shows it, of CUDA, HIP, wgpu and Vulkan.
    pub api: Api,
    /// Its number within its API.
    pub ordinal: usize,
    /// Such as `sm_90` or `gfx942`; for wgpu, the graphics API.
    pub arch: String,
    pub driver: String,
    pub pci: Option<String>,
    pub memory_bytes: Option<u64>,
    /// The PCI vendor, where a graphics driver gives it.
    #[serde(skip)]
    pub vendor: u32,
    /// Whether it is part of the processor, where a graphics driver says so.
    #[serde(skip)]
    pub integrated: bool,
    pub software: bool,
    /// Its number among wgpu's adapters, if it is one.
    pub adapter: Option<usize>,
    /// What its Vulkan driver offers, if one shows it.
    pub vulkan: Option<VulkanSupport>,
    /// Why it lacks the path that such a card should have, and what to do about that.
    pub shortfall: Option<String>,
}

impl Gpu {
    pub(crate) fn new(api: Api, ordinal: usize) -> Self {
        Self {
            index: 0,
            name: String::new(),
            api,
            ordinal,
            arch: String::new(),
            driver: String::new(),
            pci: None,
            memory_bytes: None,
            vendor: 0,
            integrated: false,
            software: false,
            adapter: None,
            vulkan: None,
            shortfall: None,
        }
    }

    pub(crate) fn title(&self) -> String {
        format!("GPU {} ({})", self.index, self.name)
    }

    pub(super) fn address(&self) -> Option<BusAddress> {
        BusAddress::parse(self.pci.as_ref()?)
    }

    /// Whether both have a bus address, and it is the same.
    pub(super) fn shares_address_with(&self, other: &Self) -> bool {
        let Some(ours) = self.address() else { return false };
        let Some(theirs) = other.address() else { return false };
        // Under DX12 the domain is always given as zero.
        if self.arch == DX12 || other.arch == DX12 {
            ours.without_domain() == theirs.without_domain()
        } else {
            ours == theirs
        }
    }

    /// Whether a device that some interface lists is this card: by bus address where both have
    /// one, and else by name, which identical cards share.
    pub(crate) fn is_same_card(&self, listed: &Self) -> bool {
        if self.address().is_some() && listed.address().is_some() {
            self.shares_address_with(listed)
        } else {
            self.name == listed.name
        }
    }

    /// The interface that one of its paths goes through.
    pub(crate) fn api_for(&self, gemm: GpuPath) -> Api {
        match gemm {
            GpuPath::Wgpu => Api::Wgpu,
            GpuPath::VulkanInt8 => Api::Vulkan,
            _ => self.api,
        }
    }

    /// The settings of its worker.
    pub(crate) fn settings(&self, settings: &MiningSettings) -> MiningSettings {
        let settings = settings.for_gpu(self.index);
        if self.software { settings.for_software_adapter() } else { settings }
    }

    /// Why it has no `vulkan-int8` path, if it has none.
    pub(crate) fn lacks_vulkan_int8(&self) -> Option<&str> {
        match &self.vulkan {
            Some(support) => support.lacks.as_deref(),
            None => Some("no Vulkan driver shows it"),
        }
    }
}
