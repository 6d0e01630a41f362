//! The folder `tests/fixtures`, which has the files that each release wrote.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use zpu_testnet::Node;

use crate::support::{Result, files};

pub(crate) fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// The folders of the releases that have a fixture of this name. There must be one at least.
pub(crate) fn releases_with(name: &str) -> Result<Vec<PathBuf>> {
    let releases = fs::read_dir(fixtures())?.flatten().map(|entry| entry.path());
    let releases: Vec<_> = releases.filter(|release| release.join(name).exists()).collect();
    ensure!(!releases.is_empty(), "no release has the fixture {name}");
    Ok(releases)
}

/// Copies a stopped node's folder, without the files that every start writes anew.
pub(crate) fn keep(node: &Node, data: &Path) -> Result<()> {
    for (name, bytes) in files(&node.launch().chain_folder())? {
        let file = name.file_name().unwrap().to_string_lossy().to_uppercase();
        if !["LOG", "LOCK", "OPTIONS"].iter().any(|it| file.starts_with(it)) {
            let path = data.join(&node.launch().params().name).join(name);
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(path, bytes)?;
        }
    }
    Ok(())
}
