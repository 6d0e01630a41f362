//! Keeps the data folder's side files up to date while the node runs.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;
use zpu_p2p::{Memory, Multiaddr};

use crate::{folder::Folder, services::Node, supervisor::blocking};

const INTERVAL: Duration = Duration::from_secs(10);
/// The pool is saved less often the larger it is, at this many transactions an interval. That is
/// 11 GB of writes a day at most, and a full pool every 80 s.
const SAVED_PER_INTERVAL: usize = 8192;

pub(super) async fn record_catching_up(node: Arc<Node>, folder: Arc<Folder>) {
    if node.progress.clone().wait_for(|progress| progress.caught_up).await.is_ok() {
        blocking(move || folder.save_caught_up(true)).await;
    }
}

/// Saves the pool as it changes. With `expects_peers`, warns when the node is alone.
pub(super) async fn run(node: Arc<Node>, folder: Arc<Folder>, expects_peers: bool) {
    let mut was_alone = false;
    let (mut saved_revision, mut allowance) = (0, 0);
    loop {
        tokio::time::sleep(INTERVAL).await;
        let (revision, size) = {
            let (pool, _) = node.chain.pool();
            (pool.revision(), pool.len())
        };
        allowance += SAVED_PER_INTERVAL;
        if revision != saved_revision && size <= allowance {
            (saved_revision, allowance) = (revision, 0);
            let (folder, chain) = (folder.clone(), node.chain.clone());
            blocking(move || folder.save_pool(&chain)).await;
        }
        let alone = node.network.info().borrow().peers.is_empty();
        if alone && !was_alone && expects_peers {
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
pub(super) async fn keep_peers(node: Arc<Node>, folder: Arc<Folder>) {
    let mut saved = Default::default();
    loop {
        timeout(INTERVAL, node.bans_changed.notified()).await.ok();
        save_peers(&node, &folder, &mut saved).await;
    }
}

pub(super) async fn save_peers(
    node: &Node,
    folder: &Arc<Folder>,
    saved: &mut (Vec<Multiaddr>, Option<Memory>),
) {
    let known = node.network.info().borrow().known_peers.clone();
    let memory = node.network.roster().await.map(|roster| roster.memory);
    let (before, now) = (std::mem::replace(saved, (known, memory)), saved.clone());
    let folder = folder.clone();
    blocking(move || {
        if now.0 != before.0 {
            folder.save_peers(&now.0);
        }
        if let Some(memory) = now.1.filter(|memory| before.1.as_ref() != Some(memory)) {
            folder.save_peer_memory(&memory);
        }
    })
    .await;
}
