//! The commands of `db`, with `backup` and `reset`. `check` and `rewind` have files of their own.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, ensure};
use zpu_storage::Store;

use super::{Report, db_check::check, rewind::rewind, stored::Stored};
use crate::{folder::Folder, settings::Settings, stop::Stop};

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
            Self::Reset => reset(settings),
        }
    }
}

fn reset(settings: &Settings) -> anyhow::Result<Report> {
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
            "\nthe pool's payments are in {}: to have them mined, rename that to mempool.bin \
             before the node starts",
            aside.display()
        );
    }
    Ok(Report::text(text).with("folder", path))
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
    let write = || {
        Store::copy(view, &partial, params).map_err(|error| folder.explain(error))?;
        fs::rename(&partial, &copy)?;
        File::open(&target.path)?.sync_all()?;
        anyhow::Ok(())
    };
    if let Err(error) = write() {
        fs::remove_dir_all(&partial).ok();
        return Err(error.context(format!("cannot back up to {}", dir.display())));
    }
    Ok(Report::of_tip(&format!("backed up to {}", copy.display()), view.tip(), began))
}
