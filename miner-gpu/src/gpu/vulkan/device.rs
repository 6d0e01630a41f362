//! An open Vulkan device and its one queue, on which commands run strictly in order.
#![allow(unsafe_code)]

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    time::Duration,
};

use ash::{khr, vk};

use super::adapter::{Adapter, failed};
use crate::error::{Error, Result};

/// The storage buffers that a shader may bind.
pub(super) const BINDINGS: u32 = 5;

/// The words of push constants that a shader may take.
pub(super) const PARAMETERS: usize = 6;

/// A submission's number, by which to wait for it. Submissions end in the order of their numbers.
#[derive(Debug, Clone, Copy)]
pub(super) struct SubmissionId(u64);

pub(super) struct Device {
    pub adapter: Adapter,
    pub calls: ash::Device,
    /// All the shaders share these two.
    pub set_layout: vk::DescriptorSetLayout,
    pub layout: vk::PipelineLayout,
    queue: vk::Queue,
    command_pool: vk::CommandPool,
    /// Counts the submissions that have ended.
    timeline: vk::Semaphore,
    submitted: Cell<u64>,
    /// Command buffers that may be in use, oldest first.
    in_flight: RefCell<VecDeque<(SubmissionId, vk::CommandBuffer)>>,
    /// How long a submission may take before the device counts as hung.
    timeout: Duration,
    /// A device that has hung or been lost is not used again.
    failure: RefCell<Option<Error>>,
}

/// A family that only computes leaves the desktop its own queue.
fn queue_family(adapter: Adapter) -> Result<u32> {
    // SAFETY: the handle came from this instance.
    let families =
        unsafe { adapter.instance().get_physical_device_queue_family_properties(adapter.handle) };
    let computing = (0..).zip(families).filter(|(_, family)| {
        family.queue_count > 0 && family.queue_flags.contains(vk::QueueFlags::COMPUTE)
    });
    let best =
        computing.min_by_key(|(_, family)| family.queue_flags.contains(vk::QueueFlags::GRAPHICS));
    best.map(|(index, _)| index).ok_or_else(|| Error::Device("it has no compute queue".into()))
}

fn create_device(adapter: Adapter, family: u32) -> Result<ash::Device> {
    let queues =
        [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[0.5])];
    let extensions = [khr::cooperative_matrix::NAME.as_ptr()];
    let mut matrices =
        vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(true);
    let mut of_1_2 = vk::PhysicalDeviceVulkan12Features::default()
        .shader_int8(true)
        .timeline_semaphore(true)
        .vulkan_memory_model(true)
        .vulkan_memory_model_device_scope(true);
    let mut of_1_3 = vk::PhysicalDeviceVulkan13Features::default()
        .subgroup_size_control(true)
        .compute_full_subgroups(true)
        .maintenance4(true);
    let wanted = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&extensions)
        .push_next(&mut matrices)
        .push_next(&mut of_1_2)
        .push_next(&mut of_1_3);
    // SAFETY: all that `wanted` points to outlives the call, and a missing feature is an error.
    unsafe { adapter.instance().create_device(adapter.handle, &wanted, None) }
        .map_err(failed("vkCreateDevice"))
}

impl Device {
    pub(super) fn open(adapter: Adapter, timeout: Duration) -> Result<Self> {
        let family = queue_family(adapter)?;
        let calls = create_device(adapter, family)?;
        // SAFETY: the device was made with one queue of this family.
        let queue = unsafe { calls.get_device_queue(family, 0) };
        // If a later step fails, dropping this destroys what was made. Null handles are ignored.
        let mut device = Self {
            adapter,
            calls,
            set_layout: vk::DescriptorSetLayout::null(),
            layout: vk::PipelineLayout::null(),
            queue,
            command_pool: vk::CommandPool::null(),
            timeline: vk::Semaphore::null(),
            submitted: Cell::new(0),
            in_flight: RefCell::default(),
            timeout,
            failure: RefCell::default(),
        };
        device.create_layouts()?;

        let pool = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::TRANSIENT)
            .queue_family_index(family);
        // SAFETY: the family is that of the device's queue.
        device.command_pool = unsafe { device.calls.create_command_pool(&pool, None) }
            .map_err(failed("vkCreateCommandPool"))?;

