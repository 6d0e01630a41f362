//! Zeroed bytes that start on a cache line and, when large, lie in huge pages.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// Bytes in a cache line, and in the widest vector.
pub(crate) const LINE: usize = 64;

/// Bytes in a transparent huge page.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// An aligned byte slice. Huge pages spare it 511 of every 512 page faults and TLB entries.
pub(crate) struct Buffer {
    memory: Memory,
    start: usize,
    len: usize,
}

enum Memory {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Self {
        Self::mapped(len).unwrap_or_else(|| {
            let heap = vec![0; len + LINE];
            let start = heap.as_ptr().addr().wrapping_neg() % LINE;
            Self { memory: Memory::Heap(heap), start, len }
        })
    }

    fn mapped(len: usize) -> Option<Self> {
        if len < HUGE_PAGE / 2 {
            return None;
        }
        // The slack that aligns the start is never touched, so it costs only address space.
        let map = MmapMut::map_anon(len.next_multiple_of(HUGE_PAGE) + HUGE_PAGE).ok()?;
        // Only a hint: ordinary pages work too.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        Some(Self { memory: Memory::Mapped(map), start, len })
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Heap(heap) => &heap[self.start..][..self.len],
            Memory::Mapped(map) => &map[self.start..][..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Heap(heap) => &mut heap[self.start..][..self.len],
            Memory::Mapped(map) => &mut map[self.start..][..self.len],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_of_every_kind_are_aligned_and_zero() {
        for len in [0, 1, 1000, HUGE_PAGE / 2, HUGE_PAGE + 1] {
            let buffer = Buffer::zeroed(len);
            assert_eq!((buffer.len(), buffer.as_ptr().addr() % LINE), (len, 0));
            assert!(buffer.iter().all(|&byte| byte == 0));
        }
    }
}
