//! What a sheet is read for, which sets its limits.

use zpu_consensus::Address;
use zpu_support::file::MIB;

use super::error::SheetError;
use crate::keys::parse_payee;

const MAX_PAYMENTS: usize = 10_000;
/// The most balances in a sheet. A spec with this many is still within the size that nodes read.
pub const MAX_BALANCES: usize = 100_000;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Payments,
    /// The balances with which a chain starts.
    Balances,
}

impl Purpose {
    pub(super) fn max_size(self) -> u64 {
        match self {
            Self::Payments => 4 * MIB,
            Self::Balances => 32 * MIB,
        }
    }

    pub(super) fn max_rows(self) -> usize {
        match self {
            Self::Payments => MAX_PAYMENTS,
            Self::Balances => MAX_BALANCES,
        }
    }

    pub(super) fn too_many_rows(self) -> SheetError {
        SheetError::Refused(match self {
            Self::Payments => {
                format!(
                    "it has over {MAX_PAYMENTS} payments: split it, and move no row that was sent"
                )
            }
            Self::Balances => format!("it has over {MAX_BALANCES} balances: delete the smallest"),
        })
    }

    /// Any address may have a balance, also one that the wallet would not pay.
    pub(super) fn parse_address(self, text: &str) -> Result<Address, String> {
        match self {
            Self::Payments => parse_payee(text).map_err(|error| error.to_string()),
            Self::Balances => text.trim().parse::<Address>().map_err(|error| error.to_string()),
        }
    }
}
