//! Syncs a second chain from genesis in the spare database, with every check, and promotes it.
//!
//! That verifies what lies below a snapshot, and turns a pruned node back into an archive. It is
//! also the only way onto a fork that begins below the blocks that are kept, and off an excluded block
//! down there. The second chain follows the pins of the live one.

use std::collections::VecDeque;

use zpu_consensus::{Branch, ChainIndex, Hash, RuleError};
use zpu_p2p::{
    limits::MAX_HEADERS,
    sync::{self, Job, Role, Syncer, Ticket},
};
use zpu_storage::{Durability, OldDatabase, Store, StoreError, View};

use super::{
    pruner::Pruner,
    report::{Activity, Need},
    step::{Context, Input, Output},
};
use crate::{
    chain::Chain,
    ledger::{ChainError, Snapshot, Tuning},
};

/// With no old block for this long, the operator is warned, or a fork that has no peers is given up.
const STALL_MS: u64 = 600_000;
/// With no old block for this long, the proofs of our own headers are checked meanwhile.
const IDLE_MS: u64 = 5000;
const PRUNE_INTERVAL_MS: u64 = 2000;
/// Blocks that the live database has verified are copied from it, this many bytes at a step.
const COPY_MEMORY: usize = 8 << 20;

pub(super) enum Next {
    GoOn(Box<Replay>),
    /// The replay is over, and this database is not needed.
    Delete(Store),
}

pub(super) struct Replay {
    chain: Chain,
    syncer: Syncer,
    /// Its own sync has met a fork below the blocks that it keeps.
    has_deep_fork: bool,
    /// Tells its responses from those of an earlier replay.
    id: u64,
    jobs: VecDeque<(Ticket, Job)>,
    kept: Option<u64>,
    pruner: Option<Pruner>,
    pruned_ms: u64,
    /// Its work at its last progress, and the time of that.
    progress_work: u128,
    progress_ms: u64,
    /// The live headers have had their proofs checked up to here.
    proved: u64,
}

impl Replay {
    pub(super) fn begin_if_due(
        cx: &mut Context,
        kept: Option<u64>,
    ) -> Result<Option<Box<Self>>, ChainError> {
        let live = cx.chain;
        let params = cx.chain.params();
        let is_backfill_due = lacks_pruned_blocks(&live.snapshot(), kept);
        if is_backfill_due && !cx.is_offered(1) {
            cx.report.need = Some(Need::PrunedBlock(1));
        }
        let is_due = live.snapshot().unverified_height().is_some()
            || has_excluded_block(&live.snapshot())
            || (is_backfill_due && cx.is_offered(1))
            || cx.has_deep_fork();
        // A replay that an earlier run began is carried on too. That is looked for only before the
        // first ticket of this run, so a ticket is used up here.
        let is_first_look = *cx.last_ticket == 0;
        let is_left_over = is_first_look && live.with_store(|store| Ok(store.has_spare()))?;
        cx.ticket();
        if !is_due && !is_left_over {
            return Ok(None);
        }
        let spare = live.with_store(|store| store.spare(params))?;
        if spare.view()?.is_staged()? {
            drop(spare);
            return live.with_store(Store::delete_spare).map(|()| None);
        }
        Self::new(cx, spare, kept).map(Some)
    }

    pub(super) fn new(
        cx: &mut Context,
        store: Store,
        kept: Option<u64>,
    ) -> Result<Box<Self>, ChainError> {
        let params = cx.chain.params();
        Ok(Box::new(Self {
            chain: Chain::open(params.clone(), store, Tuning::default())?,
            syncer: Syncer::new(params.clone(), Role::Join, cx.random.within(0..1 << 64) as u64),
            has_deep_fork: false,
            id: cx.ticket(),
            jobs: VecDeque::new(),
            kept,
            pruner: kept.map(Pruner::new),
            pruned_ms: 0,
            progress_work: 0,
            progress_ms: cx.now.steady_ms,
            proved: 0,
        }))
    }

    /// How many blocks it has verified.
    pub(super) fn height(&self) -> u64 {
        self.chain.snapshot().tip().height()
    }

    pub(super) fn into_store(self) -> Store {
        self.chain.into_store()
    }

