//! `checkpoint follow`: pins each block once enough others have followed it.
//!
//! A block that it has made final stays final. It signs only a descendant of the last pin,
//! which it takes from the node and also remembers, in case the node loses it.

use std::{sync::mpsc, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpu_api::{Client, Status, SyncState};
use zpu_consensus::{Checkpoint, Hash, SecretKey};

use super::{
    args::FollowArgs,
    signer::{best_at, check_steward, latest_of_node, sign_after},
};
use crate::output::Outcome;

/// Every node writes each checkpoint to its disk, so there is at most one in this time.
const INTERVAL: Duration = Duration::from_secs(1);

struct Follower<'a> {
    client: &'a Client,
    key: SecretKey,
    depth: u64,
    /// The chain that the node was first seen on.
    genesis: Option<Hash>,
    last: Option<Checkpoint>,
    signed_count: u64,
}

pub(super) fn run(client: &Client, args: &FollowArgs) -> Result<Outcome> {
    let key = args.key.open()?.unlock()?;
    let (stop, stop_requests) = mpsc::channel();
    zpu_support::signals::on_first_stop(move || {
        stop.send(()).ok();
    })?;
    let mut follower =
        Follower { client, key, depth: args.depth, genesis: None, last: None, signed_count: 0 };
    let mut shown_obstacle = None;
    loop {
        let step = match client.status() {
            Ok(status) => {
                follower.check_node(&status)?;
                follower.step(&status)
            }
            // A wrong token does not mend itself.
            Err(error) if error.code() == Some(&zpu_api::ErrorCode::Unauthorized) => {
                return Err(error.into());
            }
            Err(error) => Err(error.into()),
        };
        let obstacle = step.err().map(|error| format!("{error:#}"));
        if let Some(cause) = &obstacle
            && obstacle != shown_obstacle
        {
            tracing::warn!("not signing for now: {cause}");
        }
        shown_obstacle = obstacle;
        if stop_requests.recv_timeout(INTERVAL).is_ok() {
            let signed = follower.signed_count;
            let lines = vec![format!("signed {signed} checkpoints")];
            return Ok(Outcome::new(json!({ "signed": signed }), lines));
        }
    }
}

impl Follower<'_> {
    /// Fails for what no waiting can mend.
    fn check_node(&mut self, status: &Status) -> Result<()> {
        let genesis = *self.genesis.get_or_insert(status.genesis_hash);
        ensure!(genesis == status.genesis_hash, "the node has changed to another chain");
        check_steward(status, self.key.address())
    }

    /// Signs the next checkpoint, if one is due. An error says why it cannot.
    fn step(&mut self, status: &Status) -> Result<()> {
        self.agree_on_last(&status.genesis_hash)?;
        ensure!(status.sync == SyncState::Synced, "the node is not synced");
        ensure!(status.fully_verified, "the node has not verified the blocks below its snapshot");
        let height = status.height.saturating_sub(self.depth);
        if height <= self.last.map_or(0, |last| last.pin.height) {
            return Ok(());
        }
        let Some(pin) = best_at(self.client, height)? else { return Ok(()) };
        if let Some(last) = &self.last {
            ensure!(
                best_at(self.client, last.pin.height)? == Some(last.pin),
                "the node's best chain lacks the last pin, {}. If that pin is a mistake, replace it \
                 with `zpu-cli checkpoint sign`",
                last.pin
            );
        }
        // The node may have changed branch between the two questions.
        if best_at(self.client, height)? != Some(pin) {
            return Ok(());
        }
        let checkpoint = sign_after(&self.key, &status.genesis_hash, self.last.as_ref(), pin)?;
        // From here it may be in force, even if the node's answer is lost.
        self.last = Some(checkpoint);
        self.signed_count += 1;
        self.client.submit_checkpoint(&checkpoint)?;
        tracing::info!(height, hash = %pin.hash, "pinned");
        Ok(())
    }

    /// Takes the node's checkpoint if that is later than ours, and gives it ours if it is earlier.
    fn agree_on_last(&mut self, genesis: &Hash) -> Result<()> {
        let theirs = latest_of_node(self.client, &self.key.address(), genesis)?;
        match self.last {
            Some(ours) if theirs.is_none_or(|theirs| ours.is_later_than(&theirs)) => {
                self.client.submit_checkpoint(&ours).context("the node lacks the last pin")?;
            }
            _ => self.last = theirs,
        }
        Ok(())
    }
}
