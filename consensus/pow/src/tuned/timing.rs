//! Times two kernels against each other, where a CPU's features do not tell which is faster.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::layer::{Layer, TASK_COLUMNS};
use crate::buffer::Buffer;
use crate::kernel::Kernel;
use crate::{LayerShape, Profile};

/// The least batch for which every kernel uses the scheme of a full one.
const ROWS: usize = 384;

/// Each kernel's best run counts, as other work on the machine can only slow a run down.
const RUNS: usize = 3;

/// A kernel counts as faster only if it takes at most this share of the other's time.
const MAX_SHARE: f64 = 0.95;

/// Whether `kernel` clearly beats `other` at one thread's task in a square production layer.
pub(super) fn is_faster(kernel: &'static dyn Kernel, other: &'static dyn Kernel) -> bool {
    let inputs = Profile::V01.hidden as usize;
    let shift = Profile::V01.shift_hidden;
    let shape = LayerShape { inputs, outputs: TASK_COLUMNS, shift: Some(shift) };
    // The values do not change the time, so all weights are the same, and all inputs are zero.
    let strips = Buffer::zeroed(ROWS * inputs);
    let mut outputs = vec![0; ROWS * TASK_COLUMNS];

    let kernels = [kernel, other];
    let layers = kernels.map(|kernel| Layer::from_bytes(kernel, shape, |_, _| 0));
    let schemes = kernels.map(|kernel| kernel.scheme(ROWS));
    let mut scratch = Buffer::zeroed(layers[0].scratch_len(schemes[0], ROWS));
    let mut other_scratch = Buffer::zeroed(layers[1].scratch_len(schemes[1], ROWS));
    let factors = [
        layers[0].factors(schemes[0], &strips, &mut scratch),
        layers[1].factors(schemes[1], &strips, &mut other_scratch),
    ];

    // The two take turns, so that a change in the CPU's speed affects both.
    let mut best = [Duration::MAX; 2];
    for _ in 0..RUNS {
        for (index, best) in best.iter_mut().enumerate() {
            let start = Instant::now();
            layers[index].hidden(&factors[index], shift, black_box(&mut outputs));
            *best = start.elapsed().min(*best);
        }
    }
    tracing::debug!("{} took {:?}, and {} {:?}", kernel.name(), best[0], other.name(), best[1]);
    best[0] < best[1].mul_f64(MAX_SHARE)
}