    pub(super) fn step(
        mut self: Box<Self>,
        cx: &mut Context,
        input: Input,
    ) -> Result<Next, ChainError> {
        let has_fork = cx.has_deep_fork();
        self.chain.adopt_pins(cx.chain.snapshot().pins())?;
        match input {
            Input::Response(id, ticket, result) if id == self.id => {
                self.sync(cx, sync::Input::Response(ticket, result))?
            }
            Input::Tick(_) => self.work(cx)?,
            _ => {}
        }
        let live = cx.chain.snapshot();
        self.chain.adopt_pins(live.pins())?;
        let ours = *self.chain.snapshot().tip();
        if let Some((hash, error)) = self.chain.refuted_block_of(&live)? {
            return self.refute(cx, &live, hash, &error);
        }
        let unverified = live.unverified_height();
        let is_on_live_chain = live.is_best(&ours)?;
        let is_backfill = lacks_pruned_blocks(&live, self.kept);
        let wants_live_chain = unverified.is_some() || is_backfill;
        // The replay is done if its chain is the better one, or has reached the live chain's bodies.
        if self.chain.snapshot().is_better_than(&live)?
            || (wants_live_chain && is_on_live_chain && live.can_change_to(&ours)?)
        {
            return self.hand_over(cx);
        }
        if ours.total_work > self.progress_work && (is_on_live_chain || unverified.is_none()) {
            self.progress_work = ours.total_work;
            self.progress_ms = cx.now.steady_ms;
        }
        let is_stalled = cx.now.steady_ms > self.progress_ms + STALL_MS;
        let wants_other_chain = has_fork || has_excluded_block(&live);
        let is_pruned_too_far = self.has_deep_fork || has_excluded_block(&self.chain.snapshot());
        if is_pruned_too_far || (is_stalled && !wants_live_chain && !wants_other_chain) {
            return Ok(Next::Delete(self.chain.into_store()));
        }
        match unverified {
            Some(_) => cx.show(Activity::Verify, ours.height(), live.earliest_body() - 1),
            None if wants_other_chain => {
                cx.show(Activity::Fork, ours.height(), live.tip().height());
            }
            None if is_backfill => {
                cx.show(Activity::Backfill, ours.height(), live.earliest_body() - 1);
                let next = ours.height() + 1;
                if !cx.is_offered(next) {
                    cx.report.need = Some(Need::PrunedBlock(next));
                }
            }
            None => {}
        }
        cx.report.has_work |= !self.jobs.is_empty();
        cx.report.is_stalled = is_stalled && unverified.is_some();
        Ok(Next::GoOn(self))
    }

    /// Ticks the replay's sync, and does one of its jobs. While there is a deep fork, only its peers
    /// are followed, or the replay could take our own branch.
    fn work(&mut self, cx: &mut Context) -> Result<(), ChainError> {
        let has_fork = cx.has_deep_fork();
        let is_wanted = has_fork
            || has_excluded_block(&cx.chain.snapshot())
            || cx.chain.snapshot().unverified_height().is_some()
            || lacks_pruned_blocks(&cx.chain.snapshot(), self.kept);
        let peers = cx.peers.iter().filter(|peer| is_wanted && peer.has_deep_fork == has_fork);
        let reports = peers.map(|peer| peer.report()).collect();
        self.sync(cx, sync::Input::Tick(reports))?;

        if let Some((ticket, job)) = self.jobs.pop_front() {
            let result = self.chain.run(ticket, job)?;
            self.sync(cx, result)?;
        } else if cx.now.steady_ms > self.progress_ms + IDLE_MS {
            self.prove_live_headers(cx)?;
        }
        if cx.now.steady_ms > self.pruned_ms + PRUNE_INTERVAL_MS
            && let Some(pruner) = &mut self.pruner
        {
            self.pruned_ms = cx.now.steady_ms;
            pruner.run(&self.chain)?;
        }
        Ok(())
    }

    fn sync(&mut self, cx: &mut Context, input: sync::Input) -> Result<(), ChainError> {
        for output in self.syncer.step(input, &self.chain.snapshot(), cx.now)? {
            match output {
                sync::Output::Request(ticket, peer, request) => {
                    cx.outputs.push(Output::Request(self.id, ticket, peer, request))
                }
                sync::Output::Job(ticket, job) => self.jobs.push_back((ticket, job)),
                sync::Output::Ban(ban) => cx.outputs.push(Output::Ban(ban)),
                sync::Output::DeepForks(peers) => self.has_deep_fork = !peers.is_empty(),
                sync::Output::TracedPin(pin, verdict) => cx.chain.note_traced_pin(pin, verdict)?,
                // The live chain's own sync decides who keeps a slot.
                sync::Output::OtherBranches(_) => {}
            }
        }
        Ok(())
    }

