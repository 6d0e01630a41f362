//! A spec that `--chain` gives by URL, and the copy of it in the chain's folder.
//!
//! Once there is a copy the node runs by that, so whoever takes over the URL cannot change its
//! rules. Only `genesis update` replaces the copy.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use zpu_api::{MAX_SPEC_SIZE, SpecUrl, Trust};
use zpu_consensus::Params;
use zpu_support::{
    durable,
    file::{KIB, read, read_text},
    text::printable,
};

const COPY: &str = "spec.toml";
const PREVIOUS_COPY: &str = "spec.toml.before-update";
/// The URLs that the copy stands for, one a line.
const URLS: &str = "spec-urls.txt";
const MAX_URLS_SIZE: u64 = 64 * KIB;

#[derive(Clone)]
pub(crate) struct RemoteSpec {
    pub(crate) url: SpecUrl,
    pub(super) trust: Trust,
}

/// The copy of a spec.
pub(crate) struct KeptSpec {
    pub(crate) params: Params,
    /// The chain's folder.
    folder: PathBuf,
}

impl RemoteSpec {
    /// The spec to run by: the copy, or else what the URL has. It writes nothing.
    pub(super) fn params(&self, data_dir: &Path) -> Result<Params> {
        if let Some(kept) = self.kept_in(data_dir)? {
            return Ok(kept.params);
        }
        let fetched = self.fetch()?;
        // Another URL of the same chain changes the rules no more than the first can.
        let Some(kept) = KeptSpec::read(&data_dir.join(&fetched.name))? else { return Ok(fetched) };
        self.check_same_chain(&kept.params, &fetched)?;
        Ok(kept.params)
    }

    /// What the URL has at this moment.
    pub(crate) fn fetch(&self) -> Result<Params> {
        let url = &self.url;
        let bytes =
            url.fetch(&self.trust).with_context(|| format!("cannot fetch a spec from {url}"))?;
        zpu_genesis::from_toml(&bytes).map_err(|error| {
            // It quotes the server's text, which must not steer the terminal.
            let cause = printable(&error.to_string());
            anyhow!(
                "{url} is no spec that this release can read (check the URL, or upgrade): {cause}"
            )
        })
    }

    pub(crate) fn check_same_chain(&self, ours: &Params, fetched: &Params) -> Result<()> {
        ensure!(
            fetched.genesis() == ours.genesis(),
            "{} has another chain, with genesis {}, and this data folder keeps {} with genesis {}. \
             If its host has started the network again, join that with another --data-dir",
            self.url,
            fetched.genesis().hash,
            ours.name,
            ours.genesis().hash
        );
        Ok(())
    }

    /// The copy that stands for this URL, in whichever chain's folder it is.
    pub(crate) fn kept_in(&self, data_dir: &Path) -> Result<Option<KeptSpec>> {
        let entries = match fs::read_dir(data_dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            entries => entries.with_context(|| format!("cannot list {}", data_dir.display()))?,
        };
        for folder in entries.flatten().map(|entry| entry.path()) {
            if folder.join(URLS).is_file() && self.is_among(&read_urls(&folder)?) {
                return KeptSpec::read(&folder);
            }
        }
        Ok(None)
    }

    /// Keeps a copy in the chain's folder, unless it has one.
    pub(crate) fn keep(&self, folder: &Path, params: &Params) -> Result<()> {
        if !folder.join(COPY).exists() {
            write(&folder.join(COPY), &zpu_genesis::to_toml(params))?;
        }
        let urls = if folder.join(URLS).exists() { read_urls(folder)? } else { String::new() };
        if !self.is_among(&urls) {
            write(&folder.join(URLS), &format!("{}\n{urls}", self.url))?;
        }
        Ok(())
    }

    fn is_among(&self, urls: &str) -> bool {
        let own = self.url.to_string();
        urls.lines().any(|line| line.trim() == own)
    }
}

impl KeptSpec {
    fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(COPY);
        let explain = || {
            format!("cannot read the kept spec {} (delete it to fetch it again)", path.display())
        };
        let bytes = match read(&path, MAX_SPEC_SIZE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes.with_context(explain)?,
        };
        let params = zpu_genesis::from_toml(&bytes).with_context(explain)?;
        Ok(Some(Self { params, folder: folder.into() }))
    }

    /// Puts another spec in its place, and gives the file in which this one stays.
    pub(crate) fn replace(&self, newer: &Params) -> Result<PathBuf> {
        let previous = self.folder.join(PREVIOUS_COPY);
        write(&previous, &zpu_genesis::to_toml(&self.params))?;
        write(&self.folder.join(COPY), &zpu_genesis::to_toml(newer))?;
        Ok(previous)
    }
}

fn read_urls(folder: &Path) -> Result<String> {
    let path = folder.join(URLS);
    read_text(&path, MAX_URLS_SIZE).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = durable::replace(path, text.as_bytes());
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}
