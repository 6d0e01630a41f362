//! Chooses the kernel: the fastest that agrees with the scalar implementation on this CPU.

use std::sync::OnceLock;

use super::layer::Layer;
use super::{Epoch, pass};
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
    CHOSEN.get().copied().unwrap_or_else(|| {
        let kernel = first_exact(kernel::available()).expect("no CPU kernel is exact here");
        *CHOSEN.get_or_init(|| kernel)
    })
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
    let plain = scalar::Epoch::new(profile, [1; 32]);
    let tuned = Epoch::with_kernel(kernel, profile, [1; 32]);
    let attempts: Vec<_> = (0..7).map(|nonce| Attempt { challenge: [2; 32], nonce }).collect();
    let expected: Vec<_> = attempts.iter().map(|attempt| plain.digest(attempt)).collect();
    let all = attempts.len();
    (1..=all).map(|rows| (0, rows)).chain([(1, all), (2, all)]).all(|(levels, rows)| {
        let scheme = Scheme::with_levels(levels);
        pass::digests(&tuned.layers, scheme, &attempts[..rows]) == expected[..rows]
    })
}

/// Checks the greatest and the least sums that a last layer can have.
fn extreme_sums_match(kernel: &'static dyn Kernel) -> bool {
    let inputs = Profile::V01.hidden as usize;
    let layer = Layer::empty(kernel, LayerShape { inputs, outputs: STRIP, shift: None });
    // Byte 15 is the operand 16.
    layer.fill(|_, bytes| bytes.fill(15));
    [16_i8, -16].into_iter().all(|input| {
        let plain = Scheme::with_levels(0);
        let mut scratch = vec![0; layer.scratch_len(plain, 1)];
        let factors = layer.factors(plain, &vec![input.cast_unsigned(); inputs], &mut scratch);
        let mut sums = [0; STRIP];
        layer.last(&factors, &mut sums);
        sums == [scalar::dot(&vec![input; inputs], &vec![16; inputs]); STRIP]
    })
}
