//! The names of the ways to reach a GPU and to multiply on it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::settings::GpuPath;

/// The interface through which a GPU was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Api {
    Cuda,
    Hip,
    Wgpu,
}

impl Api {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Wgpu => "wgpu",
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::Wgpu => "wgpu",
        }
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
