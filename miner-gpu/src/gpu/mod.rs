//! GPUs: finding them, the paths that each has, and opening one.

mod encoding;
mod engine;
mod headroom;
mod monitor;
mod native;
mod pipeline;
mod portable;
mod probe;
mod sensors;
mod soak;
mod survey;

pub(crate) use engine::GpuEngine;
pub(crate) use monitor::open_samples;
use native::{
    Bundle, Device, NativePipeline,
    cuda::{self, Cuda},
    hip::{self, Hip},
};
use pipeline::Pipeline;
pub(crate) use probe::{Operands, Probe, Timing, Workload};
use serde::{Deserialize, Serialize};
pub(crate) use survey::Survey;

use crate::{
    engine::{Api, Candidate, Progress, Status, own_info},
    error::{Error, Result},
    settings::{GpuPath, MiningSettings},
};

impl Api {
    /// Starts the driver. Gives each device that it counts, described if it answers.
    fn list(self) -> Result<Vec<Result<Gpu>>> {
        match self {
            Self::Cuda => cuda::list(),
            Self::Hip => hip::list(),
            Self::Wgpu => Ok(portable::list().into_iter().map(Ok).collect()),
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
            software: false,
            adapter: None,
        }
    }

    pub(crate) fn title(&self) -> String {
        format!("GPU {} ({})", self.index, self.name)
    }

    /// A bus address without its domain, whose width differs between drivers.
    fn slot(&self) -> Option<&str> {
        Some(self.pci.as_ref()?.split_once(':')?.1)
    }

    /// Whether a device that some interface lists is this card.
    fn is(&self, listed: &Self) -> bool {
        match (self.slot(), listed.slot()) {
            // Only wgpu's addresses lack a domain that can be compared.
            (Some(_), Some(_)) if self.api == listed.api => self.pci == listed.pci,
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.name == listed.name,
        }
    }

    /// Its number within an interface now, which may not be what it was when it was found.
    fn ordinal_in(&self, api: Api) -> Result<usize> {
        let before = if api == Api::Wgpu { self.adapter } else { Some(self.ordinal) };
        let listed = api.list()?.into_iter().flatten().filter(|listed| self.is(listed));
        let found =
            listed.map(|listed| listed.ordinal).min_by_key(|&ordinal| Some(ordinal) != before);
        found.ok_or_else(|| {
            let place = self.pci.as_ref().map_or(String::new(), |pci| format!(" at {pci}"));
            Error::NoGpu(format!("{} no longer shows {}{place}", api.title(), self.title()))
        })
    }

    /// The settings of its worker.
    pub(crate) fn settings(&self, args: &MiningSettings) -> MiningSettings {
        args.for_gpu(self.index, self.software)
    }

    /// The kernels that are built for it, as they are embedded.
    pub(crate) fn packed_kernels(&self) -> Option<&'static [u8]> {
        Bundle::for_arch(&self.arch).map(|bundle| bundle.packed)
    }

    /// Every path that it may have, the likeliest to be best first.
    pub(crate) fn paths(&self) -> Vec<Candidate> {
        let plain = |gemm| Candidate { gemm, tile: None };
        let mut paths = Vec::new();
        if let Some(bundle) = Bundle::for_arch(&self.arch) {
            paths.extend(bundle.fused_paths());
            paths.push(plain(GpuPath::BlasInt8));
            paths.extend(bundle.fp8().map(|_| plain(GpuPath::LtFp8)));
            paths.push(plain(GpuPath::Naive));
        }
        paths.extend(self.adapter.map(|_| plain(GpuPath::Wgpu)));
        paths
    }

    /// The paths that the flags allow: never none.
    pub(crate) fn candidates(&self, args: &MiningSettings) -> Result<Vec<Candidate>> {
        if args.gpu_sms.is_some() && (self.api != Api::Cuda || args.gemm() == GpuPath::Wgpu) {
            return Err(Error::Usage(format!(
                "--gpu-sms needs a CUDA path, which {} would not use",
                self.title()
            )));
        }
        let allowed = |path: &Candidate| {
            [GpuPath::Auto, path.gemm].contains(&args.gemm())
                && (args.tile.is_none() || args.tile == path.tile)
                && (args.gpu_sms.is_none() || path.gemm != GpuPath::Wgpu)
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
        args: &MiningSettings,
        progress: Progress,
    ) -> Result<GpuEngine> {
        let api = if candidate.gemm == GpuPath::Wgpu { Api::Wgpu } else { self.api };
        // Each step can take seconds on a cold machine, and silence counts as a hang.
        progress(Status::note(format!("starting the {} driver", api.title())));
        let ordinal = self.ordinal_in(api)?;
        progress(Status::note("opening the device".into()));
        let native = |device: Box<dyn Device>| {
            let missing = || Error::Device(format!("{} has no {candidate} path", self.title()));
            let bundle = Bundle::for_arch(&self.arch).ok_or_else(missing)?;
            NativePipeline::new(device, bundle, candidate, args, progress)
        };
        let pipeline: Box<dyn Pipeline> = match api {
            Api::Cuda => Box::new(native(Box::new(Cuda::open(ordinal, args.gpu_sms)?))?),
            Api::Hip => Box::new(native(Box::new(Hip::open(ordinal)?))?),
            Api::Wgpu => Box::new(portable::PortablePipeline::new(ordinal, args.batch)?),
        };
        progress(Status::note("looking for sensors".into()));
        let info = own_info(api.name(), self.name.clone(), candidate.to_string(), None);
        let mut engine = GpuEngine::new(pipeline, info, args.batch.is_some());
        engine.monitor = monitor::Monitor::start(self, args.gpu_samples.as_deref(), progress)?;
        Ok(engine)
    }
}
