//! The paths that reach NVIDIA's and AMD's GPUs through CUDA and HIP. They are written once, over
//! the [`Device`] trait that `cuda` and `hip` implement.

mod bundles;
pub(super) mod cuda;
mod device;
pub(super) mod hip;
mod kernels;
mod layer;
mod libraries;
mod pipeline;
mod plan;
#[cfg(test)]
mod tests;

pub(super) use bundles::Bundle;
pub(super) use device::Device;
pub(super) use libraries::driver_files;
pub(super) use pipeline::NativePipeline;
