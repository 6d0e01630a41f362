//! Keeps the data folder's side files up to date while the node runs.

use std::{sync::Arc, time::Duration};

use zpu_p2p::SavedPeers;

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
    let mut saved = None;
    while let Some(group) = requests.next(INTERVAL).await {
        group.answer(save_peers(&node, &folder, &mut saved).await);
    }
}

/// Says whether the disk has the bans. `on_disk` is what was last saved.
pub(super) async fn save_peers(
    node: &Node,
    folder: &Arc<Folder>,
    on_disk: &mut Option<SavedPeers>,
) -> bool {
    let current = node.network.info().borrow().saved.clone();
    if on_disk.as_ref() == Some(&current) {
        return true;
    }
    let before = on_disk.take().unwrap_or_default();
    let folder = folder.clone();
    *on_disk = blocking(move || {
        if current.addresses != before.addresses {
            folder.save_peer_addresses(&current.addresses);
        }
        let is_saved = folder.save_peer_record(&current);
        is_saved.then_some(current)
    })
    .await;
    on_disk.is_some()
}
