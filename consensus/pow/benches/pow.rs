//! The tuned path beside its baselines, one JSON line for each row.
//!
//! The two sides alternate, and `ratio` is the median of `ours / baseline` over the pairs. Both are
//! times, so lower is better.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use memmap2::MmapMut;
use rayon::prelude::*;
use serde_json::json;
use shake::{ExtendableOutput, Shake256};
use zpu_pow::{Attempt, Epoch, LayerShape, Profile, layer_weights, operand};

const PROFILE: Profile = Profile::V01;
const SEED: [u8; 32] = [0x5a; 32];

fn main() {
    let epoch = Epoch::new(PROFILE, SEED);
    let weights = flat_weights();
    let mut thread_counts = vec![1, rayon::current_num_threads()];
    thread_counts.dedup();
    for threads in thread_counts {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let attempt = [Attempt { challenge: [1; 32], nonce: fastrand::u64(..) }];
            let ours = || epoch.digests(&attempt);
            let baseline = || read_once(&weights);
            compare(&epoch, "one header's proof", "reading the weights once", 101, ours, baseline);
            let ours = || Epoch::new(PROFILE, SEED);
            let baseline = one_lane_weights;
            compare(&epoch, "an epoch's weights", "the shake crate", 11, ours, baseline);
            compare_reused_memory(&epoch);
        });
    }
}

/// Times a step from one epoch to the next, as a resync makes it.
fn compare_reused_memory(epoch: &Epoch) {
    let held = Cell::new(Some(Epoch::shared(PROFILE, SEED)));
    let ours = || {
        let seed = std::array::from_fn(|_| fastrand::u8(..));
        held.set(held.take().map(|old| old.replace(seed)));
    };
    let baseline = || drop(Epoch::new(PROFILE, SEED));
    compare(epoch, "an epoch's weights in reused memory", "in fresh memory", 11, ours, baseline);
}

/// The weights end to end, in huge pages like ours.
fn flat_weights() -> MmapMut {
    let mut bytes = MmapMut::map_anon(PROFILE.macs_per_attempt() as usize).unwrap();
    #[cfg(target_os = "linux")]
    let _ = bytes.advise(memmap2::Advice::HugePage);
    let layers = (0..PROFILE.layers().len()).flat_map(|layer| layer_weights(PROFILE, SEED, layer));
    for (byte, weight) in bytes.iter_mut().zip(layers) {
        *byte = weight.cast_unsigned();
    }
    bytes
}

fn read_once(bytes: &[u8]) -> u8 {
    let fold = |chunk: &[u8]| chunk.iter().fold(0, |all, byte| all ^ byte);
    black_box(bytes).par_chunks(1 << 19).map(fold).reduce(|| 0, |a, b| a ^ b)
}

/// As many operands, from as many messages, as an epoch has.
fn one_lane_weights() -> Vec<Vec<u8>> {
    let layer = |shape: LayerShape| {
        let mut weights = vec![0; shape.inputs * shape.outputs];
        weights.par_chunks_mut(shape.inputs).enumerate().for_each(|(index, row)| {
            Shake256::digest_xof([&SEED[..], &index.to_le_bytes()].concat(), row);
            for byte in row.iter_mut() {
                *byte = operand(*byte).cast_unsigned();
            }
        });
        weights
    };
    PROFILE.layers().map(layer).collect()
}

fn compare<A, B>(
    epoch: &Epoch,
    what: &str,
    against: &str,
    pairs: usize,
    ours: impl Fn() -> A,
    baseline: impl Fn() -> B,
) {
    let times: Vec<_> =
        (0..pairs).map(|_| (milliseconds(&ours), milliseconds(&baseline))).collect();
    let median = |value: fn(&(f64, f64)) -> f64| {
        let mut values: Vec<_> = times.iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        (values[pairs / 2] * 1e3).round() / 1e3
    };
    let row = json!({
        "what": what,
        "against": against,
        "kernel": epoch.kernel_name(),
        "threads": rayon::current_num_threads(),
        "unit": "ms",
        "ours": median(|pair| pair.0),
        "baseline": median(|pair| pair.1),
        "ratio": median(|pair| pair.0 / pair.1),
    });
    println!("{row}");
}

fn milliseconds<T>(work: impl Fn() -> T) -> f64 {
    let start = Instant::now();
    // Bound to a name, so that freeing it is not timed.
    let _result = black_box(work());
    start.elapsed().as_secs_f64() * 1e3
}
