//! `chain`: the branches that a node knows, and ruling one out.

use std::time::Duration;

use anyhow::Result;
use zpu_api::{Client, ExclusionChange, Tip, TipState};
use zpu_consensus::Hash;

use crate::output::{Outcome, headed_table};

/// The node answers once it has changed branch, which may undo and apply any number of blocks.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(clap::Subcommand)]
pub(crate) enum ChainCommand {
    /// List the branches that the node knows, its pins and its exclusions
    Tips,
    /// Rule out a block and all its descendants, and move to the best chain without them
    Exclude {
        /// The block's hash
        hash: Hash,
    },
    /// Take back a block's exclusion, or its mark as invalid, and check it again
    Reconsider {
        /// The block's hash
        hash: Hash,
    },
}

pub(crate) fn run(client: &Client, command: &ChainCommand) -> Result<Outcome> {
    let patient = client.clone().with_timeout(CHANGE_TIMEOUT);
    match command {
        ChainCommand::Tips => tips(client),
        ChainCommand::Exclude { hash } => {
            let change = patient.exclude(*hash)?;
            let line = match (change.changed, change.known) {
                (false, _) => format!("block {hash} was excluded already"),
                (true, true) => format!("excluded block {hash}"),
                (true, false) => format!("excluded block {hash}, which the node has not seen"),
            };
            Ok(report(change, line))
        }
        ChainCommand::Reconsider { hash } => {
            let change = patient.reconsider(hash)?;
            let line = if change.changed {
                format!("reconsidered block {hash}")
            } else {
                format!("block {hash} was neither excluded nor marked as invalid")
            };
            Ok(report(change, line))
        }
    }
}

fn report(change: ExclusionChange, first_line: String) -> Outcome {
    let second_line = if change.replays {
        "an excluded block is below those that the node keeps, so it replays another chain from \
         genesis, for which it needs an archive node; `zpu-cli status` shows how far it is"
            .into()
    } else {
        format!("the tip is {} at height {}", change.best_hash, change.height)
    };
    Outcome::new(change, vec![first_line, second_line])
}

fn tips(client: &Client) -> Result<Outcome> {
    let tips = client.tips()?;
    let head = ["state", "height", "fork", "length", "work", "hash"];
    let mut lines = headed_table(head, tips.tips.iter().map(row));
    // After an attacker has rewritten the chain, the longest other branch is the one that was replaced.
    let longest = tips.tips.iter().filter(|tip| tip.length > 0).max_by_key(|tip| tip.length);
    if let Some(Tip { fork_height, first_hash: Some(first), rival_hash, .. }) = longest {
        let height = fork_height + 1;
        lines.push(format!("at height {height}, the longest other branch has {first}"));
        if let Some(rival) = rival_hash {
            lines.push(format!("at height {height}, the best chain has {rival}"));
        }
    }
    for pin in &tips.pins {
        let note = if pin.reached { "" } else { ", which the best chain lacks" };
        lines.push(format!("pinned {}:{}{note}", pin.height, pin.hash));
    }
    for hash in &tips.exclusions {
        lines.push(format!("excluded {hash}"));
    }
    Ok(Outcome::new(tips, lines))
}

fn row(tip: &Tip) -> [String; 6] {
    let state = match tip.state {
        TipState::Best => "best",
        TipState::Side => "side",
        TipState::Invalid => "invalid",
        TipState::Excluded => "excluded",
        TipState::Checkpoint => "checkpoint",
    };
    [
        state.into(),
        tip.height.to_string(),
        tip.fork_height.to_string(),
        tip.length.to_string(),
        tip.total_work.to_string(),
        tip.hash.to_string(),
    ]
}
