//! The x86-64 kernels.
#![allow(unsafe_code)]

mod avx2;
mod avx512;
mod avx_vnni;
mod shared;

use super::Kernel;

/// The kernels that this CPU can run, fastest first.
pub(super) fn available() -> impl Iterator<Item = &'static dyn Kernel> {
    [avx512::detect::<true>(), avx_vnni::detect(), avx512::detect::<false>(), avx2::detect()]
        .into_iter()
        .flatten()
}
