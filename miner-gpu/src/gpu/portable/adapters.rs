//! Lists the adapters that wgpu finds, and describes each as a GPU.

use wgpu::{AdapterInfo, Backend, Backends, DeviceType};

use crate::{engine::Api, gpu::Gpu};

/// Every adapter of the platform's own graphics API, so that no card is listed twice.
pub(super) fn adapters() -> Vec<wgpu::Adapter> {
    let list = |backends| {
        let settings = wgpu::InstanceDescriptor {
            backends,
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        };
        pollster::block_on(wgpu::Instance::new(settings).enumerate_adapters(backends))
    };
    let mut lists = [Backends::METAL, Backends::VULKAN, Backends::DX12].into_iter().map(list);
    lists.find(|adapters| !adapters.is_empty()).unwrap_or_default()
}

/// The adapters, software ones included.
pub(crate) fn list() -> Vec<Gpu> {
    let adapters: Vec<_> = adapters().iter().map(wgpu::Adapter::get_info).collect();
    describe(&adapters)
}

pub(crate) fn describe(adapters: &[AdapterInfo]) -> Vec<Gpu> {
    let describe_one = |(ordinal, info): (usize, &AdapterInfo)| Gpu {
        name: info.name.clone(),
        arch: info.backend.to_string(),
        driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
        pci: bus_address(info, adapters),
        vendor: info.vendor,
        integrated: info.device_type == DeviceType::IntegratedGpu,
        software: info.device_type == DeviceType::Cpu,
        adapter: Some(ordinal),
        ..Gpu::new(Api::Wgpu, ordinal)
    };
    adapters.iter().enumerate().map(describe_one).collect()
}

/// Under DX12, wgpu looks an address up by the card's model, and so gives identical cards that of
/// the first. Those get none.
fn bus_address(info: &AdapterInfo, adapters: &[AdapterInfo]) -> Option<String> {
    let address = &info.device_pci_bus_id;
    let sharing = adapters.iter().filter(|other| other.device_pci_bus_id == *address).count();
    if address.is_empty() || (info.backend == Backend::Dx12 && sharing > 1) {
        return None;
    }
    Some(address.to_lowercase())
}
