//! A session's headers, from the locator to proven.

use zpu_consensus::{Branch, Fault, Hash, Header, Linked, Proven, RuleError, VerifiedBlock};

use super::{
    Job, Ticket,
    end::End,
    pace::Setbacks,
    phase::{Batch, Phase, Proofs},
    session::{Body, Context, Session, Slot},
};
use crate::{
    ChainView,
    limits::{MAX_HEADERS, MAX_LOCATOR},
    wire::Request,
};

/// The leader stops reading ahead at this many proven headers without a block, about 2 MB.
const READ_AHEAD: usize = 2 * MAX_HEADERS;
/// A locator names this many recent blocks before its steps start doubling.
const DENSE_LOCATOR: usize = 10;
/// A first batch longer than this is probed before all of it is checked.
const PROBED_LENGTH: usize = 16;
/// The probes are this many headers from the start, and the heaviest.
const FIRST_PROBES: usize = 3;

#[derive(Default)]
pub(super) struct Headers {
    phase: Phase,
    pub(super) request: Option<Ticket>,
    pub(super) setbacks: Setbacks,
    /// The branch has been read to where it has enough work, though less of it may be proven.
    pub(super) is_weighed: bool,
    probes: Vec<Linked>,
    /// The batch that waits while the one before it is being proved.
    linked: Vec<Linked>,
    proving: bool,
    /// The last header was early; it is due at this steady time.
    pub(super) early_until_ms: Option<u64>,
}

impl Headers {
    pub(super) fn is_weighing(&self) -> bool {
        matches!(self.phase, Phase::Weighing(..))
    }

    /// Whether the branch has been weighed, and its samples have passed.
    pub(super) fn is_sampled(&self) -> bool {
        self.is_weighed && self.probes.is_empty() && !self.proving
    }

    /// Whether every header that the peer will give is proven.
    pub(super) fn done(&self) -> bool {
        matches!(self.phase, Phase::Complete) && !self.proving && self.linked.is_empty()
    }
}

impl Session {
    /// Starts proving the waiting batch, and asks for the next, as far as there is room.
    pub(super) fn advance_headers<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        leads: bool,
    ) -> Result<(), V::Error> {
        let headers = &mut self.headers;
        let waiting = !headers.linked.is_empty() || !headers.probes.is_empty();
        if waiting && !headers.proving {
            headers.proving = true;
            let probes = std::mem::take(&mut headers.probes);
            let job = Job::Prove { probes, headers: std::mem::take(&mut headers.linked) };
            self.start(cx, job);
        }
        let headers = &self.headers;
        let has_room = match leads {
            true => self.queue.len() < READ_AHEAD || !self.outweighs(cx),
            false => !self.qualified,
        };
        let has_more = !matches!(headers.phase, Phase::Complete);
        let is_due =
            headers.request.is_none() && cx.now.steady_ms >= headers.setbacks.not_before_ms;
        if has_room && has_more && is_due && headers.linked.is_empty() {
            let locator = match headers.phase.branch() {
                Some(branch) => vec![branch.last().hash],
                None => locator(view)?,
            };
            self.headers.request = Some(self.request(cx, self.peer, Request::Headers(locator)));
        }
        Ok(())
    }

    pub(super) fn on_headers<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        batch: &[Header],
    ) -> Result<Result<(), End>, V::Error> {
        let headers = &mut self.headers;
        headers.setbacks = Setbacks::default();
        let phase = std::mem::replace(&mut headers.phase, Phase::Complete);
        let Some(first) = batch.first() else { return Ok(Ok(())) };
        let start = match phase.branch() {
            Some(branch) => Some(branch.clone()),
            None => Branch::at(cx.params, view, &first.parent)?,
        };
        let Some(start) = start else {
            // One of a later version says nothing of its parent.
            let later =
                Header::check_version(&first.version.to_le_bytes()).inspect_err(super::warn_of);
            return Ok(Err(later.err().map_or(End::Unconnected, End::Unusable)));
        };
        let mut end = start.clone();
        let linked = match headers.link(cx, &mut end, batch) {
            Ok(linked) => linked,
            Err(error) => return Ok(Err(error.into())),
        };
        let mut stored = 0;
        while let Some(header) = linked.get(stored)
            && self.proven.is_none()
            && view.entry(&header.hash)?.is_some()
        {
            if let Some(error) = view.invalidity(&header.hash)? {
                return Ok(Err(error.into()));
            }
            stored += 1;
        }
        if self.is_deep.is_none() && stored < linked.len() {
            let last_stored = linked[..stored].last().map_or(start.last(), |last| last);
            self.is_deep = Some(!view.can_change_to(last_stored)?);
        }
        self.progress_ms = cx.now.steady_ms;

        let (is_heavy, is_last) = (cx.wants(end.last().total_work), linked.len() < MAX_HEADERS);
        let batch = Batch { start, end, headers: linked, stored, is_heavy, is_last };
        Ok(phase.after(batch, cx.random).map(|(phase, proofs)| {
            self.headers.phase = phase;
            self.queue_proofs(proofs);
        }))
    }

    fn queue_proofs(&mut self, proofs: Proofs) {
        let headers = &mut self.headers;
        match proofs {
            Proofs::None => {}
            Proofs::Samples(samples) => (headers.probes, headers.is_weighed) = (samples, true),
            Proofs::All(linked) => {
                if self.proven.is_none() && !headers.proving && linked.len() > PROBED_LENGTH {
                    headers.probes.extend(&linked[..FIRST_PROBES]);
                    headers
                        .probes
                        .extend(linked.iter().max_by_key(|linked| linked.header.difficulty));
                }
                headers.linked = linked;
            }
        }
    }

    pub(super) fn on_proved(&mut self, cx: &Context, proven: Vec<Proven>) {
        self.headers.proving = false;
        self.proven = proven.last().map(|last| **last).or(self.proven);
        self.qualified |= self.outweighs(cx);
        self.queue.extend(proven.into_iter().map(|header| {
            // An empty body follows from its header, and needs no download.
            let body = VerifiedBlock::empty(header)
                .map_or(Body::Wanted, |block| Body::Ready(block.into()));
            Slot { header, body }
        }));
    }
}

impl Headers {
    /// Runs the cheap rules. A header that is nobody's fault ends the batch, and the branch.
    fn link(
        &mut self,
        cx: &Context,
        branch: &mut Branch,
        batch: &[Header],
    ) -> Result<Vec<Linked>, RuleError> {
        let mut linked = Vec::with_capacity(batch.len());
        for header in batch {
            match branch.extend(cx.params, header, cx.now.unix_ms) {
                Ok(header) => linked.push(header),
                Err(error) if error.fault() == Fault::None => {
                    super::warn_of(&error);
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

/// Hashes of our best chain from the tip down, ever further apart, ending at genesis.
fn locator<V: ChainView>(view: &V) -> Result<Vec<Hash>, V::Error> {
    let (mut hashes, mut height, mut step) = (Vec::new(), view.tip().height(), 1);
    while height > 0 && hashes.len() < MAX_LOCATOR - 1 {
        hashes.extend(view.best_hash(height)?);
        if hashes.len() >= DENSE_LOCATOR {
            step *= 2;
        }
        height = height.saturating_sub(step);
    }
    hashes.extend(view.best_hash(0)?);
    Ok(hashes)
}
