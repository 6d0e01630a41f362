//! Fetches one peer's headers into staging.

use zpu_consensus::{Branch, ChainIndex, Entry, Linked, RuleError};
use zpu_p2p::{
    PeerId,
    limits::MAX_BRIEF_HEADERS,
    wire::{
        Status,
        snapshots::{Answer, BriefHeaders, Question, latest_height},
    },
};
use zpu_storage::Staging;

use super::round::{PhaseState, branch_at, height_at_work, prove};
use crate::{
    ledger::ChainError,
    snapshots::{
        report::Activity,
        step::{ConnectedPeer, Context, Input},
    },
};

/// The cheap rules allow billions of headers. So whenever the work or the length has doubled, this
/// many of the new ones are proved by work, and as many by height.
const PROBES: usize = 2;
/// A batch takes 6 s at 1 Mbit/s. A peer that is this slow makes way, if there is another.
const SLOW_PEER_MS: u64 = 60_000;
const BUSY_PAUSE_MS: u64 = 500;

pub(super) struct Reading {
    peer: PeerId,
    /// What it claimed at the start, and must deliver.
    claim: Status,
    /// The headers so far, up to the last of `unstored`.
    branch: Branch,
    /// These are stored while the next batch is on its way.
    unstored: Vec<Linked>,
    /// The height above which headers are asked for. It is below the branch's end while the fork is sought.
    after: u64,
    ticket: Option<u64>,
    not_before_ms: u64,
    progress_ms: u64,
    /// The end of the branch at the last probes.
    probed: Entry,
    is_complete: bool,
}

impl Reading {
    pub(super) fn new(
        cx: &Context,
        staging: &Staging,
        source: &ConnectedPeer,
    ) -> Result<Self, ChainError> {
        let view = staging.view()?;
        Ok(Self {
            peer: source.id,
            claim: source.status,
            branch: branch_at(cx, &view, view.tip())?,
            unstored: Vec::new(),
            after: view.tip().height().min(source.status.height),
            ticket: None,
            not_before_ms: 0,
            progress_ms: cx.now.steady_ms,
            probed: *cx.chain.params().genesis(),
            is_complete: false,
        })
    }

    pub(super) fn step(
        &mut self,
        cx: &mut Context,
        staging: &mut Staging,
        input: Input,
    ) -> Result<PhaseState, ChainError> {
        let mut outcome = self.store(cx, staging)?;
        if let (PhaseState::Wait, Input::Answer(ticket, answer)) = (&outcome, input)
            && self.ticket.take_if(|open| *open == ticket).is_some()
        {
            match answer {
                Ok(Answer::Headers(batch)) => outcome = self.take(cx, staging, &batch)?,
                Ok(Answer::Busy) => self.not_before_ms = cx.now.steady_ms + BUSY_PAUSE_MS,
                _ => outcome = PhaseState::Failed(None),
            }
        }
        cx.show(Activity::Headers, self.branch.last().height(), self.claim.height);
        cx.report.has_work = !self.unstored.is_empty();
        let is_slow = cx.now.steady_ms > self.progress_ms + SLOW_PEER_MS;
        match outcome {
            PhaseState::Wait if self.is_complete && self.unstored.is_empty() => {
                return check_pins(cx, staging);
            }
            PhaseState::Wait if is_slow && (cx.peers.len() > 1 || self.ticket.is_none()) => {
                return Ok(PhaseState::Failed(None));
            }
            PhaseState::Wait => {}
            ended => return Ok(ended),
        }
        if !self.is_complete
            && self.ticket.is_none()
            && cx.now.steady_ms >= self.not_before_ms
            && !self.has_doubled()
        {
            self.ticket = Some(cx.ask(self.peer, Question::Headers(self.after)));
        }
        Ok(PhaseState::Wait)
    }

    /// Whether the unstored headers double the work or the length since the last probes.
    fn has_doubled(&self) -> bool {
        let last = self.branch.last();
        let probed = &self.probed;
        !self.unstored.is_empty()
            && (last.total_work / 2 >= probed.total_work || last.height() / 2 >= probed.height())
    }

    fn take(
        &mut self,
        cx: &Context,
        staging: &mut Staging,
        batch: &BriefHeaders,
    ) -> Result<PhaseState, ChainError> {
        let view = staging.view()?;
        let staged = self.branch.last().height();
        self.progress_ms = cx.now.steady_ms;
        if view.best_hash(self.after)? != Some(batch.parent()) {
            if self.after == 0 {
                let reason = "its headers start at another genesis".into();
                return Ok(PhaseState::Failed(Some(RuleError::Malformed { reason })));
            }
            // The fork is lower. Each step back is four times as long as all before it.
            self.after = self.after.saturating_sub(4 * (staged - self.after) + 16);
            return Ok(PhaseState::Wait);
        }
        if self.after < staged {
            staging.truncate(self.after)?;
            self.branch = branch_at(cx, &view, &view.best_entry(self.after)?)?;
            self.probed = std::cmp::min_by_key(self.probed, *self.branch.last(), Entry::height);
        }
        self.unstored = match batch.link(cx.chain.params(), &mut self.branch, cx.now.unix_ms) {
            Ok(linked) => linked,
            Err(error) => return Ok(PhaseState::Failed(Some(error))),
        };
        let pins = cx.chain.snapshot().pins().clone();
        if self.unstored.iter().any(|header| pins.fit_of_block(header).refusal().is_some()) {
            return Ok(PhaseState::OtherBranch);
        }
        let last = self.branch.last();
        self.after = last.height();
        self.is_complete =
            last.total_work >= self.claim.total_work || self.unstored.len() < MAX_BRIEF_HEADERS;
        // A thousandth of the claimed work may be missing, as the last few headers may have been too
        // early for our clock.
        let has_delivered = latest_height(cx.chain.params(), last.height()) > 0
            && last.total_work >= self.claim.total_work - self.claim.total_work / 1000;
        Ok(if self.is_complete && !has_delivered {
            PhaseState::Failed(None)
        } else {
            PhaseState::Wait
        })
    }

    fn store(&mut self, cx: &mut Context, staging: &mut Staging) -> Result<PhaseState, ChainError> {
        if self.unstored.is_empty() {
            return Ok(PhaseState::Wait);
        }
        let has_doubled = self.has_doubled();
        staging.append(&std::mem::take(&mut self.unstored))?;
        if !has_doubled {
            return Ok(PhaseState::Wait);
        }
        let view = staging.view()?;
        let last = *self.branch.last();
        let before = self.probed;
        self.probed = last;
        let mut heights = Vec::new();
        for _ in 0..PROBES {
            let random_work = cx.random.within(before.total_work..last.total_work);
            heights.push(height_at_work(&view, random_work)?);
            let random_height = cx.random.within(before.height().into()..last.height().into());
            heights.push(random_height as u64 + 1);
        }
        heights.sort_unstable();
        prove(cx, staging, &heights)
    }
}

/// Ends the reading. Some headers may have been staged under other pins.
fn check_pins(cx: &Context, staging: &Staging) -> Result<PhaseState, ChainError> {
    let pins = cx.chain.snapshot().pins().clone();
    let staged = staging.view()?;
    let fit = pins.fit_of_best(&staged, staged.tip().height())?;
    Ok(if pins.are_met_by(&fit) {
        PhaseState::Done
    } else if fit.refusal().is_some() {
        PhaseState::OtherBranch
    } else {
        PhaseState::Failed(None)
    })
}
