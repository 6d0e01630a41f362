//! Machines as their drivers would list them.

use tempfile::TempDir;
use wgpu::{AdapterInfo, Backend, DeviceType};

use super::{
    select::SelectedGpus,
    vendors::{AMD, NVIDIA},
    *,
};
use crate::{
    gpu::{card::VulkanSupport, portable},
    settings::GpuPath,
};

const INTEL: u32 = 0x8086;
const NO_MATRICES: &str = "its Vulkan driver has no VK_KHR_cooperative_matrix";

/// A card as a graphics driver shows it.
#[derive(Clone)]
struct Shown {
    info: AdapterInfo,
    has_matrices: bool,
}

fn shown(vendor: u32, name: &str, address: &str) -> Shown {
    let info = AdapterInfo {
        name: name.into(),
        vendor,
        device_pci_bus_id: address.into(),
        ..AdapterInfo::new(DeviceType::DiscreteGpu, Backend::Vulkan)
    };
    Shown { info, has_matrices: true }
}

impl Shown {
    fn without_matrices(self) -> Self {
        Self { has_matrices: false, ..self }
    }

    fn of_type(mut self, device_type: DeviceType) -> Self {
        self.info.device_type = device_type;
        self
    }

    fn under_dx12(mut self) -> Self {
        self.info.backend = Backend::Dx12;
        self
    }
}

/// The cards of CUDA or HIP in the driver's order, each a name, an architecture and an address.
fn native(api: Api, cards: &[[&str; 3]]) -> Listing {
    let describe = |(ordinal, &[name, arch, address]): (usize, &[&str; 3])| {
        let pci = Some(address.into());
        Ok(Gpu { name: name.into(), arch: arch.into(), pci, ..Gpu::new(api, ordinal) })
    };
    Ok(cards.iter().enumerate().map(describe).collect())
}

fn absent() -> Listing {
    Err(Error::NoGpu("no library".into()))
}

fn broken() -> Listing {
    Err(Error::Device("it did not start".into()))
}

#[derive(Clone)]
struct Machine {
    cuda: Listing,
    hip: Listing,
    graphics: Vec<Shown>,
    /// The one that is set.
    variable: &'static str,
    /// Paths in Linux's folder of PCI drivers.
    in_kernel: &'static [&'static str],
    allow_software: bool,
}

impl Machine {
    fn with(graphics: &[Shown]) -> Self {
        Self {
            cuda: absent(),
            hip: absent(),
            graphics: graphics.into(),
            variable: "",
            in_kernel: &[],
            allow_software: false,
        }
    }

    fn survey(&self) -> Survey {
        let infos: Vec<_> = self.graphics.iter().map(|shown| shown.info.clone()).collect();
        let adapters = portable::describe(&infos);
        let mut vulkan = Vec::new();
        for (adapter, shown) in adapters.iter().zip(&self.graphics) {
            let mut support = VulkanSupport { ordinal: adapter.ordinal, ..Default::default() };
            if shown.has_matrices {
                support.shapes.push("64x64x64".into());
            } else {
                support.lacks = Some(NO_MATRICES.into());
            }
            if shown.info.backend == Backend::Vulkan {
                let device = Gpu { api: Api::Vulkan, adapter: None, ..adapter.clone() };
                vulkan.push(Ok(Gpu { vulkan: Some(support), ..device }));
            }
        }
        let drivers = TempDir::new().unwrap();
        for path in self.in_kernel {
            std::fs::create_dir_all(drivers.path().join(path)).unwrap();
        }
        let findings = Findings {
            listings: vec![
                (Api::Hip, self.hip.clone()),
                (Api::Cuda, self.cuda.clone()),
                (Api::Wgpu, Ok(adapters.into_iter().map(Ok).collect())),
                (Api::Vulkan, Ok(vulkan)),
            ],
            is_set: &|name| name == self.variable,
            kernel_drivers: drivers.path(),
        };
        let settings =
            MiningSettings { allow_software: self.allow_software, ..MiningSettings::default() };
        Survey::from_findings(&findings, &settings)
    }
}

