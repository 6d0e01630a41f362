//! Joining from a snapshot: the headers of the heaviest peer whose chain meets the pins, their
//! proofs, the state, and its check. A failure at any point starts another round, which keeps what is
//! staged and still fits.

mod headers;
mod proofs;
mod round;
mod state;

use std::collections::{BTreeMap, BTreeSet};

use zpu_p2p::{
    PeerId,
    wire::{
        Offer,
        snapshots::{interval, latest_height},
    },
};
use zpu_storage::{OldDatabase, Staging, Store, View};

use self::{headers::Reading, proofs::Proving, round::PhaseState, state::Fetching};
use super::{
    report::{self, Need},
    step::{ConnectedPeer, Context, Input},
};
use crate::ledger::ChainError;

/// Once there is a peer, others get this long to connect before one is chosen.
const CHOICE_DELAY_MS: u64 = 500;
/// From the same moment, the node waits this long for a peer that serves a snapshot.
const SEARCH_MS: u64 = 5000;
/// A peer whose round has failed is left alone for this long, times the number of failed rounds.
const REST_MS: u64 = 3000;
const MAX_REST_MS: u64 = 60_000;
/// After this many failed rounds, the node syncs in full, if some peer has the blocks for that.
const MAX_ROUNDS: u64 = 16;

enum Phase {
    Choosing,
    Headers(Box<Reading>),
    Proofs(Proving),
    State(Fetching),
}

pub(super) enum Next {
    GoOn(Box<Join>),
    Declined,
    /// It has joined. The database that was live until now is verified, and the replay goes on
    /// from its tip.
    Verify(Store),
    /// It has joined. The database that was live until now rested on a snapshot too, and so proves
    /// nothing.
    Delete(Store),
}

#[derive(Clone, Copy, Default)]
struct Rest {
    failed_rounds: u64,
    /// When the peer may be chosen again.
    until_ms: u64,
}

pub(super) struct Join {
    staging: Staging,
    phase: Phase,
    /// Whose branch this round is on.
    source: Option<PeerId>,
    failed_rounds: u64,
    /// The peers through which a round has failed.
    resting: BTreeMap<PeerId, Rest>,
    /// The peers whose chain the pins rule out. What they claim is no reason to join.
    on_other_branch: BTreeSet<PeerId>,
    /// Since when there have been peers.
    peers_since_ms: Option<u64>,
    /// How far it had come when it last worked.
    reached: Option<report::Phase>,
}

impl Join {
    pub(super) fn new(staging: Staging) -> Self {
        Self {
            staging,
            phase: Phase::Choosing,
            source: None,
            failed_rounds: 0,
            resting: BTreeMap::new(),
            on_other_branch: BTreeSet::new(),
            peers_since_ms: None,
            reached: None,
        }
    }

    pub(super) fn step(
        mut self: Box<Self>,
        cx: &mut Context,
        input: Input,
    ) -> Result<Next, ChainError> {
        let staging = &mut self.staging;
        let now_ms = cx.now.steady_ms;
        let outcome = match &mut self.phase {
            Phase::Choosing => match self.choose(cx) {
                Ok(None) => PhaseState::Wait,
                Ok(Some(source)) => {
                    self.source = Some(source.id);
                    self.phase = Phase::Headers(Reading::new(cx, &self.staging, source)?.into());
                    PhaseState::Wait
                }
                Err(reason) => return self.decline(cx, reason),
            },
            Phase::Headers(reading) => reading.step(cx, staging, input)?,
            Phase::Proofs(proving) => proving.step(cx, staging)?,
            Phase::State(fetching) => fetching.step(cx, staging, input)?,
        };
        match (outcome, &self.phase) {
            (PhaseState::Wait, _) | (PhaseState::Done, Phase::Choosing) => {}
            (PhaseState::Done, Phase::Headers(_)) => {
                self.phase = Phase::Proofs(Proving::new(cx, &self.staging)?)
            }
            (PhaseState::Done, Phase::Proofs(proving)) => {
                self.phase = Phase::State(Fetching::new(proving.base, now_ms))
            }
            (PhaseState::Done, Phase::State(_)) => return self.finish(cx),
            (PhaseState::OtherBranch, _) => {
                self.on_other_branch.extend(self.source.take());
                self.phase = Phase::Choosing;
            }
            (PhaseState::Failed(blame), _) => {
                let source = self.source.take().expect("a round has a source");
                if let Some(error) = &blame {
                    cx.ban(source, error);
                }
                self.failed_rounds += 1;
                let rest = self.resting.entry(source).or_default();
                rest.failed_rounds += 1;
                rest.until_ms = now_ms + MAX_REST_MS.min(REST_MS * rest.failed_rounds);
                self.phase = Phase::Choosing;
            }
        }
        self.reached = cx.report.phase.or(self.reached);
        cx.report.phase = self.reached;
        if matches!(self.phase, Phase::Choosing) {
            cx.report.need = self.need(now_ms);
        }
        Ok(Next::GoOn(self))
    }

