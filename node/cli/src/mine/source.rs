//! What a node is to a rig, whichever protocol it speaks.

use std::{
    collections::HashSet,
    sync::{Arc, mpsc::Sender},
    thread,
    time::Duration,
};

use anyhow::{Context, Error, Result};
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::{Solution, Verdict, Work};
use zpu_pow::Profile;

use super::answers::Answer;

/// Between attempts to get work from a node that has none.
const RETRY: Duration = Duration::from_millis(500);
/// The same for one that has refused us.
const RETRY_REFUSED: Duration = Duration::from_secs(10);

/// What the threads tell the main one. Nodes are numbered in order of preference.
pub(super) enum Event {
    Offer {
        node: usize,
        offer: Box<Offer>,
    },
    Failure {
        node: usize,
        error: SourceError,
    },
    /// What became of a share of this worker.
    Share {
        device: usize,
        result: ShareResult,
    },
    /// What this node has made of a share or a block.
    Answer {
        node: usize,
        answer: Answer,
    },
    /// A block was accepted, and pays this much if its node has said.
    Earned {
        hash: Hash,
        amount: Option<u64>,
    },
    /// Of the recent blocks that this node took, these are off its best chain.
    Orphans {
        node: usize,
        hashes: HashSet<Hash>,
    },
    Interrupted,
}

/// Work from a node, with what the rig needs in order to compare that node with others.
#[derive(Clone)]
pub(super) struct Offer {
    /// Its id is not set yet.
    pub(super) work: Work,
    /// The node's name for it.
    pub(super) job: String,
    /// Whom its block pays. It is `None` where the node does not show that.
    pub(super) pays: Option<Address>,
    /// What its block earns without fees, likewise.
    pub(super) reward: Option<u64>,
    pub(super) genesis: Hash,
    pub(super) total_work: u128,
    pub(super) strictness: Strictness,
    /// Only Stratum has shares.
    pub(super) shares: Option<ShareTerms>,
}

/// What a Stratum server asks of a rig's shares.
#[derive(Clone, Copy)]
pub(super) struct ShareTerms {
    pub(super) nonce_prefix: u16,
    pub(super) target: Hash,
}

/// How much a node's pins and exclusions rule out. A stricter node may rightly have less work.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Strictness {
    pub(super) final_height: Option<u64>,
    pub(super) exclusions: u64,
}

/// Why a node gives no work.
pub(super) enum SourceError {
    /// It cannot be reached or has failed, which may pass.
    Transient(String),
    /// It answers, and gives this reason.
    NoWork(String),
    /// Waiting will not help.
    Permanent(Error),
}

#[derive(Clone, Copy)]
pub(super) enum ShareResult {
    Valid,
    Stale,
    Invalid,
}

pub(super) trait Source: Send + Sync {
    /// Passes on each offer, until the node fails. `offer` says whether anyone still listens.
    fn follow(&self, offer: &dyn Fn(Offer) -> bool) -> Result<(), SourceError>;

    /// Hands over a winner, and waits for the answer.
    fn submit(&self, job: &str, solution: Solution) -> Verdict;

    /// Hands over a share, and does not wait for the answer.
    fn share(&self, _job: &str, _solution: Solution) {}

    /// Counts attempts at its work, for a node that has no shares to infer them from.
    fn count_attempts(&self, _attempts: u64) {}
}

/// Follows a node for as long as anyone listens.
pub(super) fn keep_following(node: usize, source: &Arc<dyn Source>, events: &Sender<Event>) {
    let pass_on = |offer: Offer| events.send(Event::Offer { node, offer: offer.into() }).is_ok();
    while let Err(error) = source.follow(&pass_on) {
        let pause = if matches!(error, SourceError::Permanent(_)) { RETRY_REFUSED } else { RETRY };
        if events.send(Event::Failure { node, error }).is_err() {
            return;
        }
        thread::sleep(pause);
    }
}

pub(super) fn known_profile(id: u32) -> Result<Profile, SourceError> {
    let profile = Profile::from_id(id);
    profile
        .context("the node's proof of work is newer than this zpu-cli: upgrade it")
        .map_err(SourceError::Permanent)
}

pub(super) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = thread::Builder::new().name(name.into()).spawn(body);
    started.map(drop).with_context(|| format!("cannot start the {name} thread"))
}