/// Each GPU's number, name and wgpu adapter.
fn names(gpus: &[Gpu]) -> Vec<(usize, &str, Option<usize>)> {
    gpus.iter().map(|gpu| (gpu.index, gpu.name.as_str(), gpu.adapter)).collect()
}

fn mixed_machine() -> Machine {
    let mut cuda = native(
        Api::Cuda,
        &[["H100", "sm_90", "00000000:1b:00.0"], ["K40", "sm_35", "00000000:4c:00.0"]],
    );
    cuda.as_mut().unwrap().push(Err(Error::Device("it is lost".into())));
    let graphics = [
        shown(0, "llvmpipe", "").of_type(DeviceType::Cpu),
        shown(NVIDIA.id, "NVIDIA H100", "0000:1b:00.0"),
        shown(NVIDIA.id, "GTX", "0000:3d:00.0").without_matrices(),
    ];
    Machine { cuda, ..Machine::with(&graphics) }
}

#[test]
fn each_card_is_listed_once_and_the_missing_are_explained() {
    let survey = Machine { allow_software: true, ..mixed_machine() }.survey();
    assert_eq!(
        names(&survey.devices),
        [(0, "H100", Some(1)), (1, "GTX", Some(2)), (3, "llvmpipe", Some(0))]
    );
    let gemms: Vec<_> = survey.devices[0].paths().iter().map(|path| path.gemm).collect();
    assert!(gemms.contains(&GpuPath::FusedInt8) && gemms.contains(&GpuPath::VulkanInt8));

    let survey = Machine { variable: "CUDA_VISIBLE_DEVICES", ..mixed_machine() }.survey();
    assert_eq!(names(&survey.devices), [(0, "H100", Some(1))]);
    let notes = survey.notes.join("\n");
    for cause in ["HIP: no library", "--allow-software", "GTX is left out, as CUDA_VISIBLE"] {
        assert!(notes.contains(cause), "{notes}");
    }
    assert_eq!(survey.faults.len(), 2);
    assert_eq!(survey.faults[0], "CUDA: device 2 is left out: it is lost");
    assert!(survey.faults[1].starts_with("GPU 1 (K40) is left out: it is sm_35"));
}

#[test]
fn flags_select_gpus_or_say_what_there_is() {
    let select = |devices: &[usize], gemm| {
        mixed_machine().survey().select(&MiningSettings {
            devices: devices.into(),
            gemm: Some(gemm),
            ..MiningSettings::default()
        })
    };
    assert_eq!(names(&select(&[1], GpuPath::Auto).unwrap().gpus), [(1, "GTX", Some(2))]);
    let SelectedGpus { gpus, missing } = select(&[], GpuPath::LtFp8).unwrap();
    assert_eq!((names(&gpus), missing), (vec![(0, "H100", Some(1))], vec![]));
    let SelectedGpus { gpus, missing } = select(&[0, 1], GpuPath::LtFp8).unwrap();
    assert_eq!(names(&gpus), [(0, "H100", Some(1))]);
    assert!(missing[0].to_string().contains("no lt-fp8 path; it has wgpu"));
    assert!(select(&[1], GpuPath::VulkanInt8).unwrap_err().to_string().contains(NO_MATRICES));
    assert!(select(&[2], GpuPath::Auto).unwrap_err().to_string().ends_with("lists 0, 1"));
}

#[test]
fn gpu_sms_leaves_only_the_paths_of_cuda() {
    let card = mixed_machine().survey().devices.swap_remove(0);
    let limited = MiningSettings { gpu_sms: Some(8), ..MiningSettings::default() };
    let candidates = card.candidates(&limited).unwrap();
    assert!(
        candidates.iter().all(|path| ![GpuPath::VulkanInt8, GpuPath::Wgpu].contains(&path.gemm))
    );
    let on_vulkan = MiningSettings { gemm: Some(GpuPath::VulkanInt8), ..limited };
    assert!(matches!(card.candidates(&on_vulkan), Err(Error::Usage(_))));
}

