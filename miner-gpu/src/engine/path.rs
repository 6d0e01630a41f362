//! The names of the ways to reach a GPU and to multiply on it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::settings::GpuPath;

/// An interface through which GPUs are found and opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Api {
    Cuda,
    Hip,
    Wgpu,
    Vulkan,
}

impl Api {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Wgpu => "wgpu",
            Self::Vulkan => "vulkan",
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::Wgpu => "wgpu",
            Self::Vulkan => "Vulkan",
        }
    }

    /// Whether it is a vendor's own, which obeys the variables that hide cards.
    pub(crate) fn is_native(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip)
    }
}

/// A path, with a tile shape if it has several.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub gemm: GpuPath,
    pub tile: Option<String>,
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tile {
            Some(tile) => f.pad(&format!("{} {tile}", self.gemm)),
            None => self.gemm.fmt(f),
        }
    }
}
