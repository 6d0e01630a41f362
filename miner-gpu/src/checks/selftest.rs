//! Compares an engine's digests with the known answers of a vector file.

use serde::{Deserialize, Serialize};
use zpu_pow::{
    Attempt, Profile,
    vectors::{self, Vectors},
};

use crate::{
    engine::{Engine, EpochId},
    error::Result,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selftest {
    /// The vector file's checks.
    pub passed: usize,
    pub total: usize,
    /// Whether an attempt with a final sum outside 16 bits came out right too.
    pub wide_last_layer: bool,
    pub failures: Vec<String>,
}

/// `on_step` is called before each batch, any of which may have to load kernels or weights.
pub(crate) fn run(
    engine: &mut dyn Engine,
    vectors: &Vectors,
    on_step: &dyn Fn(),
) -> Result<Selftest> {
    let mut digests = |profile: Profile, seed, attempts: &[Attempt]| {
        let mut all = Vec::new();
        for run in attempts.chunk_by(|a, b| a.challenge == b.challenge) {
            on_step();
            let nonces: Vec<u64> = run.iter().map(|attempt| attempt.nonce).collect();
            all.extend(engine.digests(EpochId::new(profile, seed), &run[0].challenge, &nonces)?);
        }
        Ok(all)
    };
    let report = vectors.run(&mut digests)?;
    let wide = vectors::wide_last_layer().run(&mut digests)?;
    Ok(Selftest {
        passed: report.passed,
        total: report.total,
        wide_last_layer: wide.all_passed(),
        failures: report.failures.iter().chain(&wide.failures).map(ToString::to_string).collect(),
    })
}
