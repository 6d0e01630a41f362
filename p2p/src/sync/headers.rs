//! Downloads a session's headers, runs the cheap rules on them, and has their proofs checked.
//!
//! Checking a proof costs far more than making up a header. So a peer's first batch is probed with
//! a few of its headers, and a forger is found out before the whole batch is checked.

use std::mem;

use libp2p::PeerId;
use zpu_consensus::{Branch, Entry, Fault, Hash, Header, Linked, Pin, Proven, RuleError};

use super::{
    context::{Context, Tickets},
    interface::{Job, Ticket},
    pace::Retries,
    phase::{Batch, Phase, Proofs},
    pins::PinCheck,
    stop::{StopReason, warn_of},
};
use crate::{
    limits::{MAX_HEADERS, MAX_LOCATOR},
    serve::ChainView,
    wire::Request,
};

/// A locator names this many recent blocks before its steps start doubling.
const DENSE_LOCATOR: usize = 10;
/// A first batch longer than this is probed before all of it is checked.
const PROBED_LENGTH: usize = 16;
/// The probes are this many headers from the start, and the heaviest.
const FIRST_PROBES: usize = 3;

#[derive(Default)]
pub(super) struct HeaderDownload {
    phase: Phase,
    /// The request that is open.
    pub(super) request: Option<Ticket>,
    pub(super) retries: Retries,
    /// The probes and the batch that wait while the batch before them is being proved.
    probes: Vec<Linked>,
    unproved: Vec<Linked>,
    is_proving: bool,
    pub(super) last_proven: Option<Entry>,
    /// The branch has been read to where it has enough work, though less of it may be proven.
    pub(super) is_weighed: bool,
    /// Whether the branch leaves ours below the bodies that we hold, once that is known.
    pub(super) is_deep_fork: Option<bool>,
    pub(super) pins: PinCheck,
    /// The last header was too early. It is due at this steady time.
    pub(super) early_until_ms: Option<u64>,
}

impl HeaderDownload {
    pub(super) fn is_weighing(&self) -> bool {
        matches!(self.phase, Phase::Weighing(..))
    }

    /// Whether the branch has been weighed, and its samples have passed.
    pub(super) fn is_sampled(&self) -> bool {
        self.is_weighed && self.probes.is_empty() && !self.is_proving
    }

