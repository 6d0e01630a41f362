//! Lists the paths that a GPU has, and those of them that the flags allow.

use std::hash::Hash;

use super::{card::Gpu, native::Bundle, vulkan};
use crate::{
    engine::{Api, Candidate},
    error::{Error, Result},
    settings::{GpuPath, MiningSettings},
};

impl Gpu {
    pub(super) fn bundle(&self) -> Option<&'static Bundle> {
        Bundle::for_card(&self.arch, &self.name)
    }

    /// What its owner should know if no kernel was tuned for it.
    pub(crate) fn caveat(&self) -> Option<&'static str> {
        self.bundle()?.caveat()
    }

    /// The kernels that are embedded for it, with the Vulkan driver that compiles some of them.
    pub(crate) fn packed_kernels(&self) -> impl Hash {
        let bundle = self.bundle().map(|bundle| bundle.packed);
        let shader = self.vulkan.as_ref().map(|support| (vulkan::SPIRV, &support.driver));
        (bundle, shader)
    }

    /// Every path that it may have, the likeliest to be best first.
    pub(crate) fn paths(&self) -> Vec<Candidate> {
        let plain = |gemm| Candidate { gemm, tile: None };
        let mut paths = Vec::new();
        if let Some(bundle) = self.bundle() {
            paths.extend(bundle.fused_paths());
            paths.push(plain(GpuPath::BlasInt8));
            if bundle.fp8().is_some() {
                paths.push(plain(GpuPath::LtFp8));
            }
            paths.push(plain(GpuPath::Naive));
        }
        for shape in self.vulkan.iter().flat_map(|vulkan| &vulkan.shapes) {
            paths.push(Candidate { gemm: GpuPath::VulkanInt8, tile: Some(shape.clone()) });
        }
        if self.adapter.is_some() {
            paths.push(plain(GpuPath::Wgpu));
        }
        paths
    }

    /// The paths that the flags allow. It fails rather than return none.
    pub(crate) fn candidates(&self, settings: &MiningSettings) -> Result<Vec<Candidate>> {
        if settings.gpu_sms.is_some() && self.api_for(settings.gemm()) != Api::Cuda {
            return Err(Error::Usage(format!(
                "--gpu-sms needs a CUDA path, which {} would not use",
                self.title()
            )));
        }
        let allowed = |path: &Candidate| {
            let suits_gemm = settings.gemm() == GpuPath::Auto || settings.gemm() == path.gemm;
            let suits_tile = settings.tile.is_none() || settings.tile == path.tile;
            let suits_sms = settings.gpu_sms.is_none() || self.api_for(path.gemm) == Api::Cuda;
            suits_gemm && suits_tile && suits_sms
        };
        let (candidates, others): (Vec<_>, Vec<_>) = self.paths().into_iter().partition(allowed);
        if candidates.is_empty() {
            let asked = Candidate { gemm: settings.gemm(), tile: settings.tile.clone() };
            let others: Vec<_> = others.iter().map(ToString::to_string).collect();
            let why = match self.lacks_vulkan_int8() {
                Some(why) if asked.gemm == GpuPath::VulkanInt8 => format!(", as {why}"),
                _ => String::new(),
            };
            return Err(Error::NoGpu(format!(
                "{} has no {asked} path{why}; it has {}",
                self.title(),
                others.join(", ")
            )));
        }
        Ok(candidates)
    }
}
