//! What the tuned path asks of a kernel, and how every instruction set provides it.

use super::factor::{Factor, Factors};
use super::simd::Simd;
use super::strassen::{Product, Scheme};
use super::{multiply, pack};
use crate::sponge::Words;

/// The loops of one instruction set. Having one proves that this CPU can run it.
pub(crate) trait Kernel: Send + Sync {
    fn name(&self) -> &'static str;

    /// Whether it uses Winograd's inner product, which is faster on some CPUs and slower on others.
    fn uses_winograd(&self) -> bool;

    /// Outputs in a panel.
    fn panel_width(&self) -> usize;

    /// The fastest way to take this many rows through a large square layer.
    fn scheme(&self, rows: usize) -> &'static Scheme;

    /// Turns a block of SHAKE output into the weights of eight outputs of a panel, from
    /// `first_output` on. `steps` is the panel from the block's first input on.
    fn pack(&self, block: &[Words], first_output: usize, steps: &mut [u8]);

    /// Fills a factor with a product's sum of parts of `strips`, which is cut `split` ways on each
    /// side.
    fn gather(&self, strips: &[u8], split: usize, product: &Product, factor: Factor<'_>);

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

    fn uses_winograd(&self) -> bool {
        S::WINOGRAD
    }

    fn panel_width(&self) -> usize {
        S::WIDTH
    }

    fn scheme(&self, rows: usize) -> &'static Scheme {
        Scheme::with_levels(S::STRASSEN_FROM.iter().filter(|&&from| rows >= from).count())
    }

    fn pack(&self, block: &[Words], first_output: usize, steps: &mut [u8]) {
        self.run(
            #[inline(always)]
            || pack::pack(*self, block, first_output, steps),
        );
    }

    fn gather(&self, strips: &[u8], split: usize, product: &Product, factor: Factor<'_>) {
        self.run(
            #[inline(always)]
            || factor.gather::<S>(strips, split, product),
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
