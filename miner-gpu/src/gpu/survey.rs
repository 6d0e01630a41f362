//! Finds a machine's GPUs, and keeps the reasons for any that are missing.

use serde::{Deserialize, Serialize};

use super::{Gpu, native::BUNDLES};
use crate::{
    engine::{Api, Progress, Status},
    error::{Error, Result},
    settings::MiningSettings,
};

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Survey {
    /// Each can be used, and they are in the order of their numbers.
    pub devices: Vec<Gpu>,
    /// What was not found or was left out, and why.
    pub notes: Vec<String>,
    /// Those of the notes that mean a card or its driver is broken, and not just absent.
    #[serde(default)]
    pub faults: Vec<String>,
}

/// What each interface listed.
type Listings = Vec<(Api, Result<Vec<Result<Gpu>>>)>;

impl Survey {
    /// Loads every driver that the machine has.
    pub(crate) fn take(allow_software: bool) -> Self {
        Self::take_without(&[], allow_software, &|_| ())
    }

    /// Loads every driver but those to be skipped, and says which it is about to.
    pub(crate) fn take_without(skip: &[Api], allow_software: bool, progress: Progress) -> Self {
        let is_set = |names: &[&str]| names.iter().any(|name| std::env::var_os(name).is_some());
        let masked = [
            (NVIDIA, &["CUDA_VISIBLE_DEVICES"][..]),
            (AMD, &["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]),
        ];
        let masked: Vec<u32> =
            masked.iter().filter(|(_, names)| is_set(names)).map(|&(vendor, _)| vendor).collect();
        let list = |api: Api| {
            progress(Status { searching: Some(api), ..Status::default() });
            (api, api.list())
        };
        // HIP goes first because it may change the environment, which no driver's thread may see.
        let apis = [Api::Hip, Api::Cuda, Api::Wgpu].into_iter().filter(|api| !skip.contains(api));
        let mut listings: Listings = apis.map(list).collect();
        listings.sort_by_key(|(api, _)| *api as u8);
        Self::merge(listings, &masked, allow_software)
    }

    pub(crate) fn with_faults(mut self, faults: Vec<String>) -> Self {
        self.notes.extend(faults.clone());
        self.faults.extend(faults);
        self
    }

    /// Makes one list, in which a card that is also a wgpu adapter appears once. `masked` are the
    /// vendors whose cards the user has limited by a variable that Vulkan ignores.
    fn merge(listings: Listings, masked: &[u32], allow_software: bool) -> Self {
        let Self { mut devices, mut notes, mut faults } = Self::default();
        for (api, listing) in listings {
            let title = api.title();
            match listing {
                Ok(listed) if listed.is_empty() && api == Api::Wgpu => {
                    notes.push("wgpu: there is no Metal, Vulkan or DX12 adapter".into());
                }
                Ok(listed) if listed.is_empty() => {
                    notes.push(format!("{title}: the driver shows no GPU"))
                }
                Ok(listed) => {
                    for (ordinal, described) in listed.into_iter().enumerate() {
                        match described {
                            Ok(gpu) => devices.push(gpu),
                            Err(error) => faults
                                .push(format!("{title}: device {ordinal} is left out: {error}")),
                        }
                    }
                }
                Err(error) => notes.push(format!("{title}: {error}")),
            }
        }
        let adapters: Vec<_> = devices.extract_if(.., |gpu| gpu.api == Api::Wgpu).collect();
        for adapter in adapters {
            let is_twin = |gpu: &&mut Gpu| gpu.adapter.is_none() && gpu.is(&adapter);
            if let Some(twin) = devices.iter_mut().find(is_twin) {
                twin.adapter = adapter.adapter;
            } else if masked.contains(&adapter.vendor) {
                notes.push(format!(
                    "wgpu: {} is left out by a VISIBLE_DEVICES variable",
                    adapter.name
                ));
            } else if adapter.software && !allow_software {
                notes.push(format!(
                    "wgpu: {} is a software adapter, used only with --allow-software",
                    adapter.name
                ));
            } else {
                devices.push(adapter);
            }
        }
        for gpu in devices.extract_if(.., |gpu| gpu.paths().is_empty()) {
            let built = BUNDLES.each_ref().map(|bundle| bundle.arch).join(", ");
            notes.push(format!(
                "{} is {}, and needs a Vulkan driver: kernels are built for {built}",
                gpu.name, gpu.arch
            ));
        }
        // Allowing software adapters renumbers nothing.
        devices.sort_by_key(|gpu| gpu.software);
        devices.iter_mut().enumerate().for_each(|(index, gpu)| gpu.index = index);
        Self { devices, notes, faults: Vec::new() }.with_faults(faults)
    }

    /// The GPUs that the flags select, each with a path that they allow: never none. With them,
    /// why any other that `--devices` names cannot be used.
    pub(crate) fn select(&self, args: &MiningSettings) -> Result<(Vec<Gpu>, Vec<Error>)> {
        if self.devices.is_empty() {
            return Err(Error::NoGpu(self.notes.join("; ")));
        }
        for fault in &self.faults {
            tracing::error!("{fault}");
        }
        let usable = |&index: &usize| {
            let last = self.devices.len() - 1;
            let gpu = self.devices.get(index).ok_or_else(|| {
                Error::NoGpu(format!(
                    "there is no GPU {index}; `zpu-miner devices` lists 0 to {last}"
                ))
            })?;
            gpu.candidates(args).map(|_| gpu.clone())
        };
        let all: Vec<usize> = (0..self.devices.len()).collect();
        let (mut able, mut refusals) = (Vec::new(), Vec::new());
        for outcome in if args.devices.is_empty() { &all } else { &args.devices }.iter().map(usable)
        {
            match outcome {
                Ok(gpu) => able.push(gpu),
                Err(error) => refusals.push(error),
            }
        }
        if able.is_empty() {
            return Err(refusals.swap_remove(0));
        }
        // A path that was asked for leaves out the GPUs that lack it, unless they were named too.
        if args.devices.is_empty() {
            refusals.drain(..).for_each(|error| tracing::warn!("leaving a GPU out: {error}"));
        }
        Ok((able, refusals))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::GpuPath;

    fn gpu(api: Api, name: &str, arch: &str, pci: &str) -> Gpu {
        Gpu { name: name.into(), arch: arch.into(), pci: Some(pci.into()), ..Gpu::new(api, 0) }
    }

    fn machine(masked: &[u32], allow_software: bool) -> Survey {
        let cuda = vec![
            gpu(Api::Cuda, "H100", "sm_90", "0000:1b:00.0"),
            gpu(Api::Cuda, "T4", "sm_75", "0000:2c:00.0"),
        ];
        let adapter = |ordinal, name, pci, vendor| Gpu {
            adapter: Some(ordinal),
            vendor,
            ..gpu(Api::Wgpu, name, "vulkan", pci)
        };
        let adapters = vec![
            Gpu { software: true, pci: None, ..adapter(0, "llvmpipe", "", 0) },
            adapter(1, "NVIDIA H100", "00000000:1b:00.0", NVIDIA),
            adapter(2, "RTX", "0000:3d:00.0", NVIDIA),
        ];
        let mut cuda: Vec<_> = cuda.into_iter().map(Ok).collect();
        cuda.push(Err(Error::Device("it is lost".into())));
        let listings = vec![
            (Api::Cuda, Ok(cuda)),
            (Api::Hip, Err(Error::Device("absent".into()))),
            (Api::Wgpu, Ok(adapters.into_iter().map(Ok).collect())),
        ];
        Survey::merge(listings, masked, allow_software)
    }

    fn names(gpus: &[Gpu]) -> Vec<(usize, &str, Option<usize>)> {
        gpus.iter().map(|gpu| (gpu.index, gpu.name.as_str(), gpu.adapter)).collect()
    }

    #[test]
    fn each_card_is_listed_once_and_the_missing_are_explained() {
        assert_eq!(
            names(&machine(&[], true).devices),
            [(0, "H100", Some(1)), (1, "RTX", Some(2)), (2, "llvmpipe", Some(0))]
        );
        let survey = machine(&[NVIDIA], false);
        assert_eq!(names(&survey.devices), [(0, "H100", Some(1))]);
        let notes = survey.notes.join("\n");
        for cause in ["HIP: absent", "--allow-software", "RTX is left out", "T4 is sm_75"] {
            assert!(notes.contains(cause), "{notes}");
        }
        assert_eq!(survey.faults, ["CUDA: device 2 is left out: it is lost"]);
    }

    #[test]
    fn flags_select_gpus_or_say_what_there_is() {
        let select = |devices: &[usize], gemm| {
            machine(&[], false).select(&MiningSettings {
                devices: devices.into(),
                gemm: Some(gemm),
                ..MiningSettings::default()
            })
        };
        assert_eq!(names(&select(&[1], GpuPath::Auto).unwrap().0), [(1, "RTX", Some(2))]);
        let (able, refusals) = select(&[], GpuPath::LtFp8).unwrap();
        assert_eq!((names(&able), refusals), (vec![(0, "H100", Some(1))], vec![]));
        let (able, refusals) = select(&[0, 1], GpuPath::LtFp8).unwrap();
        assert_eq!(names(&able), [(0, "H100", Some(1))]);
        assert!(refusals[0].to_string().contains("no lt-fp8 path; it has wgpu"));
        assert!(select(&[2], GpuPath::Auto).unwrap_err().to_string().contains("lists 0 to 1"));
    }
}
