//! Whom a rig's work pays.
//!
//! A proxy, or a dishonest node, can give a rig the work of a block that pays somebody else. The
//! challenge is a hash of the header, so a rig that derives it knows which block it mines.

use anyhow::{Context, Result, ensure};
use zpu_consensus::{Address, Header};
use zpu_miner_gpu::Work;

/// Checks that `work` is that of this header, and gives the address that it pays. That must be
/// `expected`, if there is one.
pub(super) fn check(
    header_without_nonce: &[u8],
    work: &Work,
    expected: Option<Address>,
) -> Result<Address> {
    const CAUSE: &str = "the node, or something on the way to it, is not to be trusted";
    let header = Header::from_without_nonce(header_without_nonce)
        .context("the header of the node's work cannot be read: upgrade this zpu-cli")?;
    let miner = header.miner;
    if let Some(expected) = expected {
        ensure!(miner == expected, "the work pays {miner}, and not {expected}: {CAUSE}");
    }
    let is_of_header = work.challenge == header.attempt().challenge
        && work.height == header.height
        && work.parent == header.parent.0;
    ensure!(is_of_header, "the work is not that of its header, and may pay anyone: {CAUSE}");
    Ok(miner)
}

/// Says who is paid for the work of the node at `url`, given the rig's own `--address`.
pub(super) fn describe(shown: Option<Address>, own: Option<Address>, url: &str) -> String {
    match (shown, own) {
        (Some(address), Some(_)) => format!("paying {address}"),
        (Some(address), None) => {
            format!(
                "paying {address}, the --coinbase of {url}. To be paid yourself, give --address"
            )
        }
        (None, Some(address)) => format!("trusting {url} to pay {address}: it does not show that"),
        (None, None) => format!("paying the --coinbase of {url}, which it does not show"),
    }
}
