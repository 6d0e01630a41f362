//! Keeps the data folder's side files up to date while the node runs.

use std::{sync::Arc, time::Duration};

use zpu_p2p::{Memory, Multiaddr};

use crate::{
    chain::Chain, folder::Folder, saver::SaveRequests, services::Node, supervisor::blocking,
};

const INTERVAL: Duration = Duration::from_secs(10);
/// What only peers have sent, and nobody waits for, is saved this often.
const POOL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn record_catching_up(node: Arc<Node>, folder: Arc<Folder>) {
    if node.progress.clone().wait_for(|progress| progress.caught_up).await.is_ok() {
        blocking(move || folder.save_caught_up(true)).await;
    }
}

/// Saves the pool as it changes, and at once when the API has taken a payment.
pub(super) async fn keep_pool(chain: Arc<Chain>, mut requests: SaveRequests) {
    while let Some(group) = requests.next(POOL_INTERVAL).await {
        let chain = chain.clone();
        group.answer(blocking(move || chain.save_pool()).await);
    }
}

/// For a node that has known peers, and mines without them.
pub(super) async fn warn_when_alone(node: Arc<Node>) {
    let mut was_alone = false;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let alone = node.network.info().borrow().peers.is_empty();
        if alone && !was_alone {
            tracing::warn!(
                "no known peer can be reached: under --bootstrap, blocks mined now may be replaced"
            );
        }
        was_alone = alone;
    }
}

/// Saves the accounts of mining soon after each block, and else once a minute.
pub(super) async fn keep_farm(node: Arc<Node>, folder: Arc<Folder>) {
    let mut saved_block = None;
    for tick in (1..=6).cycle() {
        tokio::time::sleep(INTERVAL).await;
        let last_block = node.farm.lock().takings.last_block();
        if std::mem::replace(&mut saved_block, last_block) != last_block || tick == 6 {
            let (node, folder) = (node.clone(), folder.clone());
            blocking(move || folder.save_farm(&node.farm)).await;
        }
    }
}

/// Saves what is known of peers as it changes, and at once when the operator changes it.
pub(super) async fn keep_peers(node: Arc<Node>, folder: Arc<Folder>, mut requests: SaveRequests) {
    let mut saved = SavedPeers::default();
    while let Some(group) = requests.next(INTERVAL).await {
        group.answer(save_peers(&node, &folder, &mut saved).await);
    }
}

/// What the two files about peers hold.
#[derive(Default)]
pub(super) struct SavedPeers {
    known: Vec<Multiaddr>,
    memory: Option<Memory>,
}

/// Says whether the disk has the bans.
pub(super) async fn save_peers(node: &Node, folder: &Arc<Folder>, saved: &mut SavedPeers) -> bool {
    let known = node.network.info().borrow().known_peers.clone();
    if known != saved.known {
        saved.known = known.clone();
        let folder = folder.clone();
        blocking(move || folder.save_peers(&known)).await;
    }
    let Some(roster) = node.network.roster().await else { return false };
    if saved.memory.as_ref() != Some(&roster.memory) {
        let memory = roster.memory.clone();
        let folder = folder.clone();
        if !blocking(move || folder.save_peer_memory(&memory)).await {
            return false;
        }
        saved.memory = Some(roster.memory);
    }
    true
}
