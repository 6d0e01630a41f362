//! The files of a data folder: how each is read, written and reset.

use std::{
    fs::{self, File},
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use zpu_api::cookie;
use zpu_consensus::{Hash, Params};
use zpu_storage::{Lifetime, Resources, Store, StoreError};
use zpu_support::{
    durable,
    file::{KIB, read_text},
};

use crate::{
    budget::database_files,
    chain::Chain,
    ledger::{ChainError, Tuning},
    mempool::MempoolFile,
    settings::Settings,
    shell::quote,
    stop::Stop,
    system::{file_limit, random_seed},
};

const DATABASE: &str = "db";
const LOCK: &str = "lock";
/// The seed of our peer id, in hex.
const IDENTITY: &str = "peer.key";
const MEMPOOL: &str = "mempool.bin";
const MEMPOOL_BEFORE_RESET: &str = "mempool.bin.before-reset";
/// Says whether the node has ever caught up with the network.
pub(super) const CATCH_UP: &str = "standing.txt";
const REORGANISATIONS: &str = "reorganisations.jsonl";
/// Where a running node can be reached.
pub(crate) const RUNNING: &str = "node.json";

/// The token of this run, and the file in which its user finds it.
pub(crate) struct Cookie {
    pub(crate) token: String,
    pub(crate) path: PathBuf,
}

pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    /// The flags that name this folder, ready for a shell.
    pub(crate) flags: String,
    /// Held during a save, so that an older copy of a file never replaces a newer.
    pub(super) saving: Mutex<()>,
}

