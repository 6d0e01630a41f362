//! Calls the driver of each interface, to list its GPUs and to open one of them as an engine.

use super::{
    card::Gpu,
    engine::{GpuEngine, Sizing},
    monitor::Monitor,
    native::{
        Device, NativePipeline,
        cuda::{self, Cuda},
        hip::{self, Hip},
    },
    pipeline::Pipeline,
    portable::{self, PortablePipeline},
    vulkan::{self, VulkanPipeline},
};
use crate::{
    engine::{Api, Candidate, Info, Progress, Status, own_info},
    error::{Error, Result},
    settings::MiningSettings,
};

impl Api {
    /// Starts the driver. Gives each device that it counts, described if it answers.
    pub(super) fn list(self) -> Result<Vec<Result<Gpu>>> {
        match self {
            Self::Cuda => cuda::list(),
            Self::Hip => hip::list(),
            Self::Wgpu => Ok(portable::list().into_iter().map(Ok).collect()),
            Self::Vulkan => vulkan::list(),
        }
    }
}

impl Gpu {
    /// Its number within an interface now, which may not be what it was when it was found.
    fn ordinal_in(&self, api: Api) -> Result<usize> {
        let before = match api {
            Api::Cuda | Api::Hip => Some(self.ordinal),
            Api::Wgpu => self.adapter,
            Api::Vulkan => self.vulkan.as_ref().map(|vulkan| vulkan.ordinal),
        };
        let listed = api.list()?.into_iter().flatten().filter(|listed| self.is_same_card(listed));
        // Of identical cards, the one that has the same number as before is preferred.
        let found =
            listed.map(|listed| listed.ordinal).min_by_key(|&ordinal| Some(ordinal) != before);
        found.ok_or_else(|| {
            let place = self.pci.as_ref().map_or(String::new(), |pci| format!(" at {pci}"));
            Error::NoGpu(format!("{} no longer shows {}{place}", api.title(), self.title()))
        })
    }

    /// Opens it on one of its paths, for use from this thread. It runs no check of the path.
    pub(crate) fn open(
        &self,
        candidate: &Candidate,
        settings: &MiningSettings,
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
            NativePipeline::new(device, bundle, candidate, settings, progress)
        };
        let pipeline: Box<dyn Pipeline> = match api {
            Api::Cuda => Box::new(native(Box::new(Cuda::open(ordinal, settings.gpu_sms)?))?),
            Api::Hip => Box::new(native(Box::new(Hip::open(ordinal)?))?),
            Api::Wgpu => {
                // wgpu cannot see free memory, but the card's Vulkan driver can.
                let memory = if self.vulkan.is_some() {
                    let in_vulkan = self.ordinal_in(Api::Vulkan)?;
                    Some(move || vulkan::memory(in_vulkan))
                } else {
                    None
                };
                Box::new(PortablePipeline::new(ordinal, memory, settings, progress)?)
            }
            Api::Vulkan => Box::new(VulkanPipeline::new(
                ordinal,
                candidate,
                &self.settings(settings),
                progress,
            )?),
        };
        progress(Status::starting("looking for sensors".into()));
        let info = Info {
            device: Some(self.name.clone()),
            path: Some(candidate.to_string()),
            ..own_info(api.name())
        };
        let sizing = if settings.batch.is_some() { Sizing::Fixed } else { Sizing::Adaptive };
        let mut engine = GpuEngine::new(pipeline, info, sizing);
        engine.monitor = Monitor::start(self, settings.gpu_samples.as_deref(), progress)?;
        Ok(engine)
    }
}
