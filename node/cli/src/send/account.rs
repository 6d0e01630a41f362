//! The account that pays, as every paying command opens it.

use anyhow::{Context, Result, anyhow};
use zpu_api::Client;
use zpu_consensus::{Address, Hash};
use zpu_wallet::{node::persistently, session::Session, view::View};

use crate::{key::Key, output::zpu};

/// A fee of more than this many times the estimate is probably a slip.
const GENEROUS_FACTOR: u64 = 10;

pub(super) struct Account {
    /// The chain's name.
    pub(super) chain: String,
    pub(super) genesis: Hash,
    pub(super) session: Session<Client>,
}

impl Account {
    /// Fails unless the node has caught up.
    pub(super) fn open(client: &Client, address: Address) -> Result<Self> {
        let status = persistently(|| client.status())?;
        let session = Session::open(client.clone(), status.genesis_hash, address);
        let session = session.context("nothing was sent")?;
        Ok(Self { chain: status.chain, genesis: status.genesis_hash, session })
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

    pub(super) fn warn_if_generous(&self, fee: u64) {
        let estimate = self.view().fee_estimate;
        if fee / GENEROUS_FACTOR > estimate {
            tracing::warn!(
                "the fee of {} is far above the {} that the next block needs",
                zpu(fee),
                zpu(estimate)
            );
        }
    }
}
