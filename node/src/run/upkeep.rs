//! Keeps the data folder's side files up to date while the node runs.

use std::{sync::Arc, time::Duration};

use zpu_p2p::Multiaddr;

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

/// Saves known peers and the pool as they change. With `expects_peers`, warns when the node is alone.
pub(super) async fn run(node: Arc<Node>, folder: Arc<Folder>, expects_peers: bool) {
    let (mut saved_peers, mut was_alone) = (Vec::new(), false);
    let (mut saved_revision, mut allowance) = (0, 0);
    loop {
        tokio::time::sleep(INTERVAL).await;
        save_peers(&node, &folder, &mut saved_peers);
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

pub(super) fn save_peers(node: &Node, folder: &Folder, saved: &mut Vec<Multiaddr>) {
    let known = node.network.info().borrow().known_peers.clone();
    if known != *saved {
        folder.save_peers(&known);
        *saved = known;
    }
}
