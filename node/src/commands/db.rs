//! `db check`, `db backup`, `db rewind` and `db reset`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, ensure};
use zpu_storage::{Lifetime, Scratch, Store, StoreError};

use super::{Report, rewind::rewind, stored::Stored};
use crate::{
    chain::ImportError, folder::Folder, ledger::ChainError, services::Meter, settings::Settings,
    stop::Stop, system::free_bytes,
};

/// What a replay needs beside twice the database: its first files, and a node's next commits.
const SPARE_ROOM: u64 = 16_000_000;

#[derive(clap::Subcommand)]
pub(crate) enum Db {
    /// Verify the stored chain again, and compare the accounts and indexes; works while the node runs
    ///
    /// It replays the chain into a temporary folder inside `db`, which needs twice the room
    /// of the database. Of a pruned one, it checks the accounts and the blocks that are kept.
    Check,
    /// Copy the database into DIR, which then works as a --data-dir; works while the node runs
    Backup {
        /// A folder that holds no database of this chain
        dir: PathBuf,
    },
    /// Go back to a block, and delete the later ones on every branch; for a node that missed an upgrade
    ///
    /// The payments of those blocks return to the mempool when the node starts.
    Rewind {
        /// The height of the last block to keep
        height: u64,
    },
    /// Delete this chain's blocks, set its pool aside, and keep the keys and the known peers
    Reset,
}

impl Db {
    pub(crate) fn run(self, settings: &Settings, stop: &Stop) -> anyhow::Result<Report> {
        match self {
            Self::Check => check(settings, stop),
            Self::Backup { dir } => backup(settings, &dir),
            Self::Rewind { height } => rewind(settings, height, stop),
            Self::Reset => {
                let folder = Folder::new(settings, &settings.data_dir()?, &settings.params()?);
                let path = folder.path.display().to_string();
                if !folder.path.exists() {
                    let text = format!("there is nothing to delete: {path} does not exist");
                    return Ok(Report::text(text).with("folder", path));
                }
                let _lock = folder.lock()?;
                let aside = folder.reset().with_context(|| format!("cannot reset {path}"))?;
                let mut text = format!("deleted the chain in {path}; the keys are kept");
                if let Some(aside) = aside {
                    text += &format!(
                        "\nthe pool's payments are in {}: to have them mined, rename that to \
                         mempool.bin before the node starts",
                        aside.display()
                    );
                }
                Ok(Report::text(text).with("folder", path))
            }
        }
    }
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

fn check(settings: &Settings, stop: &Stop) -> anyhow::Result<Report> {
    let began = Instant::now();
    let Stored { params, folder, view, .. } = &Stored::open(settings)?;
    view.check_upgrades(params).map_err(|error| folder.explain(error))?;
    let damaged = |how: String| folder.explain(StoreError::Damaged(how));
    if view.earliest_body() == 0 {
        ensure_room_for_replay(&folder.database())?;
    }
    let stored = view.audit().map_err(|error| folder.explain(error))?;
    let tip = view.tip();
    if stored.state_root != tip.header.state_root
        || view.accumulator().map(|sum| sum.root()) != Ok(stored.state_root)
    {
        return Err(damaged(format!(
            "its accounts have the root {}, and its tip says {}",
            stored.state_root, tip.header.state_root
        )));
    }
    let report = |headline: &str| {
        let report =
            Report::of_tip(headline, tip, began).with("earliest_body", view.earliest_body());
        report.with("accounts", stored.accounts).with("supply", stored.supply.to_string())
    };

    let scratch = Scratch::new(&folder.database()).with_context(|| {
        let database = folder.database();
        format!(
            "cannot make a folder for the replay in {}: run this as the node's user",
            database.display()
        )
    })?;
    let replay = Folder::new(settings, scratch.path(), params);
    let replay = replay.open_for(Lifetime::Temporary, params.clone(), settings, stop)?;
    let mut heights = 1..=tip.height();
    let mut meter = Meter::new("checking", 0);
    if view.earliest_body() > 0 {
        let progress = |height| {
            meter.report(height, Some(tip.height()));
            stop.check().map_err(|_| ChainError::Stopping)
        };
        let fault = replay.check_kept(view, progress);
        replay.close().ok();
        if let Some(fault) = fault.map_err(|error| folder.explain(error))? {
            return Err(damaged(fault));
        }
        let headline = format!(
            "the database is sound: {} accounts, and every block from {} verifies",
            stored.accounts,
            view.earliest_body()
        );
        return Ok(report(&headline));
    }
    let next = || heights.next().map(|height| view.block(&view.best_entry(height)?)).transpose();
    // No stored block was early when it came, whatever the clock says now.
    let result = replay.import(next, u64::MAX, |height| meter.report(height, Some(tip.height())));
    let replayed = replay.snapshot().audit();
    // Nothing of it is kept, and a failure here would only hide the first.
    replay.close().ok();
    match result {
        Ok(()) => {}
        Err(ImportError::Source(_, error)) => return Err(folder.explain(error)),
        Err(ImportError::Block(height, ChainError::Rule(error))) => {
            return Err(damaged(format!("block {height} fails with {}: {error}", error.code())));
        }
        Err(ImportError::Block(height, error)) => {
            let place = scratch.path().display();
            return Err(error).context(format!("cannot replay block {height} into {place}"));
        }
    }
    let differs = |name| damaged(format!("its column `{name}` differs from a replay's"));
    for (ours, theirs) in stored.columns.iter().zip(replayed?.columns) {
        if *ours != theirs {
            let (name, _) = ours;
            return Err(differs(*name));
        }
    }
    if replay.snapshot().tip() != tip {
        return Err(differs("blocks"));
    }
    let headline =
        format!("the database is sound: {} accounts, and every block verifies", stored.accounts);
    Ok(report(&headline))
}

fn backup(settings: &Settings, dir: &Path) -> anyhow::Result<Report> {
    let began = Instant::now();
    let Stored { params, folder, view, .. } = &Stored::open(settings)?;
    let target = Folder::new(settings, dir, params);
    let copy = target.database();
    ensure!(
        copy.symlink_metadata().is_err(),
        "{} exists already: back up to another folder",
        copy.display()
    );
    let _lock = target.lock()?;
    target.keep_spec(params, settings)?;
    // The copy gets its name only when whole. The next try clears what a killed one left.
    let partial = copy.with_extension("partial");
    fs::remove_dir_all(&partial).ok();
    let written = Store::copy(view, &partial, params).map_err(|error| folder.explain(error));
    let finish = |()| {
        fs::rename(&partial, &copy)?;
        Ok(File::open(&target.path)?.sync_all()?)
    };
    written
        .and_then(finish)
        .inspect_err(|_| drop(fs::remove_dir_all(&partial)))
        .with_context(|| format!("cannot back up to {}", dir.display()))?;
    Ok(Report::of_tip(&format!("backed up to {}", copy.display()), view.tip(), began))
}
