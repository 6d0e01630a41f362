//! The multi-lane sponge against the one-lane crates.

use sha3::{Digest, Sha3_256};
use shake::{ExtendableOutput, Shake128};
use zpu_pow::sponge::{sha3_256_each, shake128_each};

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
