//! Why a visitor gets nothing, in words that say what to do next.

use std::fmt;

use hyper::StatusCode;
use zpu_api::FaucetState;
use zpu_consensus::Address;
use zpu_support::time::format_duration;

/// Each wait is in milliseconds.
pub(super) enum Refusal {
    /// With the whole message.
    BadRequest(String),
    /// With what is wrong with the address.
    BadAddress(String),
    TooSoon {
        wait_ms: u64,
    },
    SubnetLimit {
        wait_ms: u64,
    },
    DailyLimit {
        wait_ms: u64,
    },
    /// With the faucet's own address.
    Dry(Address),
    /// With the cause.
    Unavailable(&'static str),
}

impl Refusal {
    /// Every code that [`Refusal::code`] gives.
    pub(super) const CODES: [&str; 7] = [
        "bad_request",
        "bad_address",
        "too_soon",
        "subnet_limit",
        "daily_limit",
        "dry",
        "unavailable",
    ];

    pub(super) fn code(&self) -> &'static str {
        match self {
            Self::BadRequest(_) => "bad_request",
            Self::BadAddress(_) => "bad_address",
            Self::TooSoon { .. } => "too_soon",
            Self::SubnetLimit { .. } => "subnet_limit",
            Self::DailyLimit { .. } => "daily_limit",
            Self::Dry(_) => "dry",
            Self::Unavailable(_) => "unavailable",
        }
    }

    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::BadRequest(_) | Self::BadAddress(_) => StatusCode::BAD_REQUEST,
            Self::Dry(_) | Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::TOO_MANY_REQUESTS,
        }
    }

    /// The seconds after which a limit has lifted.
    pub(super) fn retry_after(&self) -> Option<u64> {
        match self {
            Self::TooSoon { wait_ms }
            | Self::SubnetLimit { wait_ms }
            | Self::DailyLimit { wait_ms } => Some(wait_ms.div_ceil(1000)),
            _ => None,
        }
    }

    /// The state of a faucet that refuses everybody so.
    pub(super) fn state(&self) -> FaucetState {
        match self {
            Self::DailyLimit { .. } => FaucetState::DailyLimit,
            Self::Dry(_) => FaucetState::Dry,
            _ => FaucetState::Unavailable,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Whole minutes are rounded up, so that nobody comes back too early.
        let seconds = self.retry_after().unwrap_or(0).next_multiple_of(60);
        let wait = format_duration(seconds as f64);
        match self {
            Self::BadRequest(message) => write!(f, "{message}"),
            Self::BadAddress(cause) => {
                write!(
                    f,
                    "that address cannot be paid: {cause}. `zpu-cli key show my.wallet` prints yours"
                )
            }
            Self::TooSoon { .. } => {
                write!(f, "this address has had its coins for today: come back in {wait}")
            }
            Self::SubnetLimit { .. } => {
                write!(f, "your network has had its share for today: come back in {wait}")
            }
            Self::DailyLimit { .. } => {
                write!(f, "the faucet has given all that it may in a day: come back in {wait}")
            }
            Self::Dry(address) => {
                write!(
                    f,
                    "the faucet is dry: ask its host, or anyone with coins to spare, to pay {address}"
                )
            }
            Self::Unavailable(cause) => {
                write!(f, "{cause}: try again in a few minutes, and tell its host if this lasts")
            }
        }
    }
}
