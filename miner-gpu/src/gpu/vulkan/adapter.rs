//! The devices that Vulkan's drivers show, and what each offers. The loader is found at run time.
#![allow(unsafe_code)]

use std::{ffi::CStr, sync::OnceLock};

use ash::{ext, khr, vk};

use super::tiling::{self, Capabilities, MatrixSize, Shape};
use crate::{
    error::{Error, Result},
    gpu::headroom::Memory,
};

/// For `map_err`: names the call that failed, and what its code means where that is not plain.
pub(super) fn failed(call: &'static str) -> impl Fn(vk::Result) -> Error {
    move |code| {
        let cause = match code {
            vk::Result::ERROR_DEVICE_LOST => {
                ". The driver reset the card or lost it: look in the system's log, and check the \
                 card's clocks, power and riser"
            }
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => {
                ". The card's memory is full: close what else uses it, or lower --batch"
            }
            _ => "",
        };
        Error::Device(format!("{call} failed: VK_{code:?}{cause}"))
    }
}

/// Whether a code from starting Vulkan means that no driver has a device to show.
fn means_no_device(code: vk::Result) -> bool {
    [vk::Result::ERROR_INCOMPATIBLE_DRIVER, vk::Result::ERROR_INITIALIZATION_FAILED].contains(&code)
}

fn no_device() -> Error {
    Error::NoGpu("no driver shows a device".into())
}

/// Started once, and kept until the process ends.
struct Loader {
    entry: ash::Entry,
    instance: ash::Instance,
}

impl Loader {
    fn get() -> Result<&'static Self> {
        static LOADER: OnceLock<Result<Loader>> = OnceLock::new();
        LOADER.get_or_init(Self::start).as_ref().map_err(Clone::clone)
    }

    fn start() -> Result<Self> {
        // SAFETY: the library is the system's Vulkan loader, and it is never unloaded in use.
        let entry = unsafe { ash::Entry::load() }
            .map_err(|error| Error::NoGpu(format!("there is no loader: {error}")))?;
        let application = vk::ApplicationInfo::default()
            .application_name(c"zpu")
            .api_version(vk::API_VERSION_1_3);
        let wanted = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: `wanted` and what it points to outlive the call.
        match unsafe { entry.create_instance(&wanted, None) } {
            Ok(instance) => Ok(Self { entry, instance }),
            Err(code) if means_no_device(code) => Err(no_device()),
            Err(code) => Err(failed("vkCreateInstance")(code)),
        }
    }
}

fn text<E>(field: Result<&CStr, E>) -> String {
    field.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
}

/// A device as one driver shows it, not yet opened.
#[derive(Clone, Copy)]
pub(super) struct Adapter {
    loader: &'static Loader,
    pub handle: vk::PhysicalDevice,
}

impl Adapter {
    pub(super) fn all() -> Result<Vec<Self>> {
        let loader = Loader::get()?;
        // SAFETY: the instance is alive.
        match unsafe { loader.instance.enumerate_physical_devices() } {
            Ok(handles) => Ok(handles.into_iter().map(|handle| Self { loader, handle }).collect()),
            Err(code) if means_no_device(code) => Err(no_device()),
            Err(code) => Err(failed("vkEnumeratePhysicalDevices")(code)),
        }
    }

    pub(super) fn nth(ordinal: usize) -> Result<Self> {
        let adapter = Self::all()?.into_iter().nth(ordinal);
        adapter.ok_or_else(|| Error::Device(format!("Vulkan's device {ordinal} has gone")))
    }

