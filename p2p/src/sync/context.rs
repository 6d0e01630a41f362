//! What each part of the machine can see and do during one step.

use libp2p::PeerId;
use zpu_consensus::{Entry, Params, RuleError};

use super::{
    interface::{Job, Now, Output, Ticket},
    throughput::Throughput,
};
use crate::{ban::Ban, wire::Request};

pub(super) struct Context<'a> {
    pub(super) params: &'a Params,
    pub(super) tip: Entry,
    pub(super) now: Now,
    pub(super) throughput: &'a Throughput,
    pub(super) random: &'a mut fastrand::Rng,
    pub(super) outputs: Vec<Output>,
}

impl Context<'_> {
    /// Whether our tip has less than the chain's `minimum_total_work`.
    pub(super) fn is_below_minimum(&self) -> bool {
        self.tip.total_work < self.params.minimum_total_work
    }

    /// Whether a branch with this much work is worth fetching.
    pub(super) fn wants(&self, total_work: u128) -> bool {
        total_work > self.tip.total_work && total_work >= self.params.minimum_total_work
    }

    pub(super) fn ban(&mut self, peer: PeerId, error: &RuleError) {
        self.outputs.push(Output::Ban(Ban::for_breaking(peer, error)));
    }
}

/// Puts out one session's requests and jobs, each under a ticket of its own.
pub(super) struct Tickets {
    session: u64,
    issued: u64,
    /// Jobs that the driver has not finished.
    open_jobs: usize,
}

impl Tickets {
    pub(super) fn new(session: u64) -> Self {
        Self { session, issued: 0, open_jobs: 0 }
    }

    pub(super) fn request(&mut self, cx: &mut Context, peer: PeerId, request: Request) -> Ticket {
        let ticket = self.issue();
        cx.outputs.push(Output::Request(ticket, peer, request));
        ticket
    }

    pub(super) fn start_job(&mut self, cx: &mut Context, job: Job) -> Ticket {
        let ticket = self.issue();
        self.open_jobs += 1;
        cx.outputs.push(Output::Job(ticket, job));
        ticket
    }

    pub(super) fn finish_job(&mut self) {
        self.open_jobs -= 1;
    }

    pub(super) fn has_open_jobs(&self) -> bool {
        self.open_jobs > 0
    }

    fn issue(&mut self) -> Ticket {
        self.issued += 1;
        Ticket { session: self.session, number: self.issued }
    }
}
