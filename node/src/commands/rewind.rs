//! `db rewind`, for a node that has followed other rules than its spec now gives.

use std::time::Instant;

use anyhow::{bail, ensure};
use zpu_consensus::Params;
use zpu_storage::{Store, StoreError, View};

use super::{Report, stored::Stored};
use crate::{folder::Folder, settings::Settings, stop::Stop};

/// Progress is logged at each multiple of this height.
const LOG_INTERVAL: u64 = 10_000;

pub(super) fn rewind(settings: &Settings, height: u64, stop: &Stop) -> anyhow::Result<Report> {
    let began = Instant::now();
    // This opens nothing for writing, so a refusal leaves the folder as it is.
    let stored = Stored::open(settings)?;
    let _lock = stored.folder.lock()?;
    check_height(&stored.folder, &stored.params, &stored.view, height)?;
    let Stored { params, folder, view, .. } = stored;
    drop(view);

    let explain = |error: StoreError| folder.explain(error);
    let store = Store::open(&folder.database(), &params).map_err(explain)?;
    let old_height = store.view().map_err(explain)?.tip().height();
    let go_on = |reached: u64| {
        if reached.is_multiple_of(LOG_INTERVAL) {
            tracing::info!(height = reached, "rewinding");
        }
        stop.check().is_ok()
    };
    let rewound = store.rewind(height, go_on).and_then(|()| store.view()).map(|view| *view.tip());
    let closed = store.close();
    let tip = rewound.map_err(explain)?;
    closed.map_err(explain)?;
    if stop.check().is_err() {
        bail!("stopped at height {}: run the command again to finish", tip.height());
    }
    let undone = old_height - tip.height();
    let headline =
        format!("undid {undone} blocks. Their payments return to the mempool when the node starts");
    Ok(Report::of_tip(&headline, &tip, began).with("undone", undone))
}

fn check_height(folder: &Folder, params: &Params, view: &View, height: u64) -> anyhow::Result<()> {
    let tip = view.tip().height();
    ensure!(height <= tip, "the tip is at height {tip}, so there is no way back to {height}");
    let lowest = view.earliest_body().saturating_sub(1);
    ensure!(
        height >= lowest,
        "this node can go back only to height {lowest}, as it is pruned or is still verifying a \
         snapshot. Run {}, and let it sync again",
        folder.command("db reset")
    );
    let first_other = view.first_other_height(params).map_err(|error| folder.explain(error))?;
    if let Some(first_other) = first_other.filter(|&first_other| first_other <= height) {
        bail!(
            "that is not far enough, as the spec's upgrades differ from the database's from height \
             {first_other} on. Run {}",
            folder.command(&format!("db rewind {}", first_other - 1))
        );
    }
    Ok(())
}
