//! The `vulkan-int8` path: a card's matrix units through `VK_KHR_cooperative_matrix`, for any
//! vendor's Vulkan driver. See `docs/vulkan.md`.

mod adapter;
mod buffer;
mod device;
mod hashing;
mod layer;
mod pipeline;
mod shader;
#[cfg(test)]
mod tests;
mod tiling;

use adapter::Adapter;
pub(super) use layer::SPIRV;
pub(super) use pipeline::VulkanPipeline;

use super::{
    card::{Gpu, VulkanSupport},
    headroom::Memory,
};
use crate::{engine::Api, error::Result};

/// Each device that Vulkan's drivers show, described if it answers.
pub(super) fn list() -> Result<Vec<Result<Gpu>>> {
    let adapters = Adapter::all()?.into_iter().enumerate();
    Ok(adapters.map(|(ordinal, adapter)| describe(ordinal, adapter)).collect())
}

fn describe(ordinal: usize, adapter: Adapter) -> Result<Gpu> {
    let mut support = VulkanSupport { ordinal, driver: adapter.driver(), ..Default::default() };
    match adapter.shapes()? {
        Ok(shapes) => support.shapes = shapes.into_iter().map(|shape| shape.name).collect(),
        Err(why) => support.lacks = Some(why),
    }
    Ok(Gpu {
        name: adapter.name(),
        arch: "vulkan".into(),
        driver: support.driver.clone(),
        pci: adapter.bus_address()?,
        memory_bytes: Some(adapter.memory()?.total),
        vendor: adapter.properties().vendor_id,
        integrated: adapter.is_integrated(),
        software: adapter.is_software(),
        vulkan: Some(support),
        ..Gpu::new(Api::Vulkan, ordinal)
    })
}

/// How much memory one of those devices has, and how much of it is free at this moment.
pub(super) fn memory(ordinal: usize) -> Result<Memory> {
    Adapter::nth(ordinal)?.memory()
}
