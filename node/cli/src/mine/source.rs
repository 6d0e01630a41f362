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

use super::conduct::Answer;

/// Between attempts to get work from a node that has none.
const RETRY: Duration = Duration::from_millis(500);
/// The same for one that has refused us.
const RETRY_REFUSED: Duration = Duration::from_secs(10);

/// What the threads tell the main one. Nodes are numbered in order of preference.
pub(super) enum Event {
    Offer(usize, Box<Offer>),
    Trouble(usize, Trouble),
    /// What became of a share of the worker with this number.
    Share(usize, ShareResult),
    /// What this node has made of a share or a block.
    Answer(usize, Answer),
    /// A block was accepted, and pays this much if its node has said.
    Earned(Hash, Option<u64>),
    /// Of the recent blocks that this node took, these are off its best chain.
    Orphans(usize, HashSet<Hash>),
    Interrupted,
}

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
    /// The prefix of nonces, and the target of shares.
    pub(super) shares: Option<(u16, Hash)>,
}

/// How much a node's pins and exclusions rule out. A stricter node may rightly have less work.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Strictness {
    pub(super) final_height: Option<u64>,
    pub(super) exclusions: u64,
}

/// Why a node gives no work.
pub(super) enum Trouble {
    Passing(String),
    /// It answers, and gives this reason.
    NoWork(String),
    /// Waiting will not help.
    Lasting(Error),
}

#[derive(Clone, Copy)]
pub(super) enum ShareResult {
    Valid,
    Stale,
    Invalid,
}

pub(super) trait Source: Send + Sync {
    /// Passes on each offer, until there is trouble. `offer` says whether anyone still listens.
    fn follow(&self, offer: &dyn Fn(Offer) -> bool) -> Result<(), Trouble>;

    /// Hands over a winner, and waits for the answer.
    fn submit(&self, job: &str, solution: Solution) -> Verdict;

    /// Hands over a share, and does not.
    fn share(&self, _job: &str, _solution: Solution) {}

    /// Counts attempts at its work, for a node that has no shares to infer them from.
    fn count_attempts(&self, _attempts: u64) {}
}

/// Follows a node for as long as anyone listens.
pub(super) fn keep_following(node: usize, source: &Arc<dyn Source>, events: &Sender<Event>) {
    while let Err(trouble) = source.follow(&|it| events.send(Event::Offer(node, it.into())).is_ok())
    {
        let pause = if matches!(trouble, Trouble::Lasting(_)) { RETRY_REFUSED } else { RETRY };
        if events.send(Event::Trouble(node, trouble)).is_err() {
            return;
        }
        thread::sleep(pause);
    }
}

pub(super) fn known_profile(id: u32) -> Result<Profile, Trouble> {
    let profile = Profile::from_id(id);
    profile
        .context("the node's proof of work is newer than this zpu-cli: upgrade it")
        .map_err(Trouble::Lasting)
}

pub(super) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = thread::Builder::new().name(name.into()).spawn(body);
    started.map(drop).with_context(|| format!("cannot start the {name} thread"))
}
