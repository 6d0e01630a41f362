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

/// Where a block was when it was last looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Unchecked,
    BestChain,
    Orphaned,
}

/// By height and hash.
type FoundBlocks = BTreeMap<(u64, Hash), Place>;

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
        blocks.extend(found.try_iter().map(|block| (block, Place::Unchecked)));
        while blocks.len() > REMEMBERED {
            blocks.pop_first();
        }
        // A node that is catching up lacks blocks that the network has.
        if blocks.is_empty() || !client.status().is_ok_and(|it| it.sync == SyncState::Synced) {
            continue;
        }
        let Ok(reviewed) = review(client, blocks.clone()) else { continue };
        blocks = reviewed;
        let orphans = blocks.iter().filter(|(_, place)| **place == Place::Orphaned);
        let hashes = orphans.map(|((_, hash), _)| *hash).collect();
        if events.send(Event::Orphans { node, hashes }).is_err() {
            return;
        }
    }
}

fn review(client: &Client, mut blocks: FoundBlocks) -> Result<FoundBlocks, ClientError> {
    // Below a block that was on the best chain and still is, nothing has changed.
    let mut settled = false;
    for (&(height, hash), place) in blocks.iter_mut().rev() {
        if settled && *place != Place::Unchecked {
            continue;
        }
        let is_on_best_chain = match client.blocks(Some(height), 1) {
            Err(error) if error.code() == Some(&ErrorCode::NotFound) => false,
            page => page?.blocks.iter().any(|block| block.hash == hash),
        };
        if is_on_best_chain && *place == Place::BestChain {
            settled = true;
        }
        *place = if is_on_best_chain { Place::BestChain } else { Place::Orphaned };
    }
    Ok(blocks)
}