    /// Why it has no peer to join through.
    fn need(&self, now_ms: u64) -> Option<Need> {
        let Some(since_ms) = self.peers_since_ms else { return Some(Need::CaughtUpPeer) };
        let is_overdue = self.failed_rounds > 0 || now_ms > since_ms + SEARCH_MS;
        is_overdue.then_some(Need::Snapshot)
    }

    /// The peer to join through, or why there will be none.
    fn choose<'a>(&mut self, cx: &Context<'a>) -> Result<Option<&'a ConnectedPeer>, &'static str> {
        let params = cx.chain.params();
        let now_ms = cx.now.steady_ms;
        let peers = cx.peers;
        let has_peers = peers.iter().any(|peer| peer.offer.has_caught_up || peer.status.height > 0);
        if !has_peers {
            self.peers_since_ms = None;
            return Ok(None);
        }
        let waited_ms = now_ms - *self.peers_since_ms.get_or_insert(now_ms);
        if waited_ms < CHOICE_DELAY_MS {
            return Ok(None);
        }
        let ours = *cx.chain.snapshot().tip();
        let candidates = || peers.iter().filter(|peer| !self.on_other_branch.contains(&peer.id));
        // A stranded node cannot sync in full, so any later snapshot will do, however long it takes.
        let is_stranded = cx.is_stranded() && candidates().next().is_some();
        let least_lead = if is_stranded { 1 } else { interval(params) };
        let pinned_height = cx.chain.snapshot().pins().last().map_or(0, |pin| pin.height);
        let is_far_ahead = |peer: &&ConnectedPeer| {
            peer.status.height >= pinned_height
                && latest_height(params, peer.status.height) >= ours.height() + least_lead
                && peer.status.total_work > ours.total_work
                && peer.status.total_work >= params.minimum_total_work
        };
        let ahead = || candidates().filter(is_far_ahead);
        let serving = || ahead().filter(|peer| peer.offer.services & Offer::SNAPSHOTS != 0);
        if !is_stranded {
            if self.failed_rounds >= MAX_ROUNDS {
                return Err("no peer has delivered a snapshot");
            }
            if ahead().next().is_none() && (ours.height() > 0 || waited_ms > SEARCH_MS) {
                return Err("no peer is a whole snapshot ahead");
            }
            if serving().next().is_none() && waited_ms > SEARCH_MS {
                return Err("no peer serves a snapshot");
            }
        }
        let record = |peer: &ConnectedPeer| self.resting.get(&peer.id).copied().unwrap_or_default();
        // Those that have failed least come first, so that a false claim keeps nobody out.
        let rested = serving().filter(|peer| record(peer).until_ms <= now_ms);
        Ok(rested.max_by_key(|peer| {
            (std::cmp::Reverse(record(peer).failed_rounds), peer.status.total_work)
        }))
    }

    fn decline(self: Box<Self>, cx: &Context, reason: &str) -> Result<Next, ChainError> {
        tracing::info!("{reason}, so the node syncs in full");
        drop(self);
        cx.chain.with_store(Store::delete_spare).map(|()| Next::Declined)
    }

    /// Makes the staged database the live one.
    fn finish(mut self: Box<Self>, cx: &Context) -> Result<Next, ChainError> {
        // The snapshot may lie below a pin, which sync then reaches.
        let is_better = |live: &View, staged: &Store| {
            let pins = cx.chain.snapshot().pins().clone();
            let staged = staged.view()?;
            let staged_fit = pins.fit_of_best(&staged, staged.tip().height())?;
            let live_fit = pins.fit_of_best(live, live.tip().height())?;
            Ok(staged_fit.refusal().is_none()
                && staged_fit.reached >= live_fit.reached
                && staged.tip().outweighs(live.tip()))
        };
        let was_verified = cx.chain.snapshot().unverified_height().is_none();
        let old_database = if was_verified { OldDatabase::Keep } else { OldDatabase::Delete };
        if !cx.chain.replace_store(self.staging.store(), old_database, is_better)? {
            return self.decline(cx, "the chain has passed the snapshot");
        }
        let height = cx.chain.snapshot().tip().height();
        tracing::info!(
            height,
            "joined from a snapshot; the blocks below it are verified in the background"
        );
        let old = self.staging.into_store();
        Ok(if was_verified { Next::Verify(old) } else { Next::Delete(old) })
    }
}
