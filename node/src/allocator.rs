//! Has glibc's allocator give freed memory back to the system.
//!
//! By itself it raises its threshold for mapping a block each time that a large one is freed. The
//! database's buffers then come from the threads' heaps, which keep their peak size for good. Fixed
//! thresholds keep a node's memory level. No safe interface sets them.

use std::ffi::c_int;

/// The parameters' numbers in `malloc.h`.
const M_TRIM_THRESHOLD: c_int = -1;
const M_MMAP_THRESHOLD: c_int = -3;

const LEAST_MAPPED_BYTES: c_int = 256 << 10;
const MOST_SPARE_BYTES: c_int = 1 << 20;

/// Call it before any other thread starts.
#[allow(unsafe_code)]
pub(crate) fn fix_thresholds() {
    unsafe extern "C" {
        fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    // SAFETY: it takes two numbers, and refuses any that are out of range. It must not race with an
    // allocation, and there is only one thread.
    unsafe {
        mallopt(M_MMAP_THRESHOLD, LEAST_MAPPED_BYTES);
        mallopt(M_TRIM_THRESHOLD, MOST_SPARE_BYTES);
    }
}
