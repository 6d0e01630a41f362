//! The multi-lane sponge against the one-lane crates.

use sha3::{Digest, Sha3_256};
use shake::{ExtendableOutput, Shake128};

use super::*;

/// One message of every length up to three blocks, shuffled so that lanes differ in length.
fn messages() -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut messages: Vec<Vec<u8>> =
        (0..=3 * 168).map(|len| (0..len).map(|_| rng.u8(..)).collect()).collect();
    rng.shuffle(&mut messages);
    messages
}

#[test]
fn sha3_matches_for_any_number_and_length_of_messages() {
    let messages = messages();
    for count in (0..10).chain([messages.len()]) {
        let expected: Vec<[u8; 32]> =
            messages[..count].iter().map(|message| Sha3_256::digest(message).into()).collect();
        assert_eq!(sha3_256_each(&messages[..count]), expected);
    }
}

#[test]
fn shake128_matches_for_any_length_of_output() {
    let messages = messages();
    for out_len in [0, 1, 167, 168, 169, 2048] {
        let mut seen = 0;
        shake128_each(&messages, out_len, |index, output| {
            let mut expected = vec![0; out_len];
            Shake128::digest_xof(&messages[index], &mut expected);
            assert_eq!((index, output), (seen, expected.as_slice()));
            seen += 1;
        });
        assert_eq!(seen, messages.len());
    }
}

#[test]
fn every_permutation_matches_on_any_number_of_lanes() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut cases = vec![States([[0; LANES]; 25]), States([[u64::MAX; LANES]; 25])];
    for _ in 0..100 {
        let mut states = States::default();
        states.0.as_flattened_mut().fill_with(|| rng.u64(..));
        cases.push(states);
    }
    for permutation in permutations() {
        for before in &cases {
            for used_lanes in 1..=LANES {
                let mut after = before.clone();
                (permutation.permute)(&mut after, used_lanes);
                for lane in 0..used_lanes {
                    let mut expected = before.lane(lane);
                    keccak::Keccak::new().with_f1600(|permute| permute(&mut expected));
                    assert_eq!(after.lane(lane), expected, "{}, lane {lane}", permutation.name);
                }
            }
        }
        println!("{} passes", permutation.name);
    }
}

#[test]
fn the_first_permutation_is_chosen_and_a_wrong_one_would_not_be() {
    assert_eq!(fastest_permutation().name, permutations().next().unwrap().name);
    let skips_the_last_lane = Permutation {
        name: "wrong",
        permute: |states, _| (portable::PERMUTATION.permute)(states, LANES - 1),
    };
    assert!(!is_exact(&skips_the_last_lane));
}
