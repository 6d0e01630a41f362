//! The single-threaded inner loops of the tuned path, written once and compiled for each
//! instruction set.
//!
//! A layer multiplies a batch of rows by its weights. A [`Scheme`] cuts that into one or more
//! *products*. Each product goes a *tile* at a time, which is a few rows by one panel, with all its
//! sums in registers. A tile goes a *step* at a time, which is four inputs.
//!
//! Three layouts meet here. Operands are stored as bytes in all of them.
//!
//! - **Panels** hold weights: `[panel][input / 4][output in panel][input % 4]`, so that one step
//!   of a tile reads consecutive bytes. Each weight has the kernel's offset added.
//! - **Strips** hold what a layer takes and gives: `[column / STRIP][row][column % STRIP]`, so
//!   that each thread writes one contiguous part. A row is an attempt.
//! - **Factors** hold the rows of one product, each contiguous: see [`Factor`].

mod factor;
mod interface;
#[cfg(test)]
pub(crate) mod model;
mod multiply;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pack;
mod paired_tile;
mod portable;
mod simd;
mod strassen;
mod tile;
mod winograd;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use factor::{Factor, Factors, STRIP};
pub(crate) use interface::Kernel;
pub(crate) use strassen::{MAX_SPLIT, Scheme};
pub(crate) use winograd::MIN_PAIRED_ROWS;

/// The kernels that this CPU can run, fastest first. The last runs anywhere. One that
/// [uses Winograd's inner product](Kernel::uses_winograd) may be slower than the next.
pub(crate) fn available() -> Vec<&'static dyn Kernel> {
    let mut kernels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    kernels.extend(x86::available());
    #[cfg(target_arch = "aarch64")]
    kernels.extend(neon::detect());
    kernels.push(&portable::Portable as &dyn Kernel);
    kernels
}
