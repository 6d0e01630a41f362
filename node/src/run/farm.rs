//! Keeps the farm's accounts in step with the chain and the clock, and saves them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    chain::ChainReader,
    clock,
    folder::Folder,
    mining::{
        WorkSource,
        farm::{Farm, WorkSupply},
    },
    pace,
    supervisor::blocking,
};

const TICK: Duration = Duration::from_secs(1);
/// The accounts are saved within this time of a found block or a rig's removal.
const SAVE_SOON: Duration = Duration::from_secs(10);
/// They are saved this often whatever has happened.
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// A node that syncs its whole chain again needs one recount after another. Each is followed by a
/// rest this many times as long.
const REST_FACTOR: u32 = 10;
/// The rest after the journal or the database could not be read.
const RETRY: Duration = Duration::from_secs(60);

pub(super) async fn keep_farm(
    farm: Arc<Mutex<Farm>>,
    folder: Arc<Folder>,
    chain: ChainReader,
    work: Arc<WorkSource>,
) {
    tokio::join!(
        count_time(&farm, &work),
        follow_chain(&farm, &chain),
        save_regularly(&farm, &folder)
    );
}

async fn count_time(farm: &Mutex<Farm>, work: &WorkSource) {
    let mut last = pace::now();
    loop {
        pace::sleep(TICK).await;
        let now = pace::now();
        let elapsed_ms = (now - last).as_millis() as u64;
        farm.lock().pass_time(elapsed_ms, WorkSupply::unless(work.no_work()), clock::unix_ms());
        last = now;
    }
}

async fn follow_chain(farm: &Arc<Mutex<Farm>>, chain: &ChainReader) {
    loop {
        let began = Instant::now();
        let farm = farm.clone();
        let snapshot = chain.snapshot();
        let rest = match blocking(move || Farm::follow_chain(&farm, &snapshot)).await {
            Ok(()) => TICK.max(began.elapsed() * REST_FACTOR),
            Err(error) => {
                tracing::warn!("cannot check the found blocks against the chain: {error:#}");
                RETRY
            }
        };
        pace::sleep(rest).await;
    }
}

async fn save_regularly(farm: &Arc<Mutex<Farm>>, folder: &Arc<Folder>) {
    let mut saved_revision = 0;
    let mut last_save = pace::now();
    loop {
        pace::sleep(SAVE_SOON).await;
        let revision = farm.lock().revision();
        if revision != saved_revision || pace::now() - last_save >= SAVE_INTERVAL {
            saved_revision = revision;
            last_save = pace::now();
            let farm = farm.clone();
            let folder = folder.clone();
            blocking(move || folder.save_farm(&farm)).await;
        }
    }
}
