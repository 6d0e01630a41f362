//! The periodic work of a running node: saving its side files, and tidying its tables and its memory.

use std::{sync::Arc, time::Duration};

use zpu_p2p::{Network, SavedPeers};

use super::{farm::keep_farm, parts::Parts};
use crate::{
    chain::Chain,
    folder::{CatchUp, Folder},
    pace,
    saver::{self, SaveRequests, Saver},
    services::{Handles, SyncStatus},
    supervisor::blocking,
};

const PEERS_INTERVAL: Duration = Duration::from_secs(10);
/// What only peers have sent, and nobody waits for, is saved this often.
const MEMPOOL_INTERVAL: Duration = Duration::from_secs(1);
/// Flushes leave a few small tables in this time.
const TABLES_INTERVAL: Duration = Duration::from_secs(3600);

/// The handles by which the API has a file saved before it answers.
pub(super) struct Savers {
    pub(super) mempool: Saver,
    pub(super) peers: Saver,
}

/// Starts every periodic task.
pub(super) fn start(parts: &Parts<'_>, handles: &Handles) -> Savers {
    let Parts { settings, folder, chain, farm, supervisor, .. } = parts;
    let (mempool, mempool_requests) = saver::channel();
    supervisor.task("pool-file", keep_mempool(chain.clone(), mempool_requests));
    let (peers, peers_requests) = saver::channel();
    let network = handles.network.clone();
    supervisor.task("peer-files", keep_peers(network, folder.clone(), peers_requests));
    let accounts =
        keep_farm(farm.clone(), folder.clone(), handles.chain.clone(), handles.work.clone());
    supervisor.task("farm-file", accounts);
    supervisor.task("tables", merge_small_tables(chain.clone()));
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    supervisor.task("memory", release_free_memory());
    if let Some(time) = settings.test_hooks.skip_ms_per_block.map(Duration::from_millis) {
        supervisor.task("pace", skip_time_at_each_tip(chain.clone(), time));
    }
    let catching_up = record_catching_up(handles.sync.clone(), folder.clone());
    supervisor.short_task("catch-up-file", catching_up);
    Savers { mempool, peers }
}

/// For soak tests: each new tip counts as this much time for all periodic work.
async fn skip_time_at_each_tip(chain: Arc<Chain>, time: Duration) {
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
async fn merge_small_tables(chain: Arc<Chain>) {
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

#[cfg(all(target_os = "linux", target_env = "gnu"))]
async fn release_free_memory() {
    const INTERVAL: Duration = Duration::from_secs(60);
    loop {
        pace::sleep(INTERVAL).await;
        blocking(crate::allocator::release_free_pages).await;
    }
}

async fn record_catching_up(sync: SyncStatus, folder: Arc<Folder>) {
    if sync.follow_progress().wait_for(|progress| progress.caught_up).await.is_ok() {
        blocking(move || folder.save_catch_up(CatchUp::Done)).await;
    }
}

/// Saves the mempool as it changes, and at once when the API has taken a payment.
async fn keep_mempool(chain: Arc<Chain>, mut requests: SaveRequests) {
    while let Some(group) = requests.next(MEMPOOL_INTERVAL).await {
        let chain = chain.clone();
        group.answer(blocking(move || chain.save_mempool()).await);
    }
}

/// Saves what is known of peers as it changes, and at once when the operator changes it.
async fn keep_peers(network: Network, folder: Arc<Folder>, mut requests: SaveRequests) {
    let mut saved = None;
    while let Some(group) = requests.next(PEERS_INTERVAL).await {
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
