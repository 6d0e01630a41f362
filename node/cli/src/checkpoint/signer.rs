//! The steps that both of the steward's commands take with a node.

use anyhow::{Context, Result, bail, ensure};
use zpu_api::{Client, ErrorCode, Status};
use zpu_consensus::{Address, Checkpoint, Hash, Pin, SecretKey};
use zpu_support::time::unix_ms;

/// Fails unless the node follows the steward with this address.
pub(super) fn check_steward(status: &Status, address: Address) -> Result<()> {
    let Some(steward) = status.steward else {
        bail!(
            "the node follows no steward. Add the line steward = \"{address}\" at the top of its \
             spec, and start it without --no-steward"
        );
    };
    ensure!(
        steward == address,
        "the steward of {} is {steward}, and this key's address is {address}: give the steward's \
         key with --key",
        status.chain
    );
    Ok(())
}

/// The latest checkpoint that the node has, verified here.
pub(super) fn latest_of_node(
    client: &Client,
    steward: &Address,
    genesis: &Hash,
) -> Result<Option<Checkpoint>> {
    let info = match client.checkpoint() {
        Err(error) if error.code() == Some(&ErrorCode::NotFound) => return Ok(None),
        other => other?,
    };
    let checkpoint = Checkpoint::decode(&info.raw)?;
    ensure!(
        checkpoint.is_signed_by(steward, genesis),
        "the node shows a checkpoint that the steward has not signed: do not trust this node"
    );
    Ok(Some(checkpoint))
}

/// The block at this height of the node's best chain, unless the chain is shorter.
pub(super) fn best_at(client: &Client, height: u64) -> Result<Option<Pin>> {
    let blocks = client.blocks(Some(height), 1)?.blocks;
    let block = blocks.first().filter(|block| block.height == height);
    Ok(block.map(|block| Pin { height, hash: block.hash }))
}

/// Signs a checkpoint that is later than `last`, whatever the clock says.
pub(super) fn sign_after(
    key: &SecretKey,
    genesis: &Hash,
    last: Option<&Checkpoint>,
    pin: Pin,
) -> Result<Checkpoint> {
    let least = last.map_or(Some(0), |last| last.sequence.checked_add(1)).context(
        "the last checkpoint has the greatest sequence that there is, so none can follow it: name \
         a new steward in the spec",
    )?;
    Ok(Checkpoint::sign(key, genesis, least.max(unix_ms()), pin))
}
