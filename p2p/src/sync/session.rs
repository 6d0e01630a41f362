//! What we hold of one peer's branch.

use std::collections::{BTreeMap, VecDeque};

use libp2p::PeerId;
use zpu_consensus::{Entry, Params, Proven, RuleError, VerifiedBlock};

use super::{Job, Now, Output, Ticket, bodies::Download, flow::Flow, headers::Headers};
use crate::{Ban, wire::Request};

/// What every step of a session needs.
pub(super) struct Context<'a> {
    pub(super) params: &'a Params,
    pub(super) tip: Entry,
    pub(super) now: Now,
    pub(super) flow: &'a Flow,
    pub(super) earliest_bodies: &'a BTreeMap<PeerId, u64>,
    pub(super) random: &'a mut fastrand::Rng,
    pub(super) outputs: &'a mut Vec<Output>,
}

impl Context<'_> {
    pub(super) fn is_below_minimum(&self) -> bool {
        self.tip.total_work < self.params.minimum_total_work
    }

    /// Whether a branch with this much work is worth fetching.
    pub(super) fn wants(&self, total_work: u128) -> bool {
        total_work > self.tip.total_work && total_work >= self.params.minimum_total_work
    }
}

/// A proven header whose block the writer has not got yet.
pub(super) struct Slot {
    pub(super) header: Proven,
    pub(super) body: Body,
}

pub(super) enum Body {
    Wanted,
    /// Asked for, or being checked, under this ticket.
    Coming(Ticket),
    Ready(Box<VerifiedBlock>),
}

pub(super) struct Session {
    pub(super) id: u64,
    pub(super) peer: PeerId,
    tickets: u64,
    pub(super) headers: Headers,
    /// Consecutive, lowest first.
    pub(super) queue: VecDeque<Slot>,
    pub(super) download: Download,
    /// The last proven header.
    pub(super) proven: Option<Entry>,
    /// Whether `proven` has ever outweighed our tip.
    pub(super) qualified: bool,
    /// Whether its branch leaves ours below the bodies that we hold, once that is known.
    pub(super) is_deep: Option<bool>,
    /// Jobs that the driver has not finished.
    pub(super) jobs: usize,
    pub(super) started_ms: u64,
    pub(super) began_below_minimum: bool,
    /// When the peer, or a job, last brought us forward.
    pub(super) progress_ms: u64,
    /// When the writer last took blocks of this branch.
    pub(super) delivered_ms: Option<u64>,
}

impl Session {
    pub(super) fn new(id: u64, peer: PeerId, cx: &Context) -> Self {
        let now = cx.now;
        Self {
            id,
            peer,
            tickets: 0,
            headers: Headers::default(),
            queue: VecDeque::new(),
            download: Download::default(),
            proven: None,
            qualified: false,
            is_deep: None,
            jobs: 0,
            started_ms: now.steady_ms,
            began_below_minimum: cx.is_below_minimum(),
            progress_ms: now.steady_ms,
            delivered_ms: None,
        }
    }

    /// Whether what is proven is worth fetching bodies for. Once a branch has been weighed, the
    /// part of it below the minimum work is too, or all of that would pile up in memory.
    pub(super) fn outweighs(&self, cx: &Context) -> bool {
        self.proven.is_some_and(|last| {
            cx.wants(last.total_work)
                || (self.headers.is_weighed && last.total_work > cx.tip.total_work)
        })
    }

    /// Counts the bytes of answers that are still on their way as progress.
    pub(super) fn note_flow(&mut self, cx: &Context) {
        let mut asked = self.download.asked_peers();
        asked.extend(self.headers.request.map(|_| self.peer));
        if cx.flow.progresses(asked) {
            self.progress_ms = cx.now.steady_ms;
        }
    }

    /// Whether its proven headers include this one, as far as they are still queued.
    pub(super) fn holds(&self, entry: &Entry) -> bool {
        self.index_of(entry.height()).is_some_and(|at| self.queue[at].header.hash == entry.hash)
    }

    pub(super) fn index_of(&self, height: u64) -> Option<usize> {
        let index = height.checked_sub(self.queue.front()?.header.height())? as usize;
        (index < self.queue.len()).then_some(index)
    }

    pub(super) fn request(&mut self, cx: &mut Context, peer: PeerId, request: Request) -> Ticket {
        let ticket = self.ticket();
        cx.outputs.push(Output::Request(ticket, peer, request));
        ticket
    }

    pub(super) fn start(&mut self, cx: &mut Context, job: Job) -> Ticket {
        let ticket = self.ticket();
        self.jobs += 1;
        cx.outputs.push(Output::Job(ticket, job));
        ticket
    }

    pub(super) fn ban(cx: &mut Context, peer: PeerId, error: &RuleError) {
        cx.outputs.push(Output::Ban(Ban::for_breaking(peer, error)));
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket { session: self.id, number: self.tickets }
    }
}
