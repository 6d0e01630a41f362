//! Every kernel that this CPU runs, and a model of those it may not, against the scalar path.

use fastrand::Rng;

use super::*;
use crate::kernel::model::Model;
use crate::kernel::{self, STRIP};
use crate::{LayerShape, operand, requant, scalar};

/// `ZPU_KERNEL_PREFIX` keeps only those whose names start with it, which saves an emulator's time.
fn kernels() -> Vec<&'static dyn Kernel> {
    let prefix = std::env::var("ZPU_KERNEL_PREFIX").unwrap_or_default();
    let mut kernels = kernel::available();
    kernels.extend([&Model::<16> as &dyn Kernel, &Model::<32>, &Model::<32, true>]);
    kernels.retain(|kernel| kernel.name().starts_with(&prefix));
    assert!(!kernels.is_empty(), "this CPU has no kernel whose name starts with {prefix}");
    kernels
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
        assert!(choice::is_exact(kernel), "{}", kernel.name());
        println!("{} passes", kernel.name());
    }
    let chosen = Epoch::new(Profile::DEV, [0; 32]).kernel_name();
    let candidates = if kernels()[0].uses_winograd() { 2 } else { 1 };
    assert!(kernels()[..candidates].iter().any(|kernel| kernel.name() == chosen), "{chosen}");
}

#[test]
fn a_wrong_kernel_gives_way_to_the_next() {
    let right = kernel::available()[0];
    // The second is wrong only above the 16 bits that hidden layers keep.
    for wrong in
        [&Model::<16, false, 1> as &dyn Kernel, &Model::<16, false, 65_536>, &Model::<32, true, 1>]
    {
        assert_eq!(choice::choose(vec![wrong, right], |_, _| true).unwrap().name(), right.name());
        assert!(choice::choose(vec![wrong], |_, _| true).is_none());
    }
}

#[test]
fn winograds_inner_product_is_chosen_only_where_it_is_faster() {
    let both = || vec![&Model::<32, true> as &dyn Kernel, &Model::<32>];
    assert!(choice::choose(both(), |_, _| true).unwrap().uses_winograd());
    assert!(!choice::choose(both(), |_, _| false).unwrap().uses_winograd());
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

/// It needs no scalar work, so an emulator can afford it.
#[test]
fn the_first_kernel_gives_the_known_production_digests_in_a_large_batch() {
    let cases = crate::vectors::wide_last_layer();
    let epoch = Epoch::with_kernel(kernel::available()[0], cases.profile, cases.seed);
    assert_eq!(epoch.digests(&[cases.attempts[0]; 99]), [cases.digests[0]; 99]);
}

/// Holds one layer of every kernel to the scalar sums, which it returns. The two matrices are the
/// bytes that operands come from, with one row for each attempt and for each output.
fn assert_layer_matches(attempts: &[Vec<u8>], weights: &[Vec<u8>], levels: &[usize]) -> Vec<i32> {
    let operands = |matrix: &[Vec<u8>]| -> Vec<Vec<i8>> {
        matrix.iter().map(|row| row.iter().copied().map(operand).collect()).collect()
    };
    let left = operands(attempts);
    let right = operands(weights);
    let rows = left.len();
    let shape = LayerShape { inputs: left[0].len(), outputs: right.len(), shift: Some(2) };
    let strips = in_strips(rows, shape.inputs, |row, input| left[row][input].cast_unsigned());
    let sums =
        in_strips(rows, shape.outputs, |row, output| scalar::dot(&left[row], &right[output]));
    let requantized: Vec<u8> = sums.iter().map(|&sum| requant(sum, 2).cast_unsigned()).collect();

    for kernel in kernels() {
        let layer = Layer::from_bytes(kernel, shape, |output, input| weights[output][input]);
        for &levels in levels {
            let case = format!("{}, {levels} levels, {rows} rows, {shape:?}", kernel.name());
            let scheme = Scheme::with_levels(levels);
            let mut scratch = vec![0; layer.scratch_len(scheme, rows)];
            let factors = layer.factors(scheme, &strips, &mut scratch);
            let mut actual = vec![0; sums.len()];
            layer.hidden(&factors, 2, &mut actual);
            assert!(actual == requantized, "{case}");
            if levels == 0 {
                let mut actual = vec![0; sums.len()];
                layer.last(&factors, &mut actual);
                assert!(actual == sums, "{case}, whole sums");
            }
        }
    }
    sums
}

/// The matrix of `element(row, column)`, laid out as strips.
fn in_strips<T>(rows: usize, columns: usize, element: impl Fn(usize, usize) -> T) -> Vec<T> {
    let mut strips = Vec::new();
    for first in (0..columns).step_by(STRIP) {
        for row in 0..rows {
            strips.extend((first..first + STRIP).map(|column| element(row, column)));
        }
    }
    strips
}

/// The bytes whose operands are 16 and -16.
const EXTREMES: [u8; 2] = [15, 31];

/// Operands of ±16 that keep their sign for long runs make the largest sums of parts, and wrap the
/// 16-bit accumulators; random ones almost never do.
#[test]
fn extreme_operands_neither_saturate_nor_overflow() {
    let mut rng = Rng::with_seed(6);
    let mut row = || {
        let mut bytes = vec![0; 4096];
        for run in bytes.chunks_mut(1024) {
            run.fill(EXTREMES[usize::from(!rng.bool())]);
            // A few others, or the bits that requantization reads would all be zero.
            run[..8].fill_with(|| rng.u8(..));
        }
        bytes
    };
    let attempts: Vec<_> = (0..64).map(|_| row()).collect();
    let weights: Vec<_> = (0..128).map(|_| row()).collect();
    let sums = assert_layer_matches(&attempts, &weights, &[0, 1, 2]);
    assert!(sums.iter().any(|&sum| sum > 1_000_000) && sums.iter().any(|&sum| sum < -1_000_000));
}

/// Most operands are ±16, so every sum of weights and inputs that a pair forms reaches both its
/// limits. The sizes leave zero to two groups after the triples, and any number of unpaired rows.
#[test]
fn random_layers_of_mostly_extreme_operands_match() {
    let mut rng = Rng::with_seed(7);
    for levels in 0..=2 {
        let split = Scheme::with_levels(levels).split;
        for extra_rows in 0..8 {
            let rows = split * (kernel::MIN_PAIRED_ROWS + extra_rows);
            let inputs = split * STRIP * (1 + extra_rows % 3);
            let mut byte = || if rng.u8(..8) == 0 { rng.u8(..) } else { EXTREMES[rng.usize(..2)] };
            let mut row = || -> Vec<u8> { (0..inputs).map(|_| byte()).collect() };
            let attempts: Vec<_> = (0..rows).map(|_| row()).collect();
            let weights: Vec<_> = (0..128).map(|_| row()).collect();
            assert_layer_matches(&attempts, &weights, &[levels]);
        }
    }
}
