//! Which fee is paid, and the limits that keep a slip or a lying node from choosing a large one.

use zpu_api::RELAY_FLOOR;
use zpu_consensus::amount::{UNITS_PER_ZPU, format};

/// The highest fee that the user may name without also naming a limit.
const MAX_GIVEN_FEE: u64 = UNITS_PER_ZPU / 10;
/// The highest fee that is paid on a node's word alone.
const MAX_ESTIMATED_FEE: u64 = 10 * RELAY_FLOOR;

/// What the user has said about the fee, in units.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fees {
    /// The fee to pay, in place of the node's estimate.
    pub given: Option<u64>,
    /// The most to pay, in place of the default limits.
    pub limit: Option<u64>,
}

/// A fee that is not paid unless the user raises the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum FeeError {
    #[error(
        "the fee of {} ZPU is above the limit of {} ZPU. Fees are given in ZPU, not in units; if this one is meant, allow it with --max-fee",
        format(*.fee), format(*.limit)
    )]
    TooHigh { fee: u64, limit: u64 },
    #[error(
        "the node suggests a fee of {} ZPU, above the limit of {} ZPU: allow it with --max-fee, or choose one with --fee",
        format(*.estimate), format(*.limit)
    )]
    EstimateTooHigh { estimate: u64, limit: u64 },
}

impl Fees {
    /// The given fee, or else the node's `estimate`.
    pub fn choose(&self, estimate: u64) -> Result<u64, FeeError> {
        let limit = self.limit.unwrap_or(MAX_ESTIMATED_FEE);
        match self.given {
            Some(fee) => self.check(fee),
            None if estimate > limit => Err(FeeError::EstimateTooHigh { estimate, limit }),
            None => Ok(estimate),
        }
    }

    /// `fee`, if it is within the limit.
    pub fn check(&self, fee: u64) -> Result<u64, FeeError> {
        let limit = self.limit.unwrap_or(MAX_GIVEN_FEE);
        if fee > limit {
            return Err(FeeError::TooHigh { fee, limit });
        }
        Ok(fee)
    }
}

/// The lowest fee with which a payment replaces a waiting one that offers `fee`.
pub fn to_replace(fee: u64) -> u64 {
    fee.saturating_add(fee.div_ceil(10).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_holds_at_its_boundary_and_the_users_takes_the_place_of_both() {
        let default = Fees::default();
        assert_eq!(default.choose(1_000_000), Ok(1_000_000));
        assert!(default.choose(1_000_001).is_err());
        assert_eq!(default.check(10_000_000), Ok(10_000_000));
        assert!(default.check(10_000_001).is_err());

        let given = Fees { given: Some(5), limit: None };
        assert_eq!(given.choose(u64::MAX), Ok(5));

        for limit in [200_000, 200_000_000] {
            let limited = Fees { given: None, limit: Some(limit) };
            assert_eq!(limited.choose(limit), Ok(limit));
            assert!(limited.choose(limit + 1).is_err() && limited.check(limit + 1).is_err());
        }
    }
}
