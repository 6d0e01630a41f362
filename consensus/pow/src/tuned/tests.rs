//! Every kernel that this CPU runs, and a model of those it may not, against the scalar path.

use fastrand::Rng;

use super::*;
use crate::kernel::model::Model;
use crate::kernel::{self, STRIP};
use crate::{LayerShape, operand, requant, scalar};

fn kernels() -> Vec<&'static dyn Kernel> {
    [kernel::available(), vec![&Model::<16>, &Model::<32>]].concat()
}

fn cases(profile: Profile, seed: [u8; 32], count: usize) -> (Vec<Attempt>, Vec<[u8; 32]>) {
    let mut rng = Rng::with_seed(3);
    let plain = scalar::Epoch::new(profile, seed);
    let case = |_| {
        let attempt = Attempt { challenge: [rng.u8(..); 32], nonce: rng.u64(..) };
        (attempt, plain.digest(&attempt))
    };
    (0..count).map(case).unzip()
}

#[test]
fn every_kernel_passes_the_check_and_the_first_is_chosen() {
    for kernel in kernels() {
        assert!(choice::first_exact(vec![kernel]).is_some(), "{}", kernel.name());
        println!("{} passes", kernel.name());
    }
    assert_eq!(Epoch::new(Profile::DEV, [0; 32]).kernel_name(), kernels()[0].name());
}

#[test]
fn a_wrong_kernel_gives_way_to_the_next() {
    let right = kernel::available()[0];
    // The second is wrong only above the 16 bits that hidden layers keep.
    for wrong in [&Model::<16, 1> as &dyn Kernel, &Model::<16, 65_536>] {
        assert_eq!(choice::first_exact(vec![wrong, right]).unwrap().name(), right.name());
        assert!(choice::first_exact(vec![wrong]).is_none());
    }
}

#[test]
fn every_kernel_and_scheme_matches_at_every_batch_size() {
    let (attempts, expected) = cases(Profile::DEV, [4; 32], 140);
    for kernel in kernels() {
        let epoch = Epoch::with_kernel(kernel, Profile::DEV, [4; 32]);
        for levels in 0..=2 {
            for len in (1..=52).chain([63, 64, 65, 127, 128, 129, 140]) {
                let scheme = Scheme::with_levels(levels);
                let digests = pass::digests(&epoch.layers, scheme, &attempts[..len]);
                assert!(digests == expected[..len], "{}, {levels} levels, {len}", kernel.name());
            }
        }
    }
}

#[test]
fn every_real_kernel_and_scheme_matches_on_the_production_profile() {
    let (attempts, expected) = cases(Profile::V01, [5; 32], 27);
    for kernel in kernel::available() {
        let epoch = Epoch::with_kernel(kernel, Profile::V01, [5; 32]);
        for levels in 0..=2 {
            let digests = pass::digests(&epoch.layers, Scheme::with_levels(levels), &attempts);
            assert!(digests == expected, "{}, {levels} levels", kernel.name());
        }
    }
}

/// Operands of ±16 that keep their sign for long runs make the largest sums of parts, and wrap the
/// 16-bit accumulators; random ones almost never do.
#[test]
fn extreme_operands_neither_saturate_nor_overflow() {
    let rows = 64;
    let inputs = 4096;
    let outputs = 128;
    let run = 1024;
    let mut rng = Rng::with_seed(6);
    let mut matrix = |rows: usize| -> Vec<u8> {
        let runs = (0..rows * inputs / run).flat_map(|_| {
            let mut bytes = vec![if rng.bool() { 15 } else { 31 }; run];
            // A few others, or the bits that requantization reads would all be zero.
            bytes[..8].fill_with(|| rng.u8(..));
            bytes
        });
        runs.collect()
    };
    let left = matrix(rows);
    let right = matrix(outputs);
    let row = |matrix: &[u8], row: usize| -> Vec<i8> {
        matrix[row * inputs..][..inputs].iter().map(|&byte| operand(byte)).collect()
    };
    let places = |width: usize| {
        (0..rows * width).map(move |i| (i / STRIP % rows, i / STRIP / rows * STRIP + i % STRIP))
    };
    let strips: Vec<u8> =
        places(inputs).map(|(r, c)| operand(left[r * inputs + c]).cast_unsigned()).collect();
    let sums: Vec<i32> =
        places(outputs).map(|(r, c)| scalar::dot(&row(&left, r), &row(&right, c))).collect();
    assert!(sums.iter().any(|&sum| sum > 1_000_000) && sums.iter().any(|&sum| sum < -1_000_000));
    let operands: Vec<u8> = sums.iter().map(|&sum| requant(sum, 2).cast_unsigned()).collect();

    for kernel in kernels() {
        let shape = LayerShape { inputs, outputs, shift: Some(2) };
        let layer =
            Layer::from_bytes(kernel, shape, |output, input| right[output * inputs + input]);
        for levels in 0..=2 {
            let scheme = Scheme::with_levels(levels);
            let mut scratch = vec![0; layer.scratch_len(scheme, rows)];
            let factors = layer.factors(scheme, &strips, &mut scratch);
            let mut actual = vec![0; rows * outputs];
            layer.hidden(&factors, 2, &mut actual);
            assert!(actual == operands, "{}, {levels} levels", kernel.name());
            if levels == 0 {
                let mut actual = vec![0; rows * outputs];
                layer.last(&factors, &mut actual);
                assert!(actual == sums, "{}, whole sums", kernel.name());
            }
        }
    }
}