impl Folder {
    pub(crate) fn new(settings: &Settings, data_dir: &Path, params: &Params) -> Self {
        let flags = format!(
            "--chain {} --data-dir {}",
            quote(&settings.shown_chain()),
            quote(&data_dir.to_string_lossy())
        );
        Self { path: data_dir.join(&params.name), flags, saving: Mutex::default() }
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    /// Creates the folder, and keeps other writers out until the file is dropped.
    pub(crate) fn lock(&self) -> anyhow::Result<File> {
        let open = || {
            fs::create_dir_all(&self.path)?;
            File::options().create(true).append(true).open(self.path.join(LOCK))
        };
        let file = open().map_err(|error| {
            let mut message = format!("cannot write in {}: {error}", self.path.display());
            if error.kind() == io::ErrorKind::ReadOnlyFilesystem {
                message += ". Under systemd, add the folder to the unit's ReadWritePaths; in a \
                    container, mount a volume there";
            }
            anyhow!(message)
        })?;
        file.try_lock().map_err(|_| {
            anyhow!(
                "another zpu-node is using {}: stop it, or give another --data-dir",
                self.path.display()
            )
        })?;
        durable::remove_drafts(&self.path);
        // The folder may be new. Its parent need not be ours to read.
        durable::sync_name(&self.path).ok();
        Ok(file)
    }

    /// Opens the chain for writing. The folder must be locked, or ours alone.
    pub(crate) fn open(
        &self,
        params: Params,
        settings: &Settings,
        stop: &Stop,
    ) -> anyhow::Result<Arc<Chain>> {
        self.open_for(Lifetime::Lasting, params, settings, stop)
    }

    /// Like [`Self::open`], also for a database that is deleted after use.
    pub(crate) fn open_for(
        &self,
        lifetime: Lifetime,
        params: Params,
        settings: &Settings,
        stop: &Stop,
    ) -> anyhow::Result<Arc<Chain>> {
        let usual = Resources::default();
        let resources = Resources {
            write_buffers: settings.test_hooks.write_buffers.unwrap_or(usual.write_buffers),
            open_files: database_files(file_limit()),
            lifetime,
            ..usual
        };
        self.check_upgrades(&params).map_err(|error| self.explain(error))?;
        let store = Store::open_with(&self.database(), &params, resources);
        let store = store.map_err(|error| self.explain(error))?;
        // Only now is it known that the folder is not another chain's.
        self.keep_spec(&params, settings)?;
        let commit_memory = settings.commit_memory.unwrap_or(Tuning::default().commit_memory);
        let chain =
            Chain::open(Arc::new(params), store, Tuning { commit_memory, stop: stop.flag.clone() });
        let chain = chain.map_err(|error| self.explain(error))?;
        self.note_upgrades(chain.params());
        Ok(Arc::new(chain))
    }

    /// A command of `zpu-node` on this folder, quoted for a message.
    pub(crate) fn command(&self, words: &str) -> String {
        format!("`zpu-node {} {words}`", self.flags)
    }

    /// Keeps a copy of a spec that was given by URL.
    pub(crate) fn keep_spec(&self, params: &Params, settings: &Settings) -> anyhow::Result<()> {
        match settings.remote_spec()? {
            Some(remote) => remote.keep(&self.path, params),
            None => Ok(()),
        }
    }

    /// Adds the next step to a failure.
    pub(crate) fn explain(&self, error: impl Into<ChainError>) -> anyhow::Error {
        let reset = self.command("db reset") + ", which deletes the blocks and keeps the keys";
        match error.into() {
            ChainError::Store(error) => match error {
                StoreError::Format { .. } => anyhow!("{error}. Upgrade zpu-node, or run {reset}"),
                StoreError::OtherChain { .. } => {
                    anyhow!("{error}. Give another --data-dir, or run {reset}")
                }
                StoreError::OtherUpgrades { height, .. } => anyhow!(
                    "{error}. Nothing was changed. If the spec is an old file, give the current one. \
                     If this node has missed an upgrade, run {}, and start it again",
                    self.command(&format!("db rewind {}", height - 1))
                ),
                StoreError::Damaged(_) => anyhow!("{error}. Restore a backup, or run {reset}"),
                StoreError::Full(_) => {
                    anyhow!("{error}. Make room and start again; nothing is lost")
                }
                StoreError::Missing(_) => anyhow!("{error}. Check --chain and --data-dir"),
                StoreError::Io(_) => error.into(),
            },
            other => other.into(),
        }
    }

    /// Deletes what belongs to the chain, and keeps the peer key and the known peers. Payments that
    /// were waiting are set aside, in the file that it gives.
    pub(crate) fn reset(&self) -> anyhow::Result<Option<PathBuf>> {
        Store::delete(&self.database())?;
        let mut aside = None;
        if !MempoolFile::new(self.mempool_file()).load().is_empty() {
            let path = self.path.join(MEMPOOL_BEFORE_RESET);
            fs::rename(self.mempool_file(), &path)?;
            aside = Some(path);
        }
        for name in [CATCH_UP, MEMPOOL] {
            match fs::remove_file(self.path.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
        Ok(aside)
    }

    /// The seed of our peer id, made on first use.
    pub(crate) fn identity(&self) -> anyhow::Result<[u8; 32]> {
        let path = self.path.join(IDENTITY);
        let load = || {
            if !path.exists() {
                durable::replace(&path, format!("{}\n", hex::encode(random_seed()?)).as_bytes())?;
            }
            let text = read_text(&path, 4 * KIB)?;
            let seed: Hash = text.trim().parse().map_err(|_| anyhow!("it is not 64 hex digits"))?;
            anyhow::Ok(seed.0)
        };
        load().with_context(|| {
            format!("cannot use the peer key {} (delete it for a new peer id)", path.display())
        })
    }

    /// Makes the cookie of the API at `listener`.
    pub(crate) fn new_cookie(&self, listener: SocketAddr) -> anyhow::Result<Cookie> {
        let token = cookie::compose(&random_seed()?, listener);
        self.save(cookie::FILE, format!("{token}\n").as_bytes());
        Ok(Cookie { token, path: std::path::absolute(self.path.join(cookie::FILE))? })
    }

    /// Deletes what is true only while the node runs.
    pub(crate) fn remove_files_of_run(&self) {
        for name in [RUNNING, cookie::FILE] {
            fs::remove_file(self.path.join(name)).ok();
        }
    }

    pub(crate) fn mempool_file(&self) -> PathBuf {
        self.path.join(MEMPOOL)
    }

    pub(crate) fn reorganisations_file(&self) -> PathBuf {
        self.path.join(REORGANISATIONS)
    }

    /// Reads a file that the node can do without.
    pub(super) fn load<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Option<T> {
        let note = |error: &io::Error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!("doing without {name} in {}: {error}", self.path.display());
            }
        };
        read(&self.path.join(name)).inspect_err(note).ok()
    }

    /// Saves a file that the node can do without, and says whether it could.
    pub(crate) fn save(&self, name: &str, bytes: &[u8]) -> bool {
        let note = |error: &io::Error| {
            tracing::warn!("cannot write {name} in {}: {error}", self.path.display())
        };
        durable::replace(&self.path.join(name), bytes).inspect_err(note).is_ok()
    }
}
