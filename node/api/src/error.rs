//! The body of a reply that refuses a request.

use std::fmt;

use serde::{
    Deserialize, Serialize,
    de::value::{self, StrDeserializer},
};
use utoipa::ToSchema;
use zpu_consensus::Hash;

/// A stable name for the cause of an error. In JSON it is text, such as `not_found`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The request cannot be read, or a value in it is out of range.
    BadRequest,
    /// The caller may not use the route.
    Unauthorized,
    /// There is no such route, block, transaction, peer or ban.
    NotFound,
    /// The node does not know the block that a cursor names.
    UnknownCursor,
    /// Another payment has the nonce, or needs the same money.
    NonceTaken,
    /// The node has deleted what was asked for.
    Pruned,
    /// The caller makes too many requests, or too many event streams are open.
    RateLimited,
    /// The database failed, or a change could not be put on disk.
    Internal,
    /// The mempool cannot be saved, so the payment is not taken.
    DiskFull,
    /// The node has not caught up, or is stopping.
    NotSynced,
    /// The fee is below the relay floor, or too low for a replacement.
    FeeTooLow,
    /// The mempool, or the sender's queue in it, has no room.
    PoolFull,
    /// A header's version is not the chain's.
    BadVersion,
    /// The bytes are no block or transaction.
    Malformed,
    /// A block's parent is not stored.
    UnknownParent,
    /// A block's height does not follow its parent's.
    BadHeight,
    /// A block's timestamp does not follow its parent's.
    BadTimestamp,
    /// A block's difficulty is not the one that the rules ask for.
    BadDifficulty,
    /// A block is stamped too far ahead of the node's clock.
    TooEarly,
    /// A block's proof of work misses its target.
    BadPow,
    /// A block's transactions are not those of its header.
    BadTxRoot,
    /// A block has too many transactions.
    TooManyTransactions,
    /// A signature is not the sender's.
    BadSignature,
    /// A transaction's nonce is not the one that its account is at.
    BadNonce,
    /// The sender cannot pay the amount and the fee.
    InsufficientBalance,
    /// A sum is too large.
    Overflow,
    /// A block's state root is not that of the accounts after it.
    BadStateRoot,
    /// A block's branch lacks a pin, or an exclusion would rule out a pin.
    Checkpoint,
    /// A block, or one of its ancestors, is excluded.
    Excluded,
    /// A payer found that the node took a payment and did not keep it. No node sends this code.
    NotKept,
    /// A code that this release does not know, as the node sent it.
    #[serde(untagged)]
    Other(String),
}

impl From<&str> for ErrorCode {
    fn from(name: &str) -> Self {
        let text = StrDeserializer::<value::Error>::new(name);
        Self::deserialize(text).unwrap_or_else(|_| Self::Other(name.into()))
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ErrorDetail {
    /// A stable name for the cause.
    #[schema(value_type = String)]
    pub code: ErrorCode,
    /// The cause, for people.
    pub message: String,
    /// With `pruned`: the height from which the node holds every body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earliest_body: Option<u64>,
    /// With `not_found`, for a transaction that was replaced in the pool: the one that replaced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub replaced_by: Option<Hash>,
}

impl ErrorDetail {
    /// An error that has only a code and a message.
    pub fn new(code: ErrorCode, message: String) -> Self {
        Self { code, message, earliest_body: None, replaced_by: None }
    }
}

/// The body of every reply with a 4xx or 5xx status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ErrorReply {
    /// What went wrong.
    pub error: ErrorDetail,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_code_keeps_its_name() {
        let names = [
            (ErrorCode::BadRequest, "bad_request"),
            (ErrorCode::Unauthorized, "unauthorized"),
            (ErrorCode::NotFound, "not_found"),
            (ErrorCode::UnknownCursor, "unknown_cursor"),
            (ErrorCode::NonceTaken, "nonce_taken"),
            (ErrorCode::Pruned, "pruned"),
            (ErrorCode::RateLimited, "rate_limited"),
            (ErrorCode::Internal, "internal"),
            (ErrorCode::DiskFull, "disk_full"),
            (ErrorCode::NotSynced, "not_synced"),
            (ErrorCode::FeeTooLow, "fee_too_low"),
            (ErrorCode::PoolFull, "pool_full"),
            (ErrorCode::BadVersion, "bad_version"),
            (ErrorCode::Malformed, "malformed"),
            (ErrorCode::UnknownParent, "unknown_parent"),
            (ErrorCode::BadHeight, "bad_height"),
            (ErrorCode::BadTimestamp, "bad_timestamp"),
            (ErrorCode::BadDifficulty, "bad_difficulty"),
            (ErrorCode::TooEarly, "too_early"),
            (ErrorCode::BadPow, "bad_pow"),
            (ErrorCode::BadTxRoot, "bad_tx_root"),
            (ErrorCode::TooManyTransactions, "too_many_transactions"),
            (ErrorCode::BadSignature, "bad_signature"),
            (ErrorCode::BadNonce, "bad_nonce"),
            (ErrorCode::InsufficientBalance, "insufficient_balance"),
            (ErrorCode::Overflow, "overflow"),
            (ErrorCode::BadStateRoot, "bad_state_root"),
            (ErrorCode::Checkpoint, "checkpoint"),
            (ErrorCode::Excluded, "excluded"),
            (ErrorCode::NotKept, "not_kept"),
            (ErrorCode::Other("of_a_later_release".into()), "of_a_later_release"),
        ];
        for (code, name) in names {
            assert_eq!(code.to_string(), name);
            assert_eq!(json!(code), name);
            assert_eq!(ErrorCode::from(name), code);
            assert_eq!(serde_json::from_value::<ErrorCode>(json!(name)).unwrap(), code);
        }
    }
}
