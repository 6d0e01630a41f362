//! A wgpu device, with its errors turned into values.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use wgpu::{Buffer, BufferUsages, ComputePipeline};

use super::adapters::adapters;
use crate::{
    error::{Error, Result},
    line::excerpt,
};

fn refused(cause: impl std::fmt::Display) -> Error {
    Error::Device(format!("wgpu: {}", excerpt(&cause.to_string(), 600)))
}

/// A compute pipeline with its buffers bound.
pub(super) struct Pass {
    pipeline: ComputePipeline,
    bindings: wgpu::BindGroup,
}

/// A pass, and the grid of workgroups that runs it.
#[derive(Clone, Copy)]
pub(super) struct Dispatch<'a> {
    pub pass: &'a Pass,
    pub across: usize,
    pub down: usize,
}

/// A copy of a buffer's first bytes into one that the host can read.
pub(super) struct CopyBack<'a> {
    pub from: &'a Buffer,
    pub to: &'a Buffer,
    pub bytes: usize,
}

pub(super) struct Context {
    device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The first error. Left alone, wgpu would panic on it.
    failure: Arc<Mutex<Option<Error>>>,
}

impl Context {
    pub(super) fn open(ordinal: usize) -> Result<Self> {
        let adapter =
            adapters().into_iter().nth(ordinal).ok_or_else(|| refused("the adapter has gone"))?;
        let wanted =
            wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) =
            pollster::block_on(adapter.request_device(&wanted)).map_err(refused)?;
        let failure = Arc::new(Mutex::new(None));
        let errors = failure.clone();
        let losses = failure.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            errors.lock().get_or_insert(refused(error));
        }));
        device.set_device_lost_callback(move |_, why| {
            losses.lock().get_or_insert(refused(format!("the device was lost: {why}")));
        });
        Ok(Self { device, queue, failure })
    }

    /// Fails if wgpu has reported an error.
    pub(super) fn check(&self) -> Result<()> {
        match &*self.failure.lock() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// The most bytes that a shader can see in one buffer.
    pub(super) fn largest_buffer(&self) -> u64 {
        let limits = self.device.limits();
        limits.max_buffer_size.min(limits.max_storage_buffer_binding_size)
    }

    fn create(&self, bytes: usize, usage: BufferUsages) -> Buffer {
        let usage = usage | BufferUsages::COPY_DST;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        })
    }

    /// A buffer for shaders.
    pub(super) fn buffer(&self, bytes: usize) -> Buffer {
        self.create(bytes, BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC)
    }

    pub(super) fn constant(&self, bytes: &[u8]) -> Buffer {
        let buffer = self.buffer(bytes.len());
        self.queue.write_buffer(&buffer, 0, bytes);
        buffer
    }

    /// A buffer that the host can read.
    pub(super) fn readback(&self, bytes: usize) -> Buffer {
        self.create(bytes, BufferUsages::MAP_READ)
    }

    pub(super) fn compile(
        &self,
        source: &str,
        entry: &str,
        constants: &[(&str, f64)],
    ) -> ComputePipeline {
        let source = wgpu::ShaderSource::Wgsl(source.into());
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(entry),
            layout: None,
            module: &self
                .device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(entry), source }),
            entry_point: Some(entry),
            // Every tile is written before it is read.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants,
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        })
    }

    /// Binds buffers in the order of their binding numbers.
    pub(super) fn bind(&self, pipeline: &ComputePipeline, buffers: &[&Buffer]) -> Pass {
        let entries: Vec<_> = buffers
            .iter()
            .zip(0..)
            .map(|(buffer, binding)| wgpu::BindGroupEntry {
                binding,
                resource: buffer.as_entire_binding(),
            })
            .collect();
        let layout = &pipeline.get_bind_group_layout(0);
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        });
        Pass { pipeline: pipeline.clone(), bindings }
    }

    /// Queues the passes, and then the copy.
    pub(super) fn submit(
        &self,
        passes: &[Dispatch],
        copy: Option<CopyBack>,
    ) -> Result<wgpu::SubmissionIndex> {
        self.check()?;
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut compute = encoder.begin_compute_pass(&Default::default());
        for &Dispatch { pass, across, down } in passes {
            compute.set_pipeline(&pass.pipeline);
            compute.set_bind_group(0, &pass.bindings, &[]);
            compute.dispatch_workgroups(across as u32, down as u32, 1);
        }
        drop(compute);
        if let Some(CopyBack { from, to, bytes }) = copy {
            encoder.copy_buffer_to_buffer(from, 0, to, 0, bytes as u64);
        }
        Ok(self.queue.submit([encoder.finish()]))
    }

    pub(super) fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let waited = self
            .device
            .poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: None });
        self.check()?;
        waited.map_err(refused)?;
        Ok(())
    }

    /// Waits for the submission that fills a readback buffer, and looks into it.
    pub(super) fn read<T>(
        &self,
        submission: wgpu::SubmissionIndex,
        readback: &Buffer,
        look: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let (sender, mapped) = mpsc::channel();
        readback.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        self.wait(submission)?;
        mapped.try_recv().map_err(refused)?.map_err(refused)?;
        let seen = look(&readback.get_mapped_range(..).map_err(refused)?);
        readback.unmap();
        seen
    }
}
