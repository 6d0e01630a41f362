//! The FP8C proof of work and its CPU kernels.
