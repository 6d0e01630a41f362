//! `Epoch` as its callers use it: any batch, any pool, shared between threads.

use std::sync::{Arc, Barrier};
use std::thread;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use zpu_pow::{Attempt, Epoch, Profile, layer_weights, requant, scalar};

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

/// Compares the two paths at each batch size. A few distinct attempts, drawn in random order, keep
/// the scalar side cheap.
fn assert_batches_match(profile: Profile, distinct: u8, sizes: impl IntoIterator<Item = usize>) {
    let tuned = Epoch::new(profile, [1; 32]);
    let plain = scalar::Epoch::new(profile, [1; 32]);
    let mut rng = fastrand::Rng::with_seed(2);
    let attempts = (0..distinct).map(|i| Attempt { challenge: [i; 32], nonce: rng.u64(..) });
    let cases: Vec<_> = attempts.map(|attempt| (attempt, plain.digest(&attempt))).collect();
    let pools = [pool(1), pool(2), pool(7)];
    for (size, pool) in sizes.into_iter().zip(pools.iter().cycle()) {
        let (attempts, expected): (Vec<_>, Vec<_>) =
            (0..size).map(|_| cases[rng.usize(..cases.len())]).unzip();
        assert!(pool.install(|| tuned.digests(&attempts)) == expected, "batch of {size}");
    }
}

#[test]
fn development_batches_of_every_size_match() {
    assert_batches_match(Profile::DEV, 200, (0..=520).chain([1023, 1024, 1025, 2049, 5000]));
}

#[test]
fn production_batches_match() {
    assert_batches_match(Profile::V01, 23, (0..=13).chain([47, 99, 255, 512, 1021]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_seed_and_attempts_match(seed: [u8; 32], attempts: Vec<([u8; 32], u64)>) {
        let attempts: Vec<_> =
            attempts.into_iter().map(|(challenge, nonce)| Attempt { challenge, nonce }).collect();
        let plain = scalar::Epoch::new(Profile::DEV, seed);
        let expected: Vec<_> = attempts.iter().map(|attempt| plain.digest(attempt)).collect();
        prop_assert_eq!(Epoch::new(Profile::DEV, seed).digests(&attempts), expected);
    }
}

#[test]
fn uploaded_weights_give_the_scalar_sums() {
    let profile = Profile::DEV;
    let seed = [3; 32];
    let plain = scalar::Epoch::new(profile, seed);
    let attempt = Attempt { challenge: seed, nonce: 1 };
    let mut row = plain.inputs(&attempt);
    let mut sums = Vec::new();
    for (layer, shape) in profile.layers().enumerate() {
        let weights = layer_weights(profile, seed, layer);
        sums = weights.chunks(shape.inputs).map(|weights| scalar::dot(&row, weights)).collect();
        row = sums.iter().map(|&sum| requant(sum, shape.shift.unwrap_or(0))).collect();
    }
    assert_eq!(sums, plain.final_sums(&attempt));
}

#[test]
fn a_shared_epoch_lives_as_long_as_its_holders() {
    let first = Epoch::shared(Profile::DEV, [4; 32]);
    assert!(Arc::ptr_eq(&first, &Epoch::shared(Profile::DEV, [4; 32])));
    assert_eq!(Epoch::shared(Profile::DEV, [5; 32]).seed(), [5; 32]);
    let weak = Arc::downgrade(&first);
    drop(first);
    assert!(weak.upgrade().is_none());
}

#[test]
fn a_replaced_epoch_has_the_new_weights_and_leaves_other_holders_theirs() {
    let attempt = Attempt { challenge: [0; 32], nonce: 0 };
    let assert_has_seed = |epoch: &Epoch, seed| {
        let expected = scalar::Epoch::new(Profile::DEV, seed).digest(&attempt);
        assert_eq!((epoch.seed(), epoch.digests(&[attempt])), (seed, vec![expected]));
    };
    let second = Epoch::shared(Profile::DEV, [7; 32]).replace([8; 32]);
    assert_has_seed(&second, [8; 32]);
    assert!(Arc::ptr_eq(&second, &Epoch::shared(Profile::DEV, [8; 32])));
    assert_has_seed(&Epoch::shared(Profile::DEV, [7; 32]), [7; 32]);

    let third = second.clone().replace([9; 32]);
    assert_has_seed(&second, [8; 32]);
    assert_has_seed(&third, [9; 32]);
    assert!(Arc::ptr_eq(&second, &third.replace([8; 32])));
}

#[test]
fn concurrent_callers_inside_and_outside_pools_get_one_finished_copy() {
    let seed = [6; 32];
    let attempt = Attempt { challenge: [0; 32], nonce: 0 };
    let expected = [scalar::Epoch::new(Profile::V01, seed).digest(&attempt)];
    let call = || {
        let epoch = Epoch::shared(Profile::V01, seed);
        assert_eq!(epoch.digests(&[attempt]), expected);
        epoch
    };
    let start = &Barrier::new(3);
    let epochs: Vec<_> = thread::scope(|scope| {
        let callers = [None, Some(pool(1)), Some(pool(4))].map(|pool| {
            scope.spawn(move || {
                start.wait();
                // A worker that waits inside one call may pick up another of these.
                let many = || (0..16).into_par_iter().with_max_len(1).map(|_| call()).collect();
                pool.map_or_else(|| vec![call()], |pool| pool.install(many))
            })
        });
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    });
    assert!(epochs.iter().all(|epoch| Arc::ptr_eq(epoch, &epochs[0])));
}

#[test]
#[should_panic(expected = "unknown proof-of-work profile")]
fn an_unknown_profile_is_refused() {
    Epoch::shared(Profile { hidden: 100, ..Profile::DEV }, [0; 32]);
}
