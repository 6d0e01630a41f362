//! GPUs: finding them, the paths that each has, and opening one.

pub(crate) mod choose;
mod encoding;
mod engine;
pub(crate) mod fingerprint;
mod headroom;
mod monitor;
mod native;
mod pipeline;
mod portable;
mod sensors;
mod survey;

use std::fmt;

pub(crate) use engine::GpuEngine;
pub(crate) use monitor::open_samples;
use native::{Bundle, NativePipeline, cuda::Cuda, hip::Hip};
use pipeline::Pipeline;
use serde::{Deserialize, Serialize};
pub(crate) use survey::Survey;

use crate::{
    args::{Gemm, MiningArgs},
    engine::{Progress, own_info},
    error::{Error, Result},
};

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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gpu {
    /// Its number for `--devices`.
    pub index: usize,
    pub name: String,
    pub api: Api,
    /// Its number within its API.
    pub ordinal: usize,
    /// Such as `sm_90` or `gfx942`; for wgpu, the graphics API.
    pub arch: String,
    pub driver: String,
    pub pci: Option<String>,
    pub memory_bytes: Option<u64>,
    /// The PCI vendor, where wgpu gives it.
    #[serde(skip)]
    pub vendor: u32,
    pub software: bool,
    /// Its number among wgpu's adapters, if it is one.
    pub adapter: Option<usize>,
}

/// A path, with a tile shape if it has several.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub gemm: Gemm,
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

impl Gpu {
    fn new(api: Api, ordinal: usize) -> Self {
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
            software: false,
            adapter: None,
        }
    }

    pub(crate) fn title(&self) -> String {
        format!("GPU {} ({})", self.index, self.name)
    }

    /// Every path that it may have, the likeliest to be best first.
    pub(crate) fn paths(&self) -> Vec<Candidate> {
        let plain = |gemm| Candidate { gemm, tile: None };
        let mut paths = Vec::new();
        if let Some(bundle) = Bundle::for_arch(&self.arch) {
            let tiles = bundle.tiles().into_iter();
            paths.extend(
                tiles.map(|kernel| Candidate {
                    gemm: Gemm::FusedInt8,
                    tile: Some(kernel.tile_name()),
                }),
            );
            paths.push(plain(Gemm::BlasInt8));
            paths.extend(bundle.fp8().map(|_| plain(Gemm::LtFp8)));
            paths.push(plain(Gemm::Naive));
        }
        paths.extend(self.adapter.map(|_| plain(Gemm::Wgpu)));
        paths
    }

    /// The paths that the flags allow: never none.
    pub(crate) fn candidates(&self, args: &MiningArgs) -> Result<Vec<Candidate>> {
        if args.gpu_sms.is_some() && (self.api != Api::Cuda || args.gemm() == Gemm::Wgpu) {
            return Err(Error::Usage(format!(
                "--gpu-sms needs a CUDA path, which {} would not use",
                self.title()
            )));
        }
        let allowed = |path: &Candidate| {
            [Gemm::Auto, path.gemm].contains(&args.gemm())
                && (args.tile.is_none() || args.tile == path.tile)
                && (args.gpu_sms.is_none() || path.gemm != Gemm::Wgpu)
        };
        let (candidates, others): (Vec<_>, Vec<_>) = self.paths().into_iter().partition(allowed);
        if candidates.is_empty() {
            let asked = Candidate { gemm: args.gemm(), tile: args.tile.clone() };
            let others: Vec<_> = others.iter().map(ToString::to_string).collect();
            return Err(Error::NoGpu(format!(
                "{} has no {asked} path; it has {}",
                self.title(),
                others.join(", ")
            )));
        }
        Ok(candidates)
    }

    /// Opens it on one of its paths, unchecked, for this thread.
    pub(crate) fn open(
        &self,
        candidate: &Candidate,
        args: &MiningArgs,
        progress: Progress,
    ) -> Result<GpuEngine> {
        let (api, pipeline): (_, Box<dyn Pipeline>) =
            match (candidate.gemm, self.adapter, Bundle::for_arch(&self.arch)) {
                (Gemm::Wgpu, Some(adapter), _) => {
                    (Api::Wgpu, Box::new(portable::PortablePipeline::new(adapter, args.batch)?))
                }
                (_, _, Some(bundle)) if self.api == Api::Cuda => {
                    let device = Box::new(Cuda::open(self.ordinal, args.gpu_sms)?);
                    (
                        self.api,
                        Box::new(NativePipeline::new(device, bundle, candidate, args, progress)?),
                    )
                }
                (_, _, Some(bundle)) => {
                    let device = Box::new(Hip::open(self.ordinal)?);
                    (
                        self.api,
                        Box::new(NativePipeline::new(device, bundle, candidate, args, progress)?),
                    )
                }
                _ => {
                    return Err(Error::Device(format!("{} has no {candidate} path", self.title())));
                }
            };
        let info = own_info(api.name(), self.name.clone(), candidate.to_string(), None);
        let mut engine = GpuEngine::new(pipeline, info, args.batch.is_some());
        engine.monitor = monitor::Monitor::start(self, args.gpu_samples.as_deref(), progress)?;
        Ok(engine)
    }
}
