//! `db check`, which finds damage that the disk or a bug has done to the database.
//!
//! It adds up the stored accounts and compares them with the tip's state root. An archive is then
//! replayed into a temporary database, which must come out the same. A pruned database cannot be
//! replayed, so its headers and the bodies that it keeps are verified instead.

use std::{path::Path, time::Instant};

use anyhow::{Context, ensure};
use zpu_storage::{Audit, Lifetime, Scratch, Store, StoreError};

use super::{Report, stored::Stored};
use crate::{
    chain::{Chain, ImportError},
    folder::Folder,
    ledger::ChainError,
    services::Meter,
    settings::Settings,
    stop::Stop,
    system::free_bytes,
};

/// What a replay needs beside twice the database: its first files, and a node's next commits.
const SPARE_ROOM: u64 = 16_000_000;

pub(super) fn check(settings: &Settings, stop: &Stop) -> anyhow::Result<Report> {
    let began = Instant::now();
    let stored = Stored::open(settings)?;
    let Stored { params, folder, view, .. } = &stored;
    view.check_upgrades(params).map_err(|error| folder.explain(error))?;
    let earliest_body = view.earliest_body();
    let is_archive = earliest_body == 0;
    let database = folder.database();
    if is_archive {
        ensure_room_for_replay(&database)?;
    }
    let audit = check_accounts(&stored)?;

    let scratch = Scratch::new(&database).with_context(|| {
        format!(
            "cannot make a folder for the replay in {}: run this as the node's user",
            database.display()
        )
    })?;
    let replay_folder = Folder::new(settings, scratch.path(), params);
    let replay = replay_folder.open_for(Lifetime::Temporary, params.clone(), settings, stop)?;
    let checked = if is_archive {
        compare_with_replay(&stored, &audit, &replay, scratch.path())
    } else {
        check_kept_blocks(&stored, &replay, stop)
    };
    // Nothing of it is kept, and a failure here would only hide the first.
    replay.close().ok();
    checked?;

    let blocks =
        if is_archive { "every block".into() } else { format!("every block from {earliest_body}") };
    let headline =
        format!("the database is sound: {} accounts, and {blocks} verifies", audit.accounts);
    Ok(Report::of_tip(&headline, view.tip(), began)
        .with("earliest_body", earliest_body)
        .with("accounts", audit.accounts)
        .with("supply", audit.supply.to_string()))
}

/// Refuses a replay that would fill the disk, which would stop a running node too. While tables are
/// merged, the old and the new ones both take room.
fn ensure_room_for_replay(database: &Path) -> anyhow::Result<()> {
    let size = Store::size_in(database);
    let needed = 2 * size + SPARE_ROOM;
    let Some(free) = free_bytes(database) else { return Ok(()) };
    ensure!(
        free >= needed,
        "replaying this database of {} MB needs {} MB of room in {}, and {} MB are free. Make room, \
         or copy it to a larger disk with `db backup` and check the copy",
        size.div_ceil(1_000_000),
        needed.div_ceil(1_000_000),
        database.display(),
        free / 1_000_000
    );
    Ok(())
}

/// Reads the whole database, and compares its accounts with the root in the tip's header.
fn check_accounts(stored: &Stored) -> anyhow::Result<Audit> {
    let Stored { folder, view, .. } = stored;
    let audit = view.audit().map_err(|error| folder.explain(error))?;
    let tips_root = view.tip().header.state_root;
    let accumulators_root = view.accumulator().map(|accumulator| accumulator.root());
    if audit.state_root != tips_root || accumulators_root != Ok(audit.state_root) {
        let root = audit.state_root;
        let how = format!("its accounts have the root {root}, and its tip says {tips_root}");
        return Err(damaged(folder, how));
    }
    Ok(audit)
}

/// Checks a pruned database. `verifier` checks the proofs and the signatures, and stores nothing.
fn check_kept_blocks(stored: &Stored, verifier: &Chain, stop: &Stop) -> anyhow::Result<()> {
    let Stored { folder, view, .. } = stored;
    let mut meter = Meter::new("checking", 0);
    let progress = |height| {
        meter.report(height, Some(view.tip().height()));
        stop.check().map_err(|_| ChainError::Stopping)
    };
    match verifier.check_kept(view, progress).map_err(|error| folder.explain(error))? {
        Some(fault) => Err(damaged(folder, fault)),
        None => Ok(()),
    }
}

/// Imports an archive's best chain into the empty `replay`, and compares the two column by column.
fn compare_with_replay(
    stored: &Stored,
    audit: &Audit,
    replay: &Chain,
    replay_path: &Path,
) -> anyhow::Result<()> {
    let Stored { folder, view, .. } = stored;
    let tip = view.tip();
    let mut heights = 1..=tip.height();
    let next = || heights.next().map(|height| view.block(&view.best_entry(height)?)).transpose();
    let mut meter = Meter::new("checking", 0);
    let progress = |height| meter.report(height, Some(tip.height()));
    // No stored block was early when it came, whatever the clock says now.
    match replay.import(next, u64::MAX, progress) {
        Ok(()) => {}
        Err(ImportError::Source(_, error)) => return Err(folder.explain(error)),
        Err(ImportError::Block(height, ChainError::Rule(error))) => {
            let how = format!("block {height} fails with {}: {error}", error.code());
            return Err(damaged(folder, how));
        }
        Err(ImportError::Block(height, error)) => {
            let place = replay_path.display();
            return Err(error).context(format!("cannot replay block {height} into {place}"));
        }
    }

    let replayed = replay.snapshot();
    let differs = |name| damaged(folder, format!("its column `{name}` differs from a replay's"));
    for (ours, theirs) in audit.columns.iter().zip(replayed.audit()?.columns) {
        if *ours != theirs {
            let (name, _) = ours;
            return Err(differs(*name));
        }
    }
    if replayed.tip() != tip {
        return Err(differs("blocks"));
    }
    Ok(())
}

/// The error for a damaged database, with the next step.
fn damaged(folder: &Folder, how: String) -> anyhow::Error {
    folder.explain(StoreError::Damaged(how))
}
