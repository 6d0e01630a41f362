//! Keeps the data folder's side files up to date while the node runs.

use std::{sync::Arc, time::Duration};

use zpu_p2p::{Network, SavedPeers};

use crate::{
    chain::Chain, folder::Folder, pace, saver::SaveRequests, services::SyncStatus,
    supervisor::blocking,
};

const INTERVAL: Duration = Duration::from_secs(10);
/// What only peers have sent, and nobody waits for, is saved this often.
const MEMPOOL_INTERVAL: Duration = Duration::from_secs(1);
/// Flushes leave a few small tables in this time.
const TABLES_INTERVAL: Duration = Duration::from_secs(3600);

/// For soak tests: each new tip counts as this much time for all periodic work.
pub(super) async fn skip_time_at_each_tip(chain: Arc<Chain>, time: Duration) {
    let mut snapshots = chain.follow_written();
    let mut last_tip = chain.snapshot().tip().hash;
    while snapshots.changed().await.is_ok() {
        let tip = snapshots.borrow_and_update().tip().hash;
        if tip != last_tip {
            last_tip = tip;
            pace::skip(time);
        }
    }
}

/// Keeps the number of the database's files from growing with time alone.
pub(super) async fn merge_small_tables(chain: Arc<Chain>) {
    loop {
        pace::sleep(TABLES_INTERVAL).await;
        let chain = chain.clone();
        blocking(move || {
            if let Ok(reclaimer) = chain.with_store(|store| Ok(store.reclaimer())) {
                reclaimer.merge_small_tables();
            }
        })
        .await;
    }
}

pub(super) async fn record_catching_up(sync: SyncStatus, folder: Arc<Folder>) {
    if sync.follow_progress().wait_for(|progress| progress.caught_up).await.is_ok() {
        blocking(move || folder.save_caught_up(true)).await;
    }
}

/// Saves the mempool as it changes, and at once when the API has taken a payment.
pub(super) async fn keep_mempool(chain: Arc<Chain>, mut requests: SaveRequests) {
    while let Some(group) = requests.next(MEMPOOL_INTERVAL).await {
        let chain = chain.clone();
        group.answer(blocking(move || chain.save_mempool()).await);
    }
}

/// For a node that has known peers, and mines without them.
pub(super) async fn warn_when_alone(network: Network) {
    let mut was_alone = false;
    loop {
        pace::sleep(INTERVAL).await;
        let alone = network.info().borrow().peers.is_empty();
        if alone && !was_alone {
            tracing::warn!(
                "no known peer can be reached: under --bootstrap, blocks mined now may be replaced"
            );
        }
        was_alone = alone;
    }
}

/// Saves what is known of peers as it changes, and at once when the operator changes it.
pub(super) async fn keep_peers(network: Network, folder: Arc<Folder>, mut requests: SaveRequests) {
    let mut saved = None;
    while let Some(group) = requests.next(INTERVAL).await {
        group.answer(save_peers(&network, &folder, &mut saved).await);
    }
}

/// Says whether the disk has the bans. `on_disk` is what was last saved.
pub(super) async fn save_peers(
    network: &Network,
    folder: &Arc<Folder>,
    on_disk: &mut Option<SavedPeers>,
) -> bool {
    let current = network.info().borrow().saved.clone();
    if on_disk.as_ref() == Some(&current) {
        return true;
    }
    let before = on_disk.take().unwrap_or_default();
    let folder = folder.clone();
    *on_disk = blocking(move || {
        if current.addresses != before.addresses {
            folder.save_peer_addresses(&current.addresses);
        }
        if folder.save_peer_record(&current) { Some(current) } else { None }
    })
    .await;
    on_disk.is_some()
}
