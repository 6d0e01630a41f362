//! A disk that can stall and lose power, and a clock that can be wrong, under a real node.

use std::{
    collections::HashMap,
    fs::{self, File},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use tempfile::TempDir;
use zpu_testnet::Launch;

use crate::support::*;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios/shim.c");
    let mut compile = Command::new("cc");
    run(compile.args(["-shared", "-fPIC", "-O1", "-Wall", source, "-o"]).arg(built.path()))
        .unwrap()
        .ok();
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shim.so");
    fs::rename(built.into_temp_path().keep().unwrap(), &library).unwrap();
    library
});

/// See `shim.c` for the folder's files.
pub(crate) struct Shim {
    folder: TempDir,
}

impl Shim {
    pub(crate) fn new() -> Result<Self> {
        let shim = Self { folder: tempfile::tempdir()? };
        fs::write(shim.folder.path().join("clock"), [0; 8])?;
        Ok(shim)
    }

    pub(crate) fn under(&self, launch: Launch) -> Launch {
        launch.env("LD_PRELOAD", &*LIBRARY).env("SHIM_FOLDER", self.folder.path())
    }

    pub(crate) fn set_clock_ahead(&self, seconds: i64) -> Result<()> {
        let clock = File::options().write(true).open(self.folder.path().join("clock"))?;
        Ok(clock.write_all_at(&seconds.to_ne_bytes(), 0)?)
    }

    pub(crate) fn hold_syncs(&self, holds: bool) -> Result<()> {
        self.set_flag("hold", holds)
    }

    pub(crate) fn fail_pool_syncs(&self, fails: bool) -> Result<()> {
        self.set_flag("full", fails)
    }

    fn set_flag(&self, name: &str, is_set: bool) -> Result<()> {
        let flag = self.folder.path().join(name);
        Ok(if is_set { fs::write(flag, "") } else { fs::remove_file(flag) }?)
    }

    /// Loses or zeroes, in each file of these folders of a dead node, some of what was never synced.
    /// Returns the files that this has changed.
    pub(crate) fn cut_power(
        &self,
        folders: &[PathBuf],
        random: &mut fastrand::Rng,
    ) -> Result<Vec<PathBuf>> {
        let journal = self.folder.path().join("journal");
        let mut synced = HashMap::new();
        for line in fs::read_to_string(&journal)?.lines() {
            let (inode, size) = line.split_once(' ').unwrap();
            synced.insert(inode.parse::<u64>()?, size.parse::<u64>()?);
        }
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut files: Vec<_> = entries.map(|file| file.path()).collect();
        files.retain(|path| path.is_file());
        files.sort();
        let mut changed = Vec::new();
        let mut survivors = String::new();
        for path in files {
            let file = File::options().write(true).open(&path)?;
            let about = path.metadata()?;
            let safe = synced.get(&about.ino()).map(|size| about.len().min(*size));
            let from = if random.bool() {
                safe.unwrap_or(0)
            } else {
                random.u64(safe.unwrap_or(0)..=about.len())
            };
            if from < about.len() {
                changed.push(path.clone());
            }
            match random.u8(..4) {
                0 if safe.is_none() => {
                    fs::remove_file(&path)?;
                    continue;
                }
                0 | 1 => file.set_len(from)?,
                2 => file.write_all_at(&vec![0; (about.len() - from) as usize], from)?,
                // One page is missing, and those after it are there.
                _ => file.write_all_at(
                    &vec![0; (about.len() - from).min(4096 - from % 4096) as usize],
                    from,
                )?,
            }
            // What is left is on disk after the restart.
            fs::hard_link(&path, self.folder.path().join(about.ino().to_string())).ok();
            survivors += &format!("{} {}\n", about.ino(), file.metadata()?.len());
        }
        fs::write(journal, survivors)?;
        Ok(changed)
    }
}
