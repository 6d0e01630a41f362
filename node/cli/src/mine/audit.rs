//! Asks a node's API which of our blocks have left the best chain.

use std::{
    collections::BTreeMap,
    sync::mpsc::{Receiver, Sender},
    thread,
    time::Duration,
};

use zpu_api::{Client, ClientError, ErrorCode, SyncState};
use zpu_consensus::Hash;

use super::source::Event;

const EVERY: Duration = Duration::from_secs(1);
/// As many as the pool remembers.
const REMEMBERED: usize = 256;

/// Whether each block, by height and hash, was on the best chain when last looked for.
type FoundBlocks = BTreeMap<(u64, Hash), Option<bool>>;

/// Reviews the blocks that come from `found`, until nobody listens.
pub(super) fn run(
    node: usize,
    client: &Client,
    found: &Receiver<(u64, Hash)>,
    events: &Sender<Event>,
) {
    let mut blocks = FoundBlocks::new();
    loop {
        thread::sleep(EVERY);
        blocks.extend(found.try_iter().map(|block| (block, None)));
        while blocks.len() > REMEMBERED {
            blocks.pop_first();
        }
        // A node that is catching up lacks blocks that the network has.
        if blocks.is_empty() || !client.status().is_ok_and(|it| it.sync == SyncState::Synced) {
            continue;
        }
        let Ok(reviewed) = review(client, blocks.clone()) else { continue };
        blocks = reviewed;
        let lost = blocks.iter().filter(|(_, kept)| **kept == Some(false));
        if events.send(Event::Orphans(node, lost.map(|((_, hash), _)| *hash).collect())).is_err() {
            return;
        }
    }
}

fn review(client: &Client, mut blocks: FoundBlocks) -> Result<FoundBlocks, ClientError> {
    // Below a block that was on the best chain and still is, nothing has changed.
    let mut settled = false;
    for (&(height, hash), was_kept) in blocks.iter_mut().rev() {
        if settled && was_kept.is_some() {
            continue;
        }
        let kept = match client.blocks(Some(height), 1) {
            Err(error) if error.code() == Some(&ErrorCode::NotFound) => false,
            page => page?.blocks.iter().any(|block| block.hash == hash),
        };
        settled |= kept && *was_kept == Some(true);
        *was_kept = Some(kept);
    }
    Ok(blocks)
}
