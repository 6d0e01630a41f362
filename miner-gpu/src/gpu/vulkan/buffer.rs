//! Memory on a Vulkan device, and copies between it and the host.
#![allow(unsafe_code)]

use std::{ptr::NonNull, rc::Rc};

use ash::vk;

use super::{
    adapter::failed,
    device::{Device, SubmissionId},
};
use crate::error::{Error, Result};

/// The most that `vkCmdUpdateBuffer` takes.
const LONGEST_UPDATE: usize = 65_536;

pub(super) struct Buffer {
    device: Rc<Device>,
    pub handle: vk::Buffer,
    memory: vk::DeviceMemory,
    length: usize,
}

/// Where a buffer's memory is.
#[derive(Clone, Copy)]
enum Place {
    Card,
    Host,
}

/// The best type of memory among those whose bits are set in `allowed`.
fn memory_type(device: &Device, allowed: u32, place: Place) -> Result<u32> {
    use vk::MemoryPropertyFlags as Flags;
    let properties = device.adapter.memory_properties();
    let main_heap = device.adapter.main_heap();
    let types = (0..).zip(properties.memory_types_as_slice());
    let usable = types.filter(|(index, _)| allowed & (1 << index) != 0);
    // Of equals the first is taken, as drivers list the faster first.
    let best = match place {
        Place::Card => usable.min_by_key(|(_, kind)| kind.heap_index as usize != main_heap),
        Place::Host => usable
            .filter(|(_, kind)| {
                kind.property_flags.contains(Flags::HOST_VISIBLE | Flags::HOST_COHERENT)
            })
            .min_by_key(|(_, kind)| !kind.property_flags.contains(Flags::HOST_CACHED)),
    };
    best.map(|(index, _)| index)
        .ok_or_else(|| Error::Device("its Vulkan driver offers no memory for a buffer".into()))
}

impl Buffer {
    /// In the card's own memory, with nothing written yet.
    pub(super) fn new(device: &Rc<Device>, length: usize) -> Result<Rc<Self>> {
        Self::allocate(device, length, Place::Card).map(Rc::new)
    }

    pub(super) fn holding(device: &Rc<Device>, bytes: &[u8]) -> Result<Rc<Self>> {
        let buffer = Self::new(device, bytes.len())?;
        buffer.upload(bytes)?;
        Ok(buffer)
    }

    fn allocate(device: &Rc<Device>, length: usize, place: Place) -> Result<Self> {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER
            | vk::BufferUsageFlags::TRANSFER_SRC
            | vk::BufferUsageFlags::TRANSFER_DST;
        let wanted = vk::BufferCreateInfo::default().size(length as u64).usage(usage);
        // SAFETY: `wanted` points to nothing.
        let handle = unsafe { device.calls.create_buffer(&wanted, None) }
            .map_err(failed("vkCreateBuffer"))?;
        let mut buffer =
            Self { device: device.clone(), handle, memory: vk::DeviceMemory::null(), length };
        // SAFETY: the buffer was just made on this device.
        let needs = unsafe { device.calls.get_buffer_memory_requirements(handle) };
        let allocation = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(memory_type(device, needs.memory_type_bits, place)?);
        // SAFETY: the memory has the size and type that the buffer needs, and is bound once.
        unsafe {
            let memory = device.calls.allocate_memory(&allocation, None);
            buffer.memory = memory.map_err(failed("vkAllocateMemory"))?;
            let bound = device.calls.bind_buffer_memory(handle, buffer.memory, 0);
            bound.map_err(failed("vkBindBufferMemory"))?;
        }
        Ok(buffer)
    }

    /// Writes its start, and waits until that is done.
    pub(super) fn upload(&self, bytes: &[u8]) -> Result<()> {
        let staging = HostBuffer::new(&self.device, bytes.len())?;
        // SAFETY: the mapping is that long, and the device has not been told of it yet.
        unsafe { staging.start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.device.wait(staging.buffer.copy_to(self, bytes.len())?)
    }

    /// Queues a write of a few whole words to its start. They travel with the command.
    pub(super) fn update(&self, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= self.length && bytes.len().is_multiple_of(4));
        self.device.submit(|commands| {
            for (index, chunk) in bytes.chunks(LONGEST_UPDATE).enumerate() {
                let offset = (index * LONGEST_UPDATE) as u64;
                // SAFETY: the chunk is whole words, short enough, and within the buffer.
                unsafe {
                    self.device.calls.cmd_update_buffer(commands, self.handle, offset, chunk)
                };
            }
        })?;
        Ok(())
    }

    /// Its first `length` bytes, once all that is queued has run.
    pub(super) fn download(&self, length: usize) -> Result<Vec<u8>> {
        let mut staging = HostBuffer::new(&self.device, length)?;
        staging.request(self, length)?;
        Ok(staging.receive()?.to_vec())
    }

    fn copy_to(&self, target: &Self, length: usize) -> Result<SubmissionId> {
        assert!(length <= self.length && length <= target.length);
        let region = vk::BufferCopy::default().size(length as u64);
        // SAFETY: the region is within both buffers.
        self.device.submit(|commands| unsafe {
            self.device.calls.cmd_copy_buffer(commands, self.handle, target.handle, &[region]);
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.device.wait_until_idle() {
            // SAFETY: no command is running. Freeing memory also unmaps it.
            unsafe {
                self.device.calls.destroy_buffer(self.handle, None);
                self.device.calls.free_memory(self.memory, None);
            }
        }
    }
}

/// A buffer that the host can see, which copies go through.
pub(super) struct HostBuffer {
    buffer: Buffer,
    start: NonNull<u8>,
    /// The copy that is on its way here, and its length.
    requested: Option<(SubmissionId, usize)>,
}

impl HostBuffer {
    pub(super) fn new(device: &Rc<Device>, length: usize) -> Result<Self> {
        let buffer = Buffer::allocate(device, length, Place::Host)?;
        let flags = vk::MemoryMapFlags::empty();
        // SAFETY: the memory is visible to the host, and is mapped once.
        let start = unsafe { device.calls.map_memory(buffer.memory, 0, vk::WHOLE_SIZE, flags) }
            .map_err(failed("vkMapMemory"))?;
        let start = NonNull::new(start.cast())
            .ok_or_else(|| Error::Device("vkMapMemory gave no address".into()))?;
        Ok(Self { buffer, start, requested: None })
    }

    /// Queues a copy of a buffer's first `length` bytes.
    pub(super) fn request(&mut self, source: &Buffer, length: usize) -> Result<()> {
        self.requested = Some((source.copy_to(&self.buffer, length)?, length));
        Ok(())
    }

    /// Waits for what was requested last. It is empty if nothing was.
    pub(super) fn receive(&mut self) -> Result<&[u8]> {
        let Some((id, length)) = self.requested.take() else { return Ok(&[]) };
        self.buffer.device.wait(id)?;
        // SAFETY: the copy has filled that much of the mapping, which is coherent. No other can be
        // requested while this is borrowed.
        Ok(unsafe { std::slice::from_raw_parts(self.start.as_ptr(), length) })
    }
}