        let mut counting =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let semaphore = vk::SemaphoreCreateInfo::default().push_next(&mut counting);
        // SAFETY: the device was made with timeline semaphores.
        device.timeline = unsafe { device.calls.create_semaphore(&semaphore, None) }
            .map_err(failed("vkCreateSemaphore"))?;
        Ok(device)
    }

    fn create_layouts(&mut self) -> Result<()> {
        let binding = |number| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(number)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        };
        let bindings: Vec<_> = (0..BINDINGS).map(binding).collect();
        let set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: `bindings` outlives the call.
        self.set_layout = unsafe { self.calls.create_descriptor_set_layout(&set, None) }
            .map_err(failed("vkCreateDescriptorSetLayout"))?;

        let sets = [self.set_layout];
        let parameters = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(4 * PARAMETERS as u32)];
        let layout = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&sets)
            .push_constant_ranges(&parameters);
        // SAFETY: both arrays outlive the call, and the set's layout is this device's.
        self.layout = unsafe { self.calls.create_pipeline_layout(&layout, None) }
            .map_err(failed("vkCreatePipelineLayout"))?;
        Ok(())
    }

    /// Runs an action on the queue, unless one has failed before.
    fn unless_failed<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(failure) = self.failure.borrow().clone() {
            return Err(failure);
        }
        action().inspect_err(|error| *self.failure.borrow_mut() = Some(error.clone()))
    }

    /// Queues the commands that `record` writes. They see all that earlier commands wrote, and the
    /// host sees what they write once it has waited for them.
    pub(super) fn submit(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<SubmissionId> {
        self.unless_failed(|| {
            let commands = self.record(record)?;
            let id = SubmissionId(self.submitted.get() + 1);
            let buffers = [commands];
            let semaphores = [self.timeline];
            let values = [id.0];
            let mut counting =
                vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
            let submission = vk::SubmitInfo::default()
                .command_buffers(&buffers)
                .signal_semaphores(&semaphores)
                .push_next(&mut counting);
            // SAFETY: the commands are complete, and whatever they use waits for the queue before
            // it is destroyed. Only this thread has the queue.
            unsafe { self.calls.queue_submit(self.queue, &[submission], vk::Fence::null()) }
                .map_err(failed("vkQueueSubmit"))?;
            self.submitted.set(id.0);
            self.in_flight.borrow_mut().push_back((id, commands));
            Ok(id)
        })
    }

    fn record(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<vk::CommandBuffer> {
        let wanted = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.command_pool)
            .command_buffer_count(1);
        let once = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        let on_device = vk::PipelineStageFlags::COMPUTE_SHADER | vk::PipelineStageFlags::TRANSFER;
        let writes = vk::AccessFlags::SHADER_WRITE | vk::AccessFlags::TRANSFER_WRITE;
        let reads = vk::AccessFlags::SHADER_READ
            | vk::AccessFlags::TRANSFER_READ
            | vk::AccessFlags::HOST_READ;
        let barrier =
            vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(reads | writes);
        // SAFETY: the pool is this device's, and the one new buffer is begun, filled and ended.
        unsafe {
            let commands = self.calls.allocate_command_buffers(&wanted);
            let commands = commands.map_err(failed("vkAllocateCommandBuffers"))?[0];
            let begun = self.calls.begin_command_buffer(commands, &once);
            begun.map_err(failed("vkBeginCommandBuffer"))?;
            record(commands);
            // A barrier holds back everything that is later in the queue, in any submission.
            self.calls.cmd_pipeline_barrier(
                commands,
                on_device,
                on_device | vk::PipelineStageFlags::HOST,
                vk::DependencyFlags::empty(),
                &[barrier],
                &[],
                &[],
            );
            self.calls.end_command_buffer(commands).map_err(failed("vkEndCommandBuffer"))?;
            Ok(commands)
        }
    }

    /// Waits for a submission. It and each unfinished one before it get the whole timeout.
    pub(super) fn wait(&self, id: SubmissionId) -> Result<()> {
        self.unless_failed(|| {
            let mut in_flight = self.in_flight.borrow_mut();
            while let Some(&(oldest, commands)) = in_flight.front()
                && oldest.0 <= id.0
            {
                self.wait_for_one(oldest)?;
                // SAFETY: the device is done with it.
                unsafe { self.calls.free_command_buffers(self.command_pool, &[commands]) };
                in_flight.pop_front();
            }
            Ok(())
        })
    }

    fn wait_for_one(&self, id: SubmissionId) -> Result<()> {
        let semaphores = [self.timeline];
        let values = [id.0];
        let awaited = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is this device's timeline.
        match unsafe { self.calls.wait_semaphores(&awaited, self.timeout.as_nanos() as u64) } {
            Err(vk::Result::TIMEOUT) => Err(Error::Device(format!(
                "the device hung: Vulkan had not finished one step after {:.1} s. If it is only \
                 slow, raise --worker-timeout",
                self.timeout.as_secs_f64()
            ))),
            outcome => outcome.map_err(failed("vkWaitSemaphores")),
        }
    }

    /// Waits for all work, and says whether it has ended. If it has not, what the device may be
    /// using is left for the end of the process: destroying it could block for ever.
    pub(super) fn wait_until_idle(&self) -> bool {
        self.wait(SubmissionId(self.submitted.get())).is_ok()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if !self.wait_until_idle() {
            return;
        }
        // SAFETY: the queue is idle, and every buffer and shader is gone, as each holds the device.
        unsafe {
            self.calls.destroy_semaphore(self.timeline, None);
            self.calls.destroy_command_pool(self.command_pool, None);
            self.calls.destroy_pipeline_layout(self.layout, None);
            self.calls.destroy_descriptor_set_layout(self.set_layout, None);
            self.calls.destroy_device(None);
        }
    }
}
