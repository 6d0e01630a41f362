//! The single-threaded inner loops of the tuned path, written once and compiled for each
//! instruction set.
//!
//! Three layouts meet here. Operands are stored as bytes in all of them.
//!
//! - **Panels** hold weights: `[panel][input / 4][output in panel][input % 4]`, so that one step
//!   of a tile reads consecutive bytes. Each weight has the kernel's offset added.
//! - **Strips** hold what a layer takes and gives: `[column / STRIP][row][column % STRIP]`, so
//!   that each thread writes one contiguous part. A row is an attempt.
//! - **Factors** hold the rows of one product, each contiguous: see [`Factor`].

mod factor;
#[cfg(test)]
pub(crate) mod model;
mod multiply;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pack;
mod portable;
mod simd;
mod strassen;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use factor::{Factor, Factors};
pub(crate) use strassen::{MAX_SPLIT, Scheme};

use simd::Simd;
use strassen::Term;

/// Columns in a strip. Every width of a known profile is a multiple of it.
pub(crate) const STRIP: usize = 64;

/// The loops of one instruction set. Having one proves that this CPU can run it.
pub(crate) trait Kernel: Send + Sync {
    fn name(&self) -> &'static str;

    /// Outputs in a panel.
    fn panel_width(&self) -> usize;

    /// The fastest way to take this many rows through a large square layer.
    fn scheme(&self, rows: usize) -> &'static Scheme;

    /// Turns [`Kernel::panel_width`] rows of SHAKE output into one panel of weights.
    fn pack(&self, rows: &[u8], panel: &mut [u8]);

    /// Fills a factor with a sum of parts of `strips`, which is cut `split` ways on each side.
    fn gather(&self, strips: &[u8], split: usize, terms: &[Term], factor: Factor<'_>);

    /// Multiplies by some panels of a layer, and writes the requantized sums as strips.
    fn hidden(&self, factors: &Factors<'_>, panels: &[u8], shift: u32, strips: &mut [u8]);

    /// Multiplies by one strip's worth of panels, and writes the whole sums. `factors` must be
    /// those of the plain scheme.
    fn last(&self, factors: &Factors<'_>, panels: &[u8], strip: &mut [i32]);
}

impl<S: Simd> Kernel for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn panel_width(&self) -> usize {
        S::WIDTH
    }

    fn scheme(&self, rows: usize) -> &'static Scheme {
        Scheme::with_levels(S::STRASSEN_FROM.iter().filter(|&&from| rows >= from).count())
    }

    fn pack(&self, rows: &[u8], panel: &mut [u8]) {
        self.run(
            #[inline(always)]
            || pack::pack(*self, rows, panel),
        );
    }

    fn gather(&self, strips: &[u8], split: usize, terms: &[Term], factor: Factor<'_>) {
        self.run(
            #[inline(always)]
            || factor.gather(strips, split, terms),
        );
    }

    fn hidden(&self, factors: &Factors<'_>, panels: &[u8], shift: u32, strips: &mut [u8]) {
        self.run(
            #[inline(always)]
            || multiply::hidden(*self, factors, panels, shift, strips),
        );
    }

    fn last(&self, factors: &Factors<'_>, panels: &[u8], strip: &mut [i32]) {
        self.run(
            #[inline(always)]
            || multiply::last(*self, factors, panels, strip),
        );
    }
}

/// The kernels that this CPU can run, fastest first. The last runs anywhere.
pub(crate) fn available() -> Vec<&'static dyn Kernel> {
    let mut kernels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    kernels.extend(x86::available());
    #[cfg(target_arch = "aarch64")]
    kernels.extend(neon::detect());
    kernels.push(&portable::Portable as &dyn Kernel);
    kernels
}