    /// Whether every header that the peer will give is proven.
    pub(super) fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Complete) && !self.is_proving && self.unproved.is_empty()
    }

    /// Starts to prove the waiting batch, unless the one before it is still being proved.
    pub(super) fn start_proving(&mut self, cx: &mut Context, tickets: &mut Tickets) {
        let has_work = !self.unproved.is_empty() || !self.probes.is_empty();
        if has_work && !self.is_proving {
            self.is_proving = true;
            let probes = mem::take(&mut self.probes);
            let headers = mem::take(&mut self.unproved);
            tickets.start_job(cx, Job::Prove { probes, headers });
        }
    }

    pub(super) fn on_proved(&mut self, proven: &[Proven]) {
        self.is_proving = false;
        if let Some(last) = proven.last() {
            self.last_proven = Some(**last);
        }
    }

    /// Asks for the next batch, if the peer has one and the last is out of the way.
    pub(super) fn request_more<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        tickets: &mut Tickets,
        peer: PeerId,
    ) -> Result<(), V::Error> {
        let has_more = !matches!(self.phase, Phase::Complete);
        let is_due = self.request.is_none() && self.retries.is_due(cx.now.steady_ms);
        if has_more && is_due && self.unproved.is_empty() {
            let locator = match self.phase.branch() {
                Some(branch) => vec![branch.last().hash],
                None => {
                    self.pins.in_locator = cx.fit.last_reached;
                    first_locator(view)?
                }
            };
            self.request = Some(tickets.request(cx, peer, Request::Headers(locator)));
        }
        Ok(())
    }

    /// Takes a batch of headers. The outer error is a failure of our own database.
    pub(super) fn on_headers<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        headers: &[Header],
    ) -> Result<Result<(), StopReason>, V::Error> {
        self.retries = Retries::default();
        let phase = mem::replace(&mut self.phase, Phase::Complete);
        let Some(first) = headers.first() else { return Ok(Ok(())) };
        let start = match phase.branch() {
            Some(branch) => branch.clone(),
            None => match self.find_start(cx, view, first)? {
                Ok(branch) => branch,
                Err(reason) => return Ok(Err(reason)),
            },
        };
        let mut end = start.clone();
        let mut linked = match self.link(cx, &mut end, headers) {
            Ok(linked) => linked,
            Err(error) => return Ok(Err(error.into())),
        };
        let allowed = self.pins.count_allowed(cx, &linked);
        if let Some(refusal) = self.pins.refusal.clone()
            && !cx.meets_pins()
            && !self.pins.has_reached_goal(cx)
        {
            return Ok(self.trace_refused_branch(cx, end, &linked, refusal));
        }
        // A pin that is only sought is not fetched. It is enough to have seen that it agrees.
        if let Some(sought) = cx.goal()
            && cx.meets_pins()
            && self.pins.has_reached_goal(cx)
        {
            return Ok(Err(StopReason::TracedPin(sought, Ok(()))));
        }
        // The part before an excluded block may still be the best chain. Cut short, the batch counts
        // as the peer's last.
        linked.truncate(allowed);

        let stored = match self.count_stored(view, &linked)? {
            Ok(stored) => stored,
            Err(error) => return Ok(Err(error.into())),
        };
        if self.is_deep_fork.is_none() && stored < linked.len() {
            let last_stored: &Entry = if stored == 0 { start.last() } else { &linked[stored - 1] };
            self.is_deep_fork = Some(!view.can_change_to(last_stored)?);
        }

        let has_enough_work = linked.last().is_some_and(|last| cx.wants(last.total_work));
        let is_heavy = has_enough_work || self.pins.has_reached_goal(cx);
        // A pruned node may have stored the better branch, and no longer be able to reach it.
        if let Some(last) = linked.last()
            && is_heavy
            && stored == linked.len()
            && !view.is_best(last)?
            && !view.can_change_to(last)?
        {
            return Ok(Err(StopReason::DeepFork));
        }
        let is_last = linked.len() < MAX_HEADERS;
        let batch = Batch { start, end, headers: linked, stored, is_heavy, is_last };
        Ok(self.take_batch(cx, phase, batch))
    }

    /// The stored branch that the peer's first batch follows. `first` is that batch's first header.
    fn find_start<V: ChainView>(
        &mut self,
        cx: &Context,
        view: &V,
        first: &Header,
    ) -> Result<Result<Branch, StopReason>, V::Error> {
        let Some(start) = Branch::at(cx.params, view, &first.parent)? else {
            return Ok(Err(reason_for_unknown_parent(cx, first)));
        };
        if !cx.pins.is_empty() {
            if !view.is_best(start.last())? {
                return Ok(Err(StopReason::Unconnected));
            }
            self.pins.start_at(cx, view, start.last())?;
        }
        Ok(Ok(start))
    }

    /// How many headers at the front of a batch are stored already, unless one of those has proved
    /// invalid. A locator finds the fork only roughly, so a session may begin with such headers.
    fn count_stored<V: ChainView>(
        &self,
        view: &V,
        headers: &[Linked],
    ) -> Result<Result<usize, RuleError>, V::Error> {
        if self.last_proven.is_some() {
            return Ok(Ok(0));
        }
        for (index, header) in headers.iter().enumerate() {
            if view.entry(&header.hash)?.is_none() {
                return Ok(Ok(index));
            }
            if let Some(error) = view.invalidity(&header.hash)? {
                return Ok(Err(error));
            }
        }
        Ok(Ok(headers.len()))
    }

    /// Reads a refused branch on to the height of the pin that we lack, and keeps none of it. If the
    /// pin is on it, no chain can meet all our pins, and we would otherwise wait for ever.
    fn trace_refused_branch(
        &mut self,
        cx: &Context,
        end: Branch,
        headers: &[Linked],
        refusal: RuleError,
    ) -> Result<(), StopReason> {
        let Some(goal) = cx.goal() else { return Ok(()) };
        if headers.iter().any(|header| Pin::from(&**header) == goal) {
            return Err(StopReason::TracedPin(goal, Err(refusal)));
        }
        if headers.len() == MAX_HEADERS && end.last().height() < goal.height {
            self.phase = Phase::Reading(end);
        }
        Ok(())
    }

    fn take_batch(
        &mut self,
        cx: &mut Context,
        phase: Phase,
        batch: Batch,
    ) -> Result<(), StopReason> {
        let (next_phase, proofs) = phase.after(batch, cx.random)?;
        self.phase = next_phase;
        match proofs {
            Proofs::None => {}
            Proofs::Samples(samples) => {
                self.probes = samples;
                self.is_weighed = true;
            }
            Proofs::All(linked) => {
                let is_first_batch = self.last_proven.is_none() && !self.is_proving;
                if is_first_batch && linked.len() > PROBED_LENGTH {
                    let heaviest = linked.iter().max_by_key(|linked| linked.header.difficulty);
                    self.probes.extend(&linked[..FIRST_PROBES]);
                    self.probes.extend(heaviest);
                }
                self.unproved = linked;
            }
        }
        Ok(())
    }

    /// Runs the cheap rules. A header that breaks one through nobody's fault ends the batch, and
    /// with it the branch.
    fn link(
        &mut self,
        cx: &Context,
        branch: &mut Branch,
        headers: &[Header],
    ) -> Result<Vec<Linked>, RuleError> {
        let mut linked = Vec::with_capacity(headers.len());
        for header in headers {
            match branch.extend(cx.params, header, cx.now.unix_ms) {
                Ok(header) => linked.push(header),
                Err(error) if error.fault() == Fault::None => {
                    warn_of(&error);
                    if let RuleError::TooEarly { wait_ms } = error {
                        self.early_until_ms = Some(cx.now.steady_ms.saturating_add(wait_ms));
                    }
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(linked)
    }
}

/// A header of a later version may have another layout, so that is not the peer's fault.
fn reason_for_unknown_parent(cx: &Context, header: &Header) -> StopReason {
    match cx.params.check_version(header) {
        Ok(()) => StopReason::Unconnected,
        Err(error) => {
            warn_of(&error);
            StopReason::Unusable(error)
        }
    }
}

/// Hashes of our best chain from the tip down, ever further apart, ending at genesis. The final
/// block is among them, so that the first answer shows whether the peer has it.
fn first_locator<V: ChainView>(view: &V) -> Result<Vec<Hash>, V::Error> {
    let mut hashes = Vec::new();
    let mut height = view.tip().height();
    let mut step = 1;
    let final_height = view.fit().last_reached.map_or(0, |pin| pin.height);
    while height > 0 && hashes.len() < MAX_LOCATOR - 1 {
        hashes.extend(view.best_hash(height)?);
        if hashes.len() >= DENSE_LOCATOR {
            step *= 2;
        }
        let next = height.saturating_sub(step);
        height = if height > final_height { next.max(final_height) } else { next };
    }
    hashes.extend(view.best_hash(0)?);
    Ok(hashes)
}
