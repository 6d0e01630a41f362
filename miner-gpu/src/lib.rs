//! ZPU's worker pool and mining back ends.
