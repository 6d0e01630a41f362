//! The checks that a vector file holds, and the report of running them.

use std::fmt;

use crate::{Attempt, Profile, operand, requant};

/// The checks of one vector file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vectors {
    /// The operand of each byte.
    pub(super) operands: Vec<i8>,
    /// A sum, and what it becomes under shifts 0 and 2.
    pub(super) requants: Vec<(i32, [i8; 2])>,
    pub(super) digests: Vec<DigestCases>,
}

/// Attempts of one epoch, with the digest that each must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DigestCases {
    /// The epoch's profile, always a known one.
    pub profile: Profile,
    /// The epoch's seed.
    pub seed: [u8; 32],
    /// What to compute.
    pub attempts: Vec<Attempt>,
    /// The right answers, one for each attempt.
    pub digests: Vec<[u8; 32]>,
}

/// The outcome of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Checks that gave the expected value.
    pub passed: usize,
    /// Checks made.
    pub total: usize,
    /// The others.
    pub failures: Vec<Failure>,
}

/// A check that gave the wrong value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Which check, such as `v01 digest of nonce 2`.
    pub check: String,
    /// The value in the vector file.
    pub expected: String,
    /// The value computed.
    pub actual: String,
}

impl Vectors {
    /// The checks that need a back end, one entry for each profile.
    pub fn digest_cases(&self) -> &[DigestCases] {
        &self.digests
    }

    /// Runs every check. `digests(profile, seed, attempts)` is the back end under test: it is
    /// called once for each profile, and its first error ends the run.
    pub fn run<E>(
        &self,
        mut digests: impl FnMut(Profile, [u8; 32], &[Attempt]) -> Result<Vec<[u8; 32]>, E>,
    ) -> Result<Report, E> {
        let mut report = Report::default();
        for (byte, expected) in (0..=u8::MAX).zip(&self.operands) {
            let actual = operand(byte);
            report.record(format!("operand of {byte}"), expected.to_string(), actual.to_string());
        }
        for &(sum, expected) in &self.requants {
            let check = format!("requant of {sum}");
            let actual = [requant(sum, 0), requant(sum, 2)];
            report.record(check, format!("{expected:?}"), format!("{actual:?}"));
        }
        for cases in &self.digests {
            report.merge(cases.run(&mut digests)?);
        }
        Ok(report)
    }
}

impl DigestCases {
    /// Checks a back end, as [`Vectors::run`] does, on these attempts alone.
    pub fn run<E>(
        &self,
        digests: impl FnOnce(Profile, [u8; 32], &[Attempt]) -> Result<Vec<[u8; 32]>, E>,
    ) -> Result<Report, E> {
        let actual = digests(self.profile, self.seed, &self.attempts)?;
        let mut report = Report::default();
        for (index, (attempt, expected)) in self.attempts.iter().zip(&self.digests).enumerate() {
            let check = format!("{} digest of nonce {}", self.profile.name(), attempt.nonce);
            let actual = if actual.len() == self.attempts.len() {
                hex::encode(actual[index])
            } else {
                format!("{} digests for {} attempts", actual.len(), self.attempts.len())
            };
            report.record(check, hex::encode(expected), actual);
        }
        Ok(report)
    }
}

impl Report {
    /// Whether every check passed.
    pub fn all_passed(&self) -> bool {
        self.failures.is_empty()
    }

    /// Adds the checks of another run.
    pub fn merge(&mut self, other: Self) {
        self.passed += other.passed;
        self.total += other.total;
        self.failures.extend(other.failures);
    }

    fn record(&mut self, check: String, expected: String, actual: String) {
        self.total += 1;
        if expected == actual {
            self.passed += 1;
        } else {
            self.failures.push(Failure { check, expected, actual });
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: expected {}, got {}", self.check, self.expected, self.actual)
    }
}
