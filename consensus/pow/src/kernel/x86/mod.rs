//! The x86-64 kernels.
#![allow(unsafe_code)]

mod avx2;
mod avx512;
mod avx_vnni;
mod shared;

use super::Kernel;

/// The kernels that this CPU can run, fastest first.
pub(super) fn available() -> impl Iterator<Item = &'static dyn Kernel> {
    let detected = [
        avx512::detect_winograd(),
        avx512::detect_vnni(),
        avx_vnni::detect(),
        avx512::detect_bw(),
        avx2::detect(),
    ];
    detected.into_iter().flatten()
}
