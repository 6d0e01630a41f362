//! What each part of the machine can see and do during one step.

use libp2p::PeerId;
use zpu_consensus::{Entry, Fit, Params, Pin, Pins, RuleError};

use super::{
    interface::{Job, Now, Output, Ticket},
    throughput::Throughput,
};
use crate::{ban::Ban, wire::Request};

pub(super) struct Context<'a> {
    pub(super) params: &'a Params,
    pub(super) tip: Entry,
    pub(super) pins: &'a Pins,
    /// How our best chain stands to the pins.
    pub(super) fit: Fit,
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

    /// Whether our best chain has every pin and no excluded block.
    pub(super) fn meets_pins(&self) -> bool {
        self.pins.are_met_by(&self.fit)
    }

    /// Whether a branch must be read far beyond our tip before any of it is worth fetching.
    pub(super) fn needs_weighing(&self) -> bool {
        self.is_below_minimum() || !self.meets_pins()
    }

    /// The pinned block that we are looking for. Our best chain keeps an excluded block only if it
    /// cannot be undone that far, and then no branch is within reach.
    pub(super) fn goal(&self) -> Option<Pin> {
        if self.meets_pins() {
            self.pins.sought()
        } else if self.fit.excluded.is_some() {
            None
        } else {
            self.pins.last().filter(|last| Some(*last) != self.fit.last_reached)
        }
    }

    /// Whether a branch is worth fetching for this much work. None is while we lack a pin.
    pub(super) fn wants(&self, total_work: u128) -> bool {
        self.meets_pins()
            && total_work > self.tip.total_work
            && total_work >= self.params.minimum_total_work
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
