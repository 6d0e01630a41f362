//! Chooses the kernel: the fastest that agrees with the scalar implementation on this CPU.

use std::sync::OnceLock;

use super::layer::{Layer, derive_weights};
use super::{pass, timing};
use crate::kernel::{self, Kernel, MAX_SPLIT, MIN_PAIRED_ROWS, STRIP, Scheme};
use crate::{Attempt, LayerShape, Profile, scalar};

/// The kernel for this process, checked on first use.
///
/// # Panics
/// If even the portable kernel computes wrong digests: such a machine can verify nothing.
pub(super) fn kernel() -> &'static dyn Kernel {
    static CHOSEN: OnceLock<&dyn Kernel> = OnceLock::new();
    // The check uses rayon, which may run another caller on this very thread while it waits. So it
    // holds no lock, and callers that race each make it.
    if let Some(&chosen) = CHOSEN.get() {
        return chosen;
    }
    let kernel =
        choose(kernel::available(), timing::is_faster).expect("no CPU kernel is exact here");
    *CHOSEN.get_or_init(|| kernel)
}

/// The first exact kernel. One that uses Winograd's inner product must also be faster than the next.
pub(super) fn choose(
    kernels: Vec<&'static dyn Kernel>,
    is_faster: fn(&'static dyn Kernel, &'static dyn Kernel) -> bool,
) -> Option<&'static dyn Kernel> {
    let mut exact = kernels.into_iter().filter(|&kernel| is_exact(kernel));
    let first = exact.next()?;
    if first.uses_winograd()
        && let Some(next) = exact.next()
        && !is_faster(first, next)
    {
        return Some(next);
    }
    Some(first)
}

pub(super) fn is_exact(kernel: &'static dyn Kernel) -> bool {
    let is_exact = digests_match(kernel) && extreme_sums_match(kernel);
    if !is_exact {
        tracing::warn!(kernel = kernel.name(), "not using a CPU kernel that computes wrongly");
    }
    is_exact
}

/// Checks whole attempts, with every scheme and every height of tile.
fn digests_match(kernel: &'static dyn Kernel) -> bool {
    // The small profile, with the shifts of the production one.
    let profile = Profile { shift_hidden: Profile::V01.shift_hidden, ..Profile::DEV };
    let seed = [1; 32];
    let plain = scalar::Epoch::new(profile, seed);
    let layers: Vec<_> = profile.layers().map(|shape| Layer::empty(kernel, shape)).collect();
    derive_weights(&layers, &seed);
    let distinct: Vec<_> = (0..7).map(|nonce| Attempt { challenge: [2; 32], nonce }).collect();
    let expected: Vec<_> = distinct.iter().map(|attempt| plain.digest(attempt)).collect();
    let matches = |levels, rows: usize| {
        let attempts: Vec<_> = distinct.iter().copied().cycle().take(rows).collect();
        let digests = pass::digests(&layers, Scheme::with_levels(levels), &attempts);
        digests.iter().eq(expected.iter().cycle().take(rows))
    };
    // Only large batches have paired rows.
    let most_rows =
        if kernel.uses_winograd() { (MIN_PAIRED_ROWS + 1) * MAX_SPLIT } else { distinct.len() };
    (1..distinct.len()).all(|rows| matches(0, rows))
        && (0..=2).all(|levels| matches(levels, most_rows))
}

/// Checks the greatest and the least sums that a last layer can have.
fn extreme_sums_match(kernel: &'static dyn Kernel) -> bool {
    let inputs = Profile::V01.hidden as usize;
    let shape = LayerShape { inputs, outputs: STRIP, shift: None };
    // Byte 15 is the operand 16.
    let layer = Layer::from_bytes(kernel, shape, |_, _| 15);
    let rows = if kernel.uses_winograd() { MIN_PAIRED_ROWS + 1 } else { 1 };
    let plain = Scheme::with_levels(0);
    [16_i8, -16].into_iter().all(|input| {
        let strips = vec![input.cast_unsigned(); rows * inputs];
        let mut scratch = vec![0; layer.scratch_len(plain, rows)];
        let mut sums = vec![0; rows * STRIP];
        layer.last(&layer.factors(plain, &strips, &mut scratch), &mut sums);
        let expected = scalar::dot(&vec![input; inputs], &vec![16; inputs]);
        sums.iter().all(|&sum| sum == expected)
    })
}
