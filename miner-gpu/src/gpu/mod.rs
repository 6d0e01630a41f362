//! GPUs: finding them, the paths that each has, and opening one.

mod encoding;
mod engine;
mod headroom;
mod monitor;
mod native;
mod pipeline;
mod portable;
mod probe;
pub(crate) mod sensors;
mod soak;
mod survey;
mod vulkan;

use std::hash::Hash;

pub(crate) use engine::GpuEngine;
pub(crate) use monitor::open_samples;
use native::{
    Bundle, Device, NativePipeline,
    cuda::{self, Cuda},
    hip::{self, Hip},
};
use pipeline::Pipeline;
use portable::PortablePipeline;
pub(crate) use probe::{Operands, Probe, Timing, Workload};
use serde::{Deserialize, Serialize};
use survey::BusAddress;
pub(crate) use survey::Survey;
use vulkan::{VulkanPipeline, VulkanSupport};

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
            Self::Vulkan => vulkan::list(),
        }
    }
}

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

    fn address(&self) -> Option<BusAddress> {
        BusAddress::parse(self.pci.as_ref()?)
    }

    /// Whether both have a bus address, and it is the same.
    fn shares_address_with(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (self.address(), other.address()) else { return false };
        // Under DX12 the domain is always given as zero.
        if self.arch == portable::DX12 || other.arch == portable::DX12 {
            ours.without_domain() == theirs.without_domain()
        } else {
            ours == theirs
        }
    }

    /// Whether a device that some interface lists is this card: by bus address where both have
    /// one, and else by name, which identical cards share.
    pub(crate) fn is(&self, listed: &Self) -> bool {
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

    /// Its number within an interface now, which may not be what it was when it was found.
    fn ordinal_in(&self, api: Api) -> Result<usize> {
        let before = match api {
            Api::Cuda | Api::Hip => Some(self.ordinal),
            Api::Wgpu => self.adapter,
            Api::Vulkan => self.vulkan.as_ref().map(|vulkan| vulkan.ordinal),
        };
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

    fn bundle(&self) -> Option<&'static Bundle> {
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

    /// Why it has no `vulkan-int8` path, if it has none.
    pub(crate) fn lacks_vulkan_int8(&self) -> Option<&str> {
        match &self.vulkan {
            Some(support) => support.lacks.as_deref(),
            None => Some("no Vulkan driver shows it"),
        }
    }

    /// Every path that it may have, the likeliest to be best first.
    pub(crate) fn paths(&self) -> Vec<Candidate> {
        let plain = |gemm| Candidate { gemm, tile: None };
        let mut paths = Vec::new();
        if let Some(bundle) = self.bundle() {
            paths.extend(bundle.fused_paths());
            paths.push(plain(GpuPath::BlasInt8));
            paths.extend(bundle.fp8().map(|_| plain(GpuPath::LtFp8)));
            paths.push(plain(GpuPath::Naive));
        }
        for shape in self.vulkan.iter().flat_map(|vulkan| &vulkan.shapes) {
            paths.push(Candidate { gemm: GpuPath::VulkanInt8, tile: Some(shape.clone()) });
        }
        paths.extend(self.adapter.map(|_| plain(GpuPath::Wgpu)));
        paths
    }

    /// The paths that the flags allow: never none.
    pub(crate) fn candidates(&self, args: &MiningSettings) -> Result<Vec<Candidate>> {
        if args.gpu_sms.is_some() && self.api_for(args.gemm()) != Api::Cuda {
            return Err(Error::Usage(format!(
                "--gpu-sms needs a CUDA path, which {} would not use",
                self.title()
            )));
        }
        let allowed = |path: &Candidate| {
            [GpuPath::Auto, path.gemm].contains(&args.gemm())
                && (args.tile.is_none() || args.tile == path.tile)
                && (args.gpu_sms.is_none() || self.api_for(path.gemm) == Api::Cuda)
        };
        let (candidates, others): (Vec<_>, Vec<_>) = self.paths().into_iter().partition(allowed);
        if candidates.is_empty() {
            let asked = Candidate { gemm: args.gemm(), tile: args.tile.clone() };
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

    /// Opens it on one of its paths, unchecked, for this thread.
    pub(crate) fn open(
        &self,
        candidate: &Candidate,
        args: &MiningSettings,
        progress: Progress,
    ) -> Result<GpuEngine> {
        let api = self.api_for(candidate.gemm);
        // Each step can take seconds on a cold machine, and silence counts as a hang.
        progress(Status::starting(format!("starting the {} driver", api.title())));
        let ordinal = self.ordinal_in(api)?;
        progress(Status::starting("opening the device".into()));
        let native = |device: Box<dyn Device>| {
            let missing = || Error::Device(format!("{} has no {candidate} path", self.title()));
            let bundle = self.bundle().ok_or_else(missing)?;
            NativePipeline::new(device, bundle, candidate, args, progress)
        };
        let pipeline: Box<dyn Pipeline> = match api {
            Api::Cuda => Box::new(native(Box::new(Cuda::open(ordinal, args.gpu_sms)?))?),
            Api::Hip => Box::new(native(Box::new(Hip::open(ordinal)?))?),
            Api::Wgpu => {
                // wgpu cannot see free memory, but the card's Vulkan driver can.
                let twin =
                    self.vulkan.as_ref().map(|_| self.ordinal_in(Api::Vulkan)).transpose()?;
                let memory = twin.map(|twin| move || vulkan::memory(twin));
                Box::new(PortablePipeline::new(ordinal, memory, args, progress)?)
            }
            Api::Vulkan => {
                Box::new(VulkanPipeline::new(ordinal, candidate, &self.settings(args), progress)?)
            }
        };
        progress(Status::starting("looking for sensors".into()));
        let info = own_info(api.name(), self.name.clone(), candidate.to_string(), None);
        let mut engine = GpuEngine::new(pipeline, info, args.batch.is_some());
        engine.monitor = monitor::Monitor::start(self, args.gpu_samples.as_deref(), progress)?;
        Ok(engine)
    }
}