#[test]
fn cards_are_numbered_by_bus_address_across_vendors_and_integrated_gpus_follow() {
    let machine = Machine {
        cuda: native(
            Api::Cuda,
            &[["fast", "sm_90", "0001:01:00.0"], ["slow", "sm_80", "0000:0a:00.0"]],
        ),
        hip: native(Api::Hip, &[["MI300X", "gfx942", "0000:c1:00.0"]]),
        ..Machine::with(&[
            shown(INTEL, "UHD", "0000:00:02.0").of_type(DeviceType::IntegratedGpu),
            shown(INTEL, "Arc", "0000:09:00.0"),
        ])
    };
    let survey = machine.survey();
    let order: Vec<_> = survey.devices.iter().map(|gpu| (gpu.index, gpu.name.as_str())).collect();
    assert_eq!(order, [(0, "Arc"), (1, "slow"), (2, "MI300X"), (3, "fast"), (4, "UHD")]);
}

#[test]
fn every_variable_that_hides_an_amd_card_from_hip_hides_it_on_every_path() {
    let machine = Machine {
        hip: native(Api::Hip, &[["visible", "gfx942", "0000:03:00.0"]]),
        ..Machine::with(&[
            shown(AMD.id, "visible", "0000:03:00.0"),
            shown(AMD.id, "hidden", "0000:04:00.0"),
            shown(INTEL, "Arc", "0000:05:00.0"),
        ])
    };
    assert_eq!(machine.survey().devices.len(), 3);
    for variable in [
        "HIP_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "CUDA_VISIBLE_DEVICES",
    ] {
        let survey = Machine { variable, ..machine.clone() }.survey();
        assert_eq!(names(&survey.devices), [(0, "visible", Some(0)), (1, "Arc", Some(2))]);
        assert!(survey.notes.contains(&format!("wgpu: hidden is left out, as {variable} is set")));
    }
}

#[test]
fn identical_cards_under_dx12_are_paired_by_name_and_count() {
    // wgpu gives both the address of the first.
    let adapter = shown(NVIDIA.id, "RTX 3080", "0000:01:00.0").under_dx12();
    let cards = [["RTX 3080", "sm_86", "0000:01:00.0"], ["RTX 3080", "sm_86", "0000:02:00.0"]];
    let machine =
        Machine { cuda: native(Api::Cuda, &cards), ..Machine::with(&[adapter.clone(), adapter]) };
    let both = [(0, "RTX 3080", Some(0)), (1, "RTX 3080", Some(1))];
    assert_eq!(names(&machine.survey().devices), both);
    assert_eq!(names(&Machine { cuda: absent(), ..machine.clone() }.survey().devices), both);

    // Either adapter could be the hidden card.
    let cuda = native(Api::Cuda, &cards[1..]);
    let one_hidden = Machine { cuda, variable: "CUDA_VISIBLE_DEVICES", ..machine };
    assert_eq!(names(&one_hidden.survey().devices), [(0, "RTX 3080", None)]);
}

#[test]
fn a_card_with_two_vulkan_drivers_is_mined_once_through_the_one_with_matrices() {
    let survey = Machine::with(&[
        shown(AMD.id, "RX 7900 XTX", "0000:03:00.0").without_matrices(),
        shown(AMD.id, "RX 7900 XTX (RADV NAVI31)", "0000:03:00.0"),
    ])
    .survey();
    assert_eq!(names(&survey.devices), [(0, "RX 7900 XTX", Some(0))]);
    assert_eq!(survey.devices[0].vulkan.as_ref().unwrap().ordinal, 1);
}

