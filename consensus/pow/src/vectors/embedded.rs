//! The known answers that are built into the programs.

use super::checks::{DigestCases, Vectors};
use crate::{Attempt, Profile};

impl Vectors {
    /// The project's own 278 checks.
    pub fn embedded() -> Self {
        Self::parse(include_str!("../../tests/vectors/fp8c_v0.1.json"))
            .expect("a test regenerates the embedded file")
    }
}

/// A production attempt with a final sum outside 16 bits, in the epoch of the embedded vectors.
///
/// About one attempt in 89,000 has one, so a back end that narrows the last layer passes the 278
/// checks and still disagrees with the network.
pub fn wide_last_layer() -> DigestCases {
    const NONCE: u64 = 281_170;
    const DIGEST: &str = "e6247880972b7b2dd83c0192be00a85044b40b2783ed52fe3850a2f7fc0bb621";

    let mut sections = Vectors::embedded().digests.into_iter();
    let cases = sections.find(|cases| cases.profile == Profile::V01).expect("files have both");
    DigestCases {
        attempts: vec![Attempt { nonce: NONCE, ..cases.attempts[0] }],
        digests: vec![hex::FromHex::from_hex(DIGEST).expect("32 bytes of hex")],
        ..cases
    }
}
