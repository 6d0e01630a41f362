//! The account that pays, as every paying command opens it.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use zpu_api::Client;
use zpu_consensus::{Address, Hash};
use zpu_support::file::expand_home;
use zpu_wallet::{activity::ActivityLog, node::with_retries, session::Session, view::View};

use super::args::PayOptions;
use crate::{key::Key, output::zpu};

/// A fee of more than this many times the estimate is probably a slip.
const HIGH_FEE_FACTOR: u64 = 10;

/// The folder that was given, or else the one in which a node keeps its data by default.
pub(crate) fn data_dir(given: Option<PathBuf>) -> Option<PathBuf> {
    given.map(expand_home).or_else(|| Some(dirs::data_dir()?.join("zpu")))
}

/// A name for the one payer that can have this file locked.
pub(crate) fn payer_name(locked: &Path) -> Hash {
    let path = std::path::absolute(locked).unwrap_or_else(|_| locked.into());
    let host = gethostname::gethostname();
    Hash::tagged(
        "wallet/payer/",
        &[host.as_encoded_bytes(), b"\0", path.as_os_str().as_encoded_bytes()],
    )
}

/// Notes something in the account's activity log. A failure stops no payment, and ends the noting.
pub(super) fn note_activity(
    activity: &mut Option<ActivityLog>,
    note: impl FnOnce(&ActivityLog) -> io::Result<()>,
) {
    let Some(open) = activity else { return };
    if let Err(error) = note(open) {
        let folder = open.folder().display();
        tracing::warn!(
            "cannot note this in {folder}: {error}. Name another folder with --data-dir"
        );
        *activity = None;
    }
}

pub(super) struct Account {
    /// The chain's name.
    pub(super) chain: String,
    pub(super) genesis: Hash,
    pub(super) session: Session<Client>,
    /// A user may have no data folder.
    pub(super) activity: Option<ActivityLog>,
}

impl Account {
    /// Fails unless the node has caught up.
    pub(super) fn open(client: &Client, address: Address, options: &PayOptions) -> Result<Self> {
        let status = with_retries(|| client.status())?;
        let session = Session::open(client.clone(), status.genesis_hash, address);
        let mut session = session.context("nothing was sent")?;
        let data_dir = data_dir(options.data_dir.clone());
        let activity =
            data_dir.map(|folder| ActivityLog::new(&folder, status.genesis_hash, address));
        if let Some(activity) = &activity {
            session.use_activity_log(activity.clone());
        }
        Ok(Self { chain: status.chain, genesis: status.genesis_hash, session, activity })
    }

    pub(super) fn view(&self) -> &View {
        self.session.payer.view()
    }

    /// Finds out what has become of the intents so far.
    pub(super) fn look(&mut self) -> Result<()> {
        self.session.look().context("nothing was sent")
    }

    /// It may ask for the passphrase.
    pub(super) fn unlock(&mut self, key: Key) -> Result<()> {
        let unlocked = self.session.unlock(key.unlock()?);
        unlocked.map_err(|error| anyhow!("the system gives no random numbers: {error}"))
    }

    pub(super) fn warn_if_fee_is_high(&self, fee: u64) {
        let estimate = self.view().fee_estimate;
        if fee / HIGH_FEE_FACTOR > estimate {
            tracing::warn!(
                "the fee of {} is far above the {} that the next block needs",
                zpu(fee),
                zpu(estimate)
            );
        }
    }
}
