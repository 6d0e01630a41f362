//! The tuned path beside its baselines, one JSON line for each row.
//!
//! The two sides alternate, and `ratio` is the median of `ours / baseline` over the pairs. Both are
//! times, so lower is better.

use std::hint::black_box;
use std::time::Instant;

use rayon::prelude::*;
use serde_json::json;
use shake::{ExtendableOutput, Shake256};
use zpu_pow::{Attempt, Epoch, Profile, layer_weights, operand};

const PROFILE: Profile = Profile::V01;
const SEED: [u8; 32] = [0x5a; 32];

fn main() {
    let epoch = Epoch::new(PROFILE, SEED);
    let words = weights_as_words();
    let mut thread_counts = vec![1, rayon::current_num_threads()];
    thread_counts.dedup();
    for threads in thread_counts {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let attempt = [Attempt { challenge: [1; 32], nonce: fastrand::u64(..) }];
            let (ours, baseline) = (|| epoch.digests(&attempt), || read_once(&words));
            compare(&epoch, "one header's proof", "reading the weights once", 101, ours, baseline);
            let (ours, baseline) = (|| Epoch::new(PROFILE, SEED), one_lane_weights);
            compare(&epoch, "an epoch's weights", "the shake crate", 11, ours, baseline);
        });
    }
}

fn weights_as_words() -> Vec<u64> {
    let layers = (0..PROFILE.layers().len()).flat_map(|layer| layer_weights(PROFILE, SEED, layer));
    let bytes: Vec<u8> = layers.map(i8::cast_unsigned).collect();
    bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect()
}

fn read_once(words: &[u64]) -> u64 {
    let fold = |chunk: &[u64]| chunk.iter().fold(0, |all, word| all ^ word);
    black_box(words).par_chunks(1 << 16).map(fold).reduce(|| 0, |a, b| a ^ b)
}

/// As many operands, from as many messages, as an epoch has.
fn one_lane_weights() -> Vec<Vec<u8>> {
    let layer = |shape: zpu_pow::LayerShape| {
        let mut weights = vec![0; shape.inputs * shape.outputs];
        weights.par_chunks_mut(shape.inputs).enumerate().for_each(|(index, row)| {
            Shake256::digest_xof([&SEED[..], &index.to_le_bytes()].concat(), row);
            row.iter_mut().for_each(|byte| *byte = operand(*byte).cast_unsigned());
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
