//! Has glibc's allocator give freed memory back to the system. No safe interface does that.
//!
//! glibc keeps a heap for each of many threads, and by itself shrinks one only at its end. One small
//! block there holds all the free pages below it, so each heap stays at its peak for good, and a
//! node's memory rises with every burst of work that lands on another thread.

#![allow(unsafe_code)]

use std::ffi::c_int;

/// The parameters' numbers in `malloc.h`.
const M_TRIM_THRESHOLD: c_int = -1;
const M_MMAP_THRESHOLD: c_int = -3;

const LEAST_MAPPED_BYTES: c_int = 256 << 10;
const MOST_SPARE_BYTES: c_int = 1 << 20;

unsafe extern "C" {
    fn mallopt(parameter: c_int, value: c_int) -> c_int;
    /// It takes each heap's lock in turn, so any thread may call it at any time.
    safe fn malloc_trim(spare_bytes: usize) -> c_int;
}

/// Keeps large blocks, such as the database's buffers, out of the heaps. By itself glibc raises both
/// thresholds each time that such a block is freed. Call it before any other thread starts.
pub fn fix_allocator_thresholds() {
    // SAFETY: it takes two numbers, and refuses any that are out of range. It must not race with an
    // allocation, and there is only one thread.
    unsafe {
        mallopt(M_MMAP_THRESHOLD, LEAST_MAPPED_BYTES);
        mallopt(M_TRIM_THRESHOLD, MOST_SPARE_BYTES);
    }
}

/// Gives back the free pages in the middle of every heap.
pub(crate) fn release_free_pages() {
    malloc_trim(0);
}
