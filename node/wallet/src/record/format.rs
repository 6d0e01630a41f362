//! What makes a file a record: its first line and its size, and the error for one that is none.

use std::io;

use zpu_consensus::{Address, Hash};
use zpu_support::file::MIB;

pub(super) const FORMAT: &str = "zpu-batch-2";
pub(super) const FIRST_FORMAT: &str = "zpu-batch-1";
/// Room for the largest batch, signed many times over.
pub(super) const MAX_SIZE: u64 = 256 * MIB;

/// Why a record cannot be used. Nothing has been sent, and the file is as it was.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum RecordError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("another zpu-cli is paying this batch")]
    InUse,
    #[error("it is too large, above {} MiB", MAX_SIZE / MIB)]
    TooLarge,
    #[error("it is not the record of a batch")]
    NotARecord,
    #[error("it is of another key or another chain: check --key, --account and --node")]
    OtherPayer,
    #[error(
        "its line {0} is damaged, so it cannot say what has been paid: restore a copy, since without a record every row is paid again"
    )]
    Damaged(usize),
}

pub(super) fn check_heading(
    words: &[&str],
    genesis: Hash,
    from: Address,
) -> Result<(), RecordError> {
    let [FORMAT | FIRST_FORMAT, chain, payer, ..] = *words else {
        return Err(RecordError::NotARecord);
    };
    if chain != genesis.to_string() || payer != from.to_string() {
        return Err(RecordError::OtherPayer);
    }
    Ok(())
}