    pub(super) fn instance(&self) -> &'static ash::Instance {
        &self.loader.instance
    }

    pub(super) fn properties(&self) -> vk::PhysicalDeviceProperties {
        // SAFETY: the handle came from this instance.
        unsafe { self.instance().get_physical_device_properties(self.handle) }
    }

    pub(super) fn name(&self) -> String {
        text(self.properties().device_name_as_c_str())
    }

    pub(super) fn is_integrated(&self) -> bool {
        self.properties().device_type == vk::PhysicalDeviceType::INTEGRATED_GPU
    }

    pub(super) fn is_software(&self) -> bool {
        self.properties().device_type == vk::PhysicalDeviceType::CPU
    }

    /// A structure of further properties, which the device must have the version or extension for.
    fn further<T: vk::ExtendsPhysicalDeviceProperties2 + Default>(&self) -> T {
        let mut further = T::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut further);
        // SAFETY: it writes only the two structures of the chain.
        unsafe { self.instance().get_physical_device_properties2(self.handle, &mut chain) };
        further
    }

    /// A structure of further features, which the device must have the version or extension for.
    fn features<T: vk::ExtendsPhysicalDeviceFeatures2 + Default>(&self) -> T {
        let mut features = T::default();
        let mut chain = vk::PhysicalDeviceFeatures2::default().push_next(&mut features);
        // SAFETY: it writes only the two structures of the chain.
        unsafe { self.instance().get_physical_device_features2(self.handle, &mut chain) };
        features
    }

    fn has_extension(&self, name: &CStr) -> Result<bool> {
        // SAFETY: the handle came from this instance.
        let offered = unsafe { self.instance().enumerate_device_extension_properties(self.handle) }
            .map_err(failed("vkEnumerateDeviceExtensionProperties"))?;
        Ok(offered.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name)))
    }

    /// The driver's name and version.
    pub(super) fn driver(&self) -> String {
        let properties = self.properties();
        if properties.api_version < vk::API_VERSION_1_2 {
            return format!("version {:#x}", properties.driver_version);
        }
        let driver: vk::PhysicalDeviceDriverProperties = self.further();
        let name = text(driver.driver_name_as_c_str());
        let version = text(driver.driver_info_as_c_str());
        format!("{name} {version}").trim().into()
    }

    pub(super) fn bus_address(&self) -> Result<Option<String>> {
        if !self.has_extension(ext::pci_bus_info::NAME)? {
            return Ok(None);
        }
        let place: vk::PhysicalDevicePCIBusInfoPropertiesEXT = self.further();
        let address = format!(
            "{:04x}:{:02x}:{:02x}.{:x}",
            place.pci_domain, place.pci_bus, place.pci_device, place.pci_function
        );
        // That is the host bridge's, which drivers give when they know no address.
        Ok(Some(address).filter(|address| address != "0000:00:00.0"))
    }

    pub(super) fn memory_properties(&self) -> vk::PhysicalDeviceMemoryProperties {
        // SAFETY: the handle came from this instance.
        unsafe { self.instance().get_physical_device_memory_properties(self.handle) }
    }

    /// The heap that is the card's own memory: the largest that is local to the device.
    pub(super) fn main_heap(&self) -> usize {
        let properties = self.memory_properties();
        let heaps = properties.memory_heaps_as_slice();
        let is_local = |heap: usize| heaps[heap].flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL);
        (0..heaps.len()).max_by_key(|&heap| (is_local(heap), heaps[heap].size)).unwrap_or(0)
    }

    /// A driver without `VK_EXT_memory_budget` cannot say what is in use, so all counts as free.
    pub(super) fn memory(&self) -> Result<Memory> {
        let properties = self.memory_properties();
        let heaps = properties.memory_heaps_as_slice();
        let mut free: Vec<u64> = heaps.iter().map(|heap| heap.size).collect();
        if self.has_extension(ext::memory_budget::NAME)? {
            let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
            let mut chain = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
            // SAFETY: it writes only the two structures of the chain.
            unsafe {
                self.instance().get_physical_device_memory_properties2(self.handle, &mut chain);
            }
            for (heap, free) in free.iter_mut().enumerate() {
                *free = budget.heap_budget[heap].saturating_sub(budget.heap_usage[heap]);
            }
        }
        // An integrated GPU's heaps are all the machine's memory, and its local one may be tiny.
        let is_integrated = self.is_integrated();
        let main_heap = self.main_heap();
        let counted = || (0..heaps.len()).filter(move |&heap| is_integrated || heap == main_heap);
        Ok(Memory {
            free: counted().map(|heap| free[heap]).sum(),
            total: counted().map(|heap| heaps[heap].size).sum(),
        })
    }

    /// Whether a compute shader can ask for a subgroup size. The device must have Vulkan 1.3.
    pub(super) fn takes_subgroup_size(&self) -> bool {
        let control: vk::PhysicalDeviceVulkan13Properties = self.further();
        control.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE)
    }

    /// The shapes of `vulkan-int8` that it can run. If it has none, the inner error says why.
    pub(super) fn shapes(&self) -> Result<Result<Vec<Shape>, String>> {
        if self.properties().api_version < vk::API_VERSION_1_3 {
            return Ok(Err("its Vulkan driver is older than Vulkan 1.3".into()));
        }
        if !self.has_extension(khr::cooperative_matrix::NAME)? || !self.computes_on_matrices() {
            return Ok(Err("its Vulkan driver has no VK_KHR_cooperative_matrix".into()));
        }
        let matrices = self.int8_matrices()?;
        if matrices.is_empty() {
            return Ok(Err("its Vulkan driver has no int8 cooperative matrices".into()));
        }
        let capabilities = self.capabilities(matrices);
        let shapes = tiling::shapes(&capabilities);
        if shapes.is_empty() {
            let sizes: Vec<_> = capabilities.matrices.iter().map(ToString::to_string).collect();
            return Ok(Err(format!(
                "no tile suits its Vulkan driver's matrices of {} and subgroups of {:?}",
                sizes.join(", "),
                capabilities.subgroup_sizes
            )));
        }
        Ok(Ok(shapes))
    }

    /// Every other feature that the shaders use is a required part of Vulkan 1.3.
    fn computes_on_matrices(&self) -> bool {
        let matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR = self.features();
        let core: vk::PhysicalDeviceVulkan12Features = self.features();
        let stages: vk::PhysicalDeviceCooperativeMatrixPropertiesKHR = self.further();
        matrices.cooperative_matrix == vk::TRUE
            && core.shader_int8 == vk::TRUE
            && stages.cooperative_matrix_supported_stages.contains(vk::ShaderStageFlags::COMPUTE)
    }

    fn int8_matrices(&self) -> Result<Vec<MatrixSize>> {
        let calls = khr::cooperative_matrix::Instance::new(&self.loader.entry, self.instance());
        // SAFETY: the handle came from this instance, and the device has the extension.
        let offered =
            unsafe { calls.get_physical_device_cooperative_matrix_properties(self.handle) }
                .map_err(failed("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"))?;
        let int8 = offered.iter().filter(|product| {
            product.a_type == vk::ComponentTypeKHR::SINT8
                && product.b_type == vk::ComponentTypeKHR::SINT8
                && product.c_type == vk::ComponentTypeKHR::SINT32
                && product.result_type == vk::ComponentTypeKHR::SINT32
                && product.saturating_accumulation == vk::FALSE
                && product.scope == vk::ScopeKHR::SUBGROUP
        });
        Ok(int8.map(|size| MatrixSize { m: size.m_size, n: size.n_size, k: size.k_size }).collect())
    }

    fn capabilities(&self, matrices: Vec<MatrixSize>) -> Capabilities {
        let limits = self.properties().limits;
        let usual_size = self.further::<vk::PhysicalDeviceVulkan11Properties>().subgroup_size;
        let control: vk::PhysicalDeviceVulkan13Properties = self.further();
        // The shader must know its subgroups' size, and AMD's and Intel's cards have several. Their
        // drivers report the largest, while their matrix units may do better with the smallest.
        let subgroup_sizes = if control.min_subgroup_size == control.max_subgroup_size {
            vec![control.min_subgroup_size]
        } else if !self.takes_subgroup_size() {
            Vec::new()
        } else if control.min_subgroup_size == usual_size {
            vec![usual_size]
        } else {
            vec![usual_size, control.min_subgroup_size]
        };
        Capabilities {
            matrices,
            subgroup_sizes,
            shared_bytes: limits.max_compute_shared_memory_size,
            threads: limits
                .max_compute_work_group_invocations
                .min(limits.max_compute_work_group_size[0]),
            subgroups: control.max_compute_workgroup_subgroups,
        }
    }
}
