//! The values that `--backend` and `--gemm` take.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// What does the mining.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// The GPUs if there are any, else the CPU
    Auto,
    /// The CPU
    Cpu,
    /// The GPUs; having none is an error
    Gpu,
    /// The outside workers named by --exec
    Exec,
}

/// How a GPU multiplies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GpuPath {
    /// The fastest path that is exact on the device
    Auto,
    /// Tensor-core kernel with requantization fused in; needs only the driver
    FusedInt8,
    /// The same on FP8 tensor cores, for cards whose int8 is cut down
    FusedFp8,
    /// cuBLAS or hipBLAS, int8
    #[value(alias = "int8")]
    #[serde(alias = "int8")]
    BlasInt8,
    /// cuBLASLt or hipBLASLt, FP8
    #[value(alias = "fp8")]
    #[serde(alias = "fp8")]
    LtFp8,
    /// Cooperative matrices on Vulkan, with requantization fused in
    VulkanInt8,
    /// Plain integer kernel; needs only the driver
    Naive,
    /// Compute shaders on Metal, Vulkan or DX12
    Wgpu,
}

impl GpuPath {
    /// Whether it is one of our tensor-core kernels, which come in several shapes.
    pub(crate) fn is_fused(self) -> bool {
        matches!(self, Self::FusedInt8 | Self::FusedFp8 | Self::VulkanInt8)
    }
}

fn write_value(value: &impl ValueEnum, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    value.to_possible_value().map_or(Ok(()), |value| f.pad(value.get_name()))
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_value(self, f)
    }
}

impl fmt::Display for GpuPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_value(self, f)
    }
}