    /// Proves the next batch of the headers below the snapshot. Forged work shows without the bodies,
    /// which its author would not send.
    fn prove_live_headers(&mut self, cx: &mut Context) -> Result<(), ChainError> {
        let live = cx.chain.snapshot();
        let ours = *self.chain.snapshot().tip();
        if live.is_best(&ours)? {
            self.proved = self.proved.max(ours.height());
        }
        let left = live.unverified_height().unwrap_or(0).saturating_sub(self.proved);
        if left == 0 {
            return Ok(());
        }
        let last_proved = live.best_entry(self.proved)?.hash;
        let Some(mut branch) = Branch::at(cx.chain.params(), &live, &last_proved)? else {
            return Ok(());
        };
        let entries = live.best_entries(self.proved + 1, MAX_HEADERS.min(left as usize))?;
        let linked = entries
            .iter()
            .map_while(|entry| branch.extend(cx.chain.params(), &entry.header, u64::MAX).ok());
        // The ledger remembers a failure, which the step then finds.
        self.chain.prove(&Vec::from_iter(linked), &mut Vec::new()).ok();
        self.proved += entries.len() as u64;
        cx.report.has_work = true;
        Ok(())
    }

    /// Falls back to what has been verified, however little that is.
    fn refute(
        self: Box<Self>,
        cx: &mut Context,
        live: &View,
        hash: Hash,
        error: &RuleError,
    ) -> Result<Next, ChainError> {
        let mut store = self.chain.into_store();
        let mut edit = store.edit()?;
        edit.mark_invalid(&hash, error);
        store.commit(edit, Durability::Lazy)?;
        cx.chain.replace_store(&mut store, OldDatabase::Delete, |_, _| Ok(true))?;
        let refutation = format!(
            "the snapshot's chain is invalid: block {} ({hash}) fails with {}: {error}. The node has left it, and syncs again \
             from height {}. Check the payments that you count on",
            live.stored(&hash)?.height(),
            error.code(),
            cx.chain.snapshot().tip().height()
        );
        tracing::error!("{refutation}");
        cx.report.refutation = Some(refutation);
        Ok(Next::Delete(store))
    }

    fn hand_over(self: Box<Self>, cx: &mut Context) -> Result<Next, ChainError> {
        let live = cx.chain;
        let kept = self.kept;
        let mut store = self.chain.into_store();
        if promote(live, &mut store)? {
            live.remember_more_proofs(0);
            tracing::info!(
                height = live.snapshot().tip().height(),
                "every block from genesis is verified"
            );
            return Ok(Next::Delete(store));
        }
        cx.report.has_work = true;
        Self::new(cx, store, kept).map(Next::GoOn)
    }
}

/// Whether a node that is to keep every block has a verified chain that was pruned.
fn lacks_pruned_blocks(live: &View, kept: Option<u64>) -> bool {
    kept.is_none() && live.earliest_body() > 1 && live.unverified_height().is_none()
}

/// A best chain keeps an excluded block only if that is below the blocks that are kept.
fn has_excluded_block(chain: &Snapshot) -> bool {
    chain.fit().excluded.is_some()
}

/// Puts `store` in the live database's place, if one step of copying gives it all that it lacks.
fn promote(live: &Chain, store: &mut Store) -> Result<bool, ChainError> {
    let reorganisations = live.reorganisations();
    let snapshot = live.snapshot();
    if !catch_up(live, &snapshot, store)? {
        return Ok(false);
    }
    // Any block that was once the tip may be a cursor, whose holder must be told what was undone.
    store.copy_side_branches(&snapshot)?;
    drop(snapshot);
    // The writer waits only for the last few blocks.
    live.replace_store(store, OldDatabase::Delete, |view, store| {
        let has_every_branch = live.reorganisations() == reorganisations;
        Ok(has_every_branch && catch_up(live, view, store)?)
    })
}

/// Copies some of the blocks that `store` lacks. Says whether it can now take the live one's place.
fn catch_up(chain: &Chain, live: &View, store: &Store) -> Result<bool, StoreError> {
    let mut edit = store.edit()?;
    if live.is_best(edit.tip())? && live.can_change_to(edit.tip())? {
        while edit.tip() != live.tip() && edit.memory() < COPY_MEMORY {
            edit.copy_next(chain.params(), live)?;
        }
    }
    store.commit(edit, Durability::Lazy)?;
    let pins = chain.snapshot().pins().clone();
    let replayed = Snapshot::new(store.view()?, pins.clone())?;
    let live = Snapshot::new(live.clone(), pins)?;
    Ok(replayed.tip() == live.tip() || replayed.is_better_than(&live)?)
}
