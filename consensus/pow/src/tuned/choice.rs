//! Chooses the kernel: the fastest that agrees with the scalar implementation on this CPU.

use std::sync::OnceLock;

use super::layer::{Layer, derive_weights};
use super::pass;
use crate::kernel::{self, Kernel, STRIP, Scheme};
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
    let kernel = first_exact(kernel::available()).expect("no CPU kernel is exact here");
    *CHOSEN.get_or_init(|| kernel)
}

pub(super) fn first_exact(kernels: Vec<&'static dyn Kernel>) -> Option<&'static dyn Kernel> {
    kernels.into_iter().find(|&kernel| {
        let exact = digests_match(kernel) && extreme_sums_match(kernel);
        if !exact {
            tracing::warn!(kernel = kernel.name(), "not using a CPU kernel that computes wrongly");
        }
        exact
    })
}

/// Checks whole attempts, with every scheme and every height of tile.
fn digests_match(kernel: &'static dyn Kernel) -> bool {
    // The small profile, with the shifts of the production one.
    let profile = Profile { shift_hidden: Profile::V01.shift_hidden, ..Profile::DEV };
    let seed = [1; 32];
    let plain = scalar::Epoch::new(profile, seed);
    let layers: Vec<_> = profile.layers().map(|shape| Layer::empty(kernel, shape)).collect();
    derive_weights(&layers, &seed);
    let attempts: Vec<_> = (0..7).map(|nonce| Attempt { challenge: [2; 32], nonce }).collect();
    let expected: Vec<_> = attempts.iter().map(|attempt| plain.digest(attempt)).collect();
    let matches = |levels, rows: usize| {
        let scheme = Scheme::with_levels(levels);
        pass::digests(&layers, scheme, &attempts[..rows]) == expected[..rows]
    };
    let all = attempts.len();
    (1..=all).all(|rows| matches(0, rows)) && matches(1, all) && matches(2, all)
}

/// Checks the greatest and the least sums that a last layer can have.
fn extreme_sums_match(kernel: &'static dyn Kernel) -> bool {
    let inputs = Profile::V01.hidden as usize;
    let shape = LayerShape { inputs, outputs: STRIP, shift: None };
    // Byte 15 is the operand 16.
    let layer = Layer::from_bytes(kernel, shape, |_, _| 15);
    [16_i8, -16].into_iter().all(|input| {
        let plain = Scheme::with_levels(0);
        let mut scratch = vec![0; layer.scratch_len(plain, 1)];
        let factors = layer.factors(plain, &vec![input.cast_unsigned(); inputs], &mut scratch);
        let mut sums = [0; STRIP];
        layer.last(&factors, &mut sums);
        sums == [scalar::dot(&vec![input; inputs], &vec![16; inputs]); STRIP]
    })
}