#[test]
fn cards_that_differ_only_in_their_domain_are_not_taken_for_each_other() {
    let survey = Machine {
        cuda: native(Api::Cuda, &[["T4", "sm_80", "0002:00:00.0"]]),
        variable: "CUDA_VISIBLE_DEVICES",
        ..Machine::with(&[
            shown(NVIDIA.id, "T4", "0001:00:00.0"),
            shown(NVIDIA.id, "T4", "0002:00:00.0"),
        ])
    }
    .survey();
    assert_eq!(names(&survey.devices), [(0, "T4", Some(1))]);
}

#[test]
fn a_driver_that_fails_is_a_fault_and_one_that_is_absent_is_not() {
    let survey = Machine { cuda: broken(), ..Machine::with(&[]) }.survey();
    assert_eq!(survey.faults, ["CUDA: it did not start"]);
    assert!(survey.notes.contains(&"HIP: no library".into()));
}

#[test]
fn cards_keep_their_numbers_when_cuda_starts_to_work() {
    let radeon = shown(AMD.id, "Radeon", "0000:02:00.0");
    let cuda = native(Api::Cuda, &[["RTX", "sm_89", "00000000:01:00.0"]]);
    let in_kernel = &["nvidia/0000:01:00.0", "nvidia/module", "amdgpu/0000:02:00.0"];
    // With a Vulkan driver for the NVIDIA card, and with none.
    for graphics in [vec![radeon.clone(), shown(NVIDIA.id, "RTX", "0000:01:00.0")], vec![radeon]] {
        let machine = Machine { in_kernel, ..Machine::with(&graphics) };
        let before = Machine { cuda: broken(), ..machine.clone() }.survey().devices;
        let after = Machine { cuda: cuda.clone(), ..machine }.survey().devices;
        assert_eq!((before.len(), after.len()), (graphics.len(), 2));
        for gpu in before {
            assert!(gpu.is_same_card(&after[gpu.index]), "{gpu:?}");
        }
    }
}

#[test]
fn a_card_on_a_slower_path_than_it_should_have_says_why() {
    let shortfall = |machine: Machine| machine.survey().devices.swap_remove(0).shortfall;
    let alone = |vendor, name| Machine::with(&[shown(vendor, name, "0000:01:00.0")]);
    let on_old_driver =
        |vendor, name| Machine::with(&[shown(vendor, name, "0000:01:00.0").without_matrices()]);
    let rtx = "NVIDIA GeForce RTX 4090";
    let radeon = "AMD Radeon RX 7900 XTX (RADV NAVI31)";

    for (machine, cause) in [
        (Machine { cuda: broken(), ..alone(NVIDIA.id, rtx) }, "CUDA failed (it did not start)"),
        (alone(NVIDIA.id, "NVIDIA A10"), "CUDA is not there (no library)"),
        (on_old_driver(NVIDIA.id, rtx), "CUDA is not there"),
        (Machine { hip: broken(), ..alone(AMD.id, radeon) }, "HIP failed (it did not start)"),
        (on_old_driver(AMD.id, radeon), NO_MATRICES),
        (on_old_driver(INTEL, "Intel(R) Arc(tm) A770 Graphics (DG2)"), NO_MATRICES),
        (on_old_driver(INTEL, "Intel(R) Arc(TM) B580 Graphics"), NO_MATRICES),
    ] {
        let said = shortfall(machine).expect(cause);
        assert!(said.contains(cause), "{said}");
    }

    let cuda = native(Api::Cuda, &[[rtx, "sm_89", "0000:01:00.0"]]);
    for machine in [
        Machine { cuda, ..on_old_driver(NVIDIA.id, rtx) },
        alone(AMD.id, radeon),
        alone(INTEL, "Intel(R) Arc(TM) B580 Graphics"),
        alone(NVIDIA.id, "NVIDIA GeForce GTX 1660"),
        on_old_driver(NVIDIA.id, "NVIDIA GeForce GTX 1080"),
        on_old_driver(AMD.id, "AMD Radeon RX 6800 XT (RADV NAVI21)"),
        on_old_driver(INTEL, "Intel(R) Arc(tm) Graphics (MTL)"),
    ] {
        assert_eq!(shortfall(machine), None);
    }
}
