//! Compute shaders on a Vulkan device: compiling one, binding its buffers, and running it.
#![allow(unsafe_code)]

use std::{ffi::CStr, rc::Rc};

use ash::vk;

use super::{
    adapter::failed,
    buffer::Buffer,
    device::{BINDINGS, Device, PARAMETERS, SubmissionId},
};
use crate::{error::Result, gpu::pipeline::word_bytes};

/// What a driver compiles.
pub(super) struct Source<'a> {
    pub spirv: &'a [u32],
    pub entry: &'a CStr,
    /// The specialization constants, in the order of their numbers.
    pub constants: &'a [u32],
    /// For a shader that counts on full subgroups of one size.
    pub subgroup_size: Option<u32>,
}

pub(super) struct Shader {
    device: Rc<Device>,
    pipeline: vk::Pipeline,
}

impl Shader {
    pub(super) fn compile(device: &Rc<Device>, source: &Source) -> Result<Rc<Self>> {
        let code = vk::ShaderModuleCreateInfo::default().code(source.spirv);
        // SAFETY: the SPIR-V is the project's own, which `scripts/check-shaders` validates.
        let module = unsafe { device.calls.create_shader_module(&code, None) }
            .map_err(failed("vkCreateShaderModule"))?;

        let entry = |constant_id| vk::SpecializationMapEntry {
            constant_id,
            offset: 4 * constant_id,
            size: 4,
        };
        let entries: Vec<_> = (0..source.constants.len() as u32).map(entry).collect();
        let values = word_bytes(source.constants);
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&values);
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(source.entry)
            .specialization_info(&constants);
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = source.subgroup_size {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            // A device that cannot be asked has shapes only if it has just one size.
            if device.adapter.takes_subgroup_size() {
                required.required_subgroup_size = size;
                stage = stage.push_next(&mut required);
            }
        }
        let wanted = vk::ComputePipelineCreateInfo::default().stage(stage).layout(device.layout);
        // SAFETY: all that `wanted` points to outlives the call, and a pipeline outlives its
        // module.
        let compiled = unsafe {
            let cache = vk::PipelineCache::null();
            let compiled = device.calls.create_compute_pipelines(cache, &[wanted], None);
            device.calls.destroy_shader_module(module, None);
            compiled
        };
        let pipelines = compiled.map_err(|(_, code)| failed("vkCreateComputePipelines")(code))?;
        Ok(Rc::new(Self { device: device.clone(), pipeline: pipelines[0] }))
    }
}

impl Drop for Shader {
    fn drop(&mut self) {
        if self.device.wait_until_idle() {
            // SAFETY: no command is running.
            unsafe { self.device.calls.destroy_pipeline(self.pipeline, None) };
        }
    }
}

/// A shader with its buffers bound.
pub(super) struct Pass {
    shader: Rc<Shader>,
    pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
    /// They must last as long as the set that names them.
    buffers: Vec<Rc<Buffer>>,
}

impl Pass {
    /// The buffers are in the order of their binding numbers.
    pub(super) fn new(shader: &Rc<Shader>, buffers: &[&Rc<Buffer>]) -> Result<Self> {
        let device = &shader.device;
        let kind = vk::DescriptorType::STORAGE_BUFFER;
        let sizes = [vk::DescriptorPoolSize { ty: kind, descriptor_count: BINDINGS }];
        let wanted = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        // SAFETY: `sizes` outlives the call.
        let pool = unsafe { device.calls.create_descriptor_pool(&wanted, None) }
            .map_err(failed("vkCreateDescriptorPool"))?;
        let mut pass = Self {
            shader: shader.clone(),
            pool,
            set: vk::DescriptorSet::null(),
            buffers: buffers.iter().map(|&buffer| buffer.clone()).collect(),
        };

        let layouts = [device.set_layout];
        let wanted =
            vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        // SAFETY: the pool has room for one set of this layout.
        pass.set = unsafe { device.calls.allocate_descriptor_sets(&wanted) }
            .map_err(failed("vkAllocateDescriptorSets"))?[0];
        for (binding, buffer) in (0..BINDINGS).zip(&pass.buffers) {
            let whole =
                [vk::DescriptorBufferInfo::default().buffer(buffer.handle).range(vk::WHOLE_SIZE)];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(pass.set)
                .dst_binding(binding)
                .descriptor_type(kind)
                .buffer_info(&whole);
            // SAFETY: the layout has this binding, and nothing uses the set yet.
            unsafe { device.calls.update_descriptor_sets(&[write], &[]) };
        }
        Ok(pass)
    }

    /// Queues a grid of workgroups, as a submission of its own: a system's watchdog times each one.
    ///
    /// The shaders check no bounds, so the grid and the parameters must suit the buffers.
    pub(super) fn run(
        &self,
        grid: [u32; 2],
        parameters: [u32; PARAMETERS],
    ) -> Result<SubmissionId> {
        let device = &self.shader.device;
        let calls = &device.calls;
        let compute = vk::PipelineBindPoint::COMPUTE;
        let stage = vk::ShaderStageFlags::COMPUTE;
        // SAFETY: the pipeline and the set are alive, and were made with the device's one layout.
        device.submit(|commands| unsafe {
            calls.cmd_bind_pipeline(commands, compute, self.shader.pipeline);
            calls.cmd_bind_descriptor_sets(commands, compute, device.layout, 0, &[self.set], &[]);
            calls.cmd_push_constants(commands, device.layout, stage, 0, &word_bytes(&parameters));
            calls.cmd_dispatch(commands, grid[0], grid[1], 1);
        })
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let device = &self.shader.device;
        if device.wait_until_idle() {
            // SAFETY: no command is running. The set goes with its pool.
            unsafe { device.calls.destroy_descriptor_pool(self.pool, None) };
        }
    }
}
