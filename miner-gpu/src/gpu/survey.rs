//! Finds a machine's GPUs, and keeps the reasons for any that are missing.

use serde::{Deserialize, Serialize};

use super::{
    Api, Gpu,
    native::{BUNDLES, cuda, hip},
    portable,
};
use crate::{
    args::MiningArgs,
    error::{Error, Result},
};

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Survey {
    /// Each can be used, and they are in the order of their numbers.
    pub devices: Vec<Gpu>,
    /// What was not found or was left out, and why.
    pub notes: Vec<String>,
}

/// A bus address without its domain, whose width differs between drivers.
fn slot(gpu: &Gpu) -> Option<&str> {
    Some(gpu.pci.as_ref()?.split_once(':')?.1)
}

impl Survey {
    /// Loads every driver that the machine has.
    pub(crate) fn take(allow_software: bool) -> Self {
        let is_set = |names: &[&str]| names.iter().any(|name| std::env::var_os(name).is_some());
        let masked = [
            (NVIDIA, &["CUDA_VISIBLE_DEVICES"][..]),
            (AMD, &["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]),
        ];
        let masked: Vec<u32> =
            masked.iter().filter(|(_, names)| is_set(names)).map(|&(vendor, _)| vendor).collect();
        // HIP goes first because it may change the environment, which no driver's thread may see.
        let amd = hip::list();
        Self::merge(
            [("CUDA", cuda::list()), ("HIP", amd)],
            portable::list(),
            &masked,
            allow_software,
        )
    }

    /// Makes one list, in which a card that is also a wgpu adapter appears once. `masked` are the
    /// vendors whose cards the user has limited by a variable that Vulkan ignores.
    fn merge(
        native: [(&str, Result<Vec<Gpu>>); 2],
        adapters: Vec<Gpu>,
        masked: &[u32],
        allow_software: bool,
    ) -> Self {
        let Self { mut devices, mut notes } = Self::default();
        for (api, found) in native {
            match found {
                Ok(found) if found.is_empty() => {
                    notes.push(format!("{api}: the driver shows no GPU"))
                }
                Ok(found) => devices.extend(found),
                Err(error) => notes.push(format!("{api}: {error}")),
            }
        }
        if adapters.is_empty() {
            notes.push("wgpu: there is no Metal, Vulkan or DX12 adapter".into());
        }
        for adapter in adapters {
            let is_twin = |gpu: &&mut Gpu| {
                let same = if adapter.pci.is_some() {
                    slot(gpu) == slot(&adapter)
                } else {
                    gpu.name == adapter.name
                };
                gpu.api != Api::Wgpu && gpu.adapter.is_none() && same
            };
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
        Self { devices, notes }
    }

    /// The GPUs that the flags select, each with a path that they allow: never none.
    pub(crate) fn select(&self, args: &MiningArgs) -> Result<Vec<Gpu>> {
        if self.devices.is_empty() {
            return Err(Error::NoGpu(self.notes.join("; ")));
        }
        let named = |&index: &usize| {
            let last = self.devices.len() - 1;
            let missing = || {
                Error::NoGpu(format!(
                    "there is no GPU {index}; `zpu-miner devices` lists 0 to {last}"
                ))
            };
            self.devices.get(index).cloned().ok_or_else(missing)
        };
        let chosen = if args.devices.is_empty() {
            self.devices.clone()
        } else {
            args.devices.iter().map(named).collect::<Result<_>>()?
        };
        // A path that was asked for leaves out the GPUs that lack it, unless they were named too.
        let (able, unable): (Vec<_>, Vec<_>) =
            chosen.into_iter().partition(|gpu| gpu.candidates(args).is_ok());
        for error in unable.iter().filter_map(|gpu| gpu.candidates(args).err()) {
            if able.is_empty() || !args.devices.is_empty() {
                return Err(error);
            }
            tracing::warn!("leaving a GPU out: {error}");
        }
        Ok(able)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::Gemm;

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
        Survey::merge(
            [("CUDA", Ok(cuda)), ("HIP", Err(Error::Device("absent".into())))],
            adapters,
            masked,
            allow_software,
        )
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
    }

    #[test]
    fn flags_select_gpus_or_say_what_there_is() {
        let select = |devices: &[usize], gemm| {
            machine(&[], false).select(&MiningArgs {
                devices: devices.into(),
                gemm: Some(gemm),
                ..MiningArgs::default()
            })
        };
        assert_eq!(names(&select(&[1], Gemm::Auto).unwrap()), [(1, "RTX", Some(2))]);
        assert_eq!(names(&select(&[], Gemm::LtFp8).unwrap()), [(0, "H100", Some(1))]);
        assert!(
            select(&[0, 1], Gemm::LtFp8)
                .unwrap_err()
                .to_string()
                .contains("no lt-fp8 path; it has wgpu")
        );
        assert!(select(&[2], Gemm::Auto).unwrap_err().to_string().contains("lists 0 to 1"));
    }
}
