//! `checkpoint sign`: one pin, of any block.

use anyhow::{Context, Result, ensure};
use zpu_api::{CheckpointInfo, CheckpointState, Client, ErrorCode, Status};
use zpu_consensus::{Pin, encode};

use super::{
    args::SignArgs,
    signer::{best_at, check_steward, latest_of_node, sign_after},
};
use crate::{
    output::{Outcome, fields, show},
    question::{self, Answer},
};

pub(super) fn run(client: &Client, args: &SignArgs) -> Result<Outcome> {
    let key = args.key.open()?;
    let steward = key.address();
    let status = client.status()?;
    let genesis = status.genesis_hash;
    check_steward(&status, steward)?;
    let pin = chosen_block(client, &status, args)?;

    let mut rows = vec![
        ("chain", status.chain.clone()),
        ("height", pin.height.to_string()),
        ("hash", pin.hash.to_string()),
    ];
    if best_at(client, pin.height)? != Some(pin) {
        let effect = "this block is not on the node's best chain. Every node will change to its \
                      branch, or stand still if no peer has that";
        rows.push(("warning", effect.into()));
    }
    if let Some(last) = latest_of_node(client, &steward, &genesis)? {
        rows.push(("replaces", last.pin.to_string()));
        if pin.height < last.pin.height {
            let effect = format!(
                "the blocks above height {} will not be final, and a heavier branch that forks above it will replace them",
                pin.height
            );
            rows.push(("warning", effect));
        }
    }
    show(rows)?;
    ensure!(
        args.yes || question::ask("Sign it?")? == Answer::Yes,
        "nothing was signed: answer y, or pass --yes to sign without asking"
    );

    let key = key.unlock()?;
    // `checkpoint follow` may have signed while the question was open.
    let last = latest_of_node(client, &steward, &genesis)?;
    let checkpoint = sign_after(&key, &genesis, last.as_ref(), pin)?;
    let raw = encode(&checkpoint);
    let info = client.submit_checkpoint(&checkpoint).with_context(|| {
        format!("the checkpoint is signed, and the node may lack it: {}", hex::encode(&raw))
    })?;
    ensure!(
        info.raw == raw,
        "the node has a later checkpoint, of height {}: stop `checkpoint follow`, and sign again",
        info.height
    );
    Ok(describe(info))
}

fn chosen_block(client: &Client, status: &Status, args: &SignArgs) -> Result<Pin> {
    let Some(hash) = args.hash else {
        let height = args.height.unwrap_or(status.height);
        let block = best_at(client, height)?;
        return block
            .with_context(|| format!("there is no block {height}; the tip is {}", status.height));
    };
    let stored_height = match client.block(hash) {
        Ok(block) => Some(block.summary.height),
        Err(error) if matches!(error.code(), Some(ErrorCode::NotFound | ErrorCode::Pruned)) => None,
        Err(error) => return Err(error.into()),
    };
    if let (Some(stored), Some(given)) = (stored_height, args.height) {
        ensure!(stored == given, "block {hash} is at height {stored}, and --height says {given}");
    }
    let height = stored_height.or(args.height).with_context(|| {
        format!("the node does not have block {hash}: check the hash, or give its --height too")
    })?;
    Ok(Pin { height, hash })
}

pub(super) fn describe(info: CheckpointInfo) -> Outcome {
    let state = match info.state {
        CheckpointState::Final => "final: the node's best chain has this block",
        CheckpointState::Waiting => "waiting: the node's best chain lacks this block",
        CheckpointState::Overruled => "overruled by the node's own pins or exclusions",
    };
    let lines = fields([
        ("steward", info.steward.to_string()),
        ("sequence", info.sequence.to_string()),
        ("height", info.height.to_string()),
        ("hash", info.hash.to_string()),
        ("state", state.into()),
        ("raw", hex::encode(&info.raw)),
    ]);
    Outcome::new(info, lines)
}
