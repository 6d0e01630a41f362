//! Syncing one peer's branch: its headers, then its bodies, then handing its blocks to the writer.

use libp2p::PeerId;
use zpu_consensus::{Proven, RuleError, VerifiedBlock};

use super::{
    bodies::BodyDownload,
    context::{Context, Tickets},
    headers::HeaderDownload,
    interface::{Job, Ticket},
    peer::Peers,
    queue::Queue,
    stop::StopReason,
};
use crate::{
    limits::MAX_HEADERS,
    serve::ChainView,
    wire::{RequestError, Response},
};

/// A session that has brought nothing for this long has stalled.
pub(super) const STALL_MS: u64 = 1000;
/// A leader gives way to another branch after this long, even if it progresses.
pub(super) const TERM_MS: u64 = 10_000;
/// The leader stops reading ahead at this many proven headers without a block, about 2 MB.
const READ_AHEAD: usize = 2 * MAX_HEADERS;

pub(super) struct Session {
    pub(super) id: u64,
    pub(super) peer: PeerId,
    tickets: Tickets,
    pub(super) headers: HeaderDownload,
    pub(super) queue: Queue,
    bodies: BodyDownload,
    /// Whether its proven headers have ever outweighed our tip.
    pub(super) has_outweighed: bool,
    /// Whether the last of them is stored. This is kept up to date only while we are looking for a pin.
    is_all_stored: bool,
    pub(super) started_ms: u64,
    began_below_minimum: bool,
    /// When the peer, or a job, last brought it forward.
    progress_ms: u64,
    /// When the writer last took blocks of this branch.
    pub(super) delivered_ms: Option<u64>,
}

impl Session {
    pub(super) fn new(id: u64, peer: PeerId, cx: &Context) -> Self {
        Self {
            id,
            peer,
            tickets: Tickets::new(id),
            headers: HeaderDownload::default(),
            queue: Queue::default(),
            bodies: BodyDownload::new(peer),
            has_outweighed: false,
            is_all_stored: false,
            started_ms: cx.now.steady_ms,
            began_below_minimum: cx.is_below_minimum(),
            progress_ms: cx.now.steady_ms,
            delivered_ms: None,
        }
    }

    pub(super) fn has_jobs(&self) -> bool {
        self.tickets.has_open_jobs()
    }

    pub(super) fn is_stalled(&self, cx: &Context) -> bool {
        !self.has_jobs() && cx.now.steady_ms > self.progress_ms + STALL_MS
    }

    /// Whether its proven headers are worth fetching bodies for. They are in three cases:
    ///
    /// - They lead to a pin that we lack, and are not all stored yet. Their work does not matter.
    /// - They outweigh our tip, and reach the minimum work.
    /// - They outweigh our tip, and the branch has been weighed. Waiting for the minimum work would
    ///   pile up all the headers below it in memory.
    pub(super) fn outweighs_tip(&self, cx: &Context) -> bool {
        let Some(last) = self.headers.last_proven else { return false };
        if self.headers.pins.leads_to_goal(cx) && !self.is_all_stored {
            return true;
        }
        let is_heavier = cx.meets_pins() && last.total_work > cx.tip.total_work;
        cx.wants(last.total_work) || (self.headers.is_weighed && is_heavier)
    }

    /// A branch that leads to a pin is stored beside ours until it has reached the pin, so our tip
    /// does not show how far it has come.
    pub(super) fn note_stored<V: ChainView>(
        &mut self,
        cx: &Context,
        view: &V,
    ) -> Result<(), V::Error> {
        if let Some(last) = self.headers.last_proven
            && cx.goal().is_some()
        {
            self.is_all_stored = view.entry(&last.hash)?.is_some();
        }
        Ok(())
    }

    /// Whether it has shown a heavier branch that leaves ours below the bodies that we hold.
    pub(super) fn has_shown_deep_fork(&self) -> bool {
        self.headers.is_deep_fork == Some(true)
            && (self.has_outweighed || self.headers.is_sampled())
    }

    /// Whether it has nothing more to bring.
    pub(super) fn is_finished(&self, cx: &Context, is_leader: bool) -> bool {
        let is_superseded = self.has_outweighed && !is_leader;
        let is_too_light = !self.outweighs_tip(cx) && (self.headers.is_done() || is_superseded);
        // The tip has passed the minimum work meanwhile, and a new session can start from there.
        let is_outdated =
            self.headers.is_weighing() && self.began_below_minimum && !cx.is_below_minimum();
        is_too_light || is_outdated || self.has_handed_on_all()
    }

    fn has_handed_on_all(&self) -> bool {
        self.headers.is_done() && self.queue.is_empty()
    }

    /// Counts the bytes of answers that are still on their way as progress.
    pub(super) fn note_throughput(&mut self, cx: &Context) {
        let mut asked = self.bodies.asked_peers();
        if self.headers.request.is_some() {
            asked.insert(self.peer);
        }
        if cx.throughput.is_progress(&asked) {
            self.progress_ms = cx.now.steady_ms;
        }
    }

    /// Starts to prove the waiting headers, and asks for more as far as there is room. A session
    /// that does not lead reads only until it outweighs our tip.
    pub(super) fn advance_headers<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        is_leader: bool,
    ) -> Result<(), V::Error> {
        self.headers.start_proving(cx, &mut self.tickets);
        let has_room = if is_leader {
            self.queue.len() < READ_AHEAD || !self.outweighs_tip(cx)
        } else {
            !self.has_outweighed
        };
        if has_room {
            self.headers.request_more(cx, view, &mut self.tickets, self.peer)?;
        }
        Ok(())
    }

    pub(super) fn advance_bodies(&mut self, cx: &mut Context, peers: &Peers) {
        self.bodies.advance(cx, &mut self.queue, &mut self.tickets, peers);
    }

    /// Hands the writer one batch of blocks, and says whether there was one.
    pub(super) fn connect_ready_blocks(&mut self, cx: &mut Context) -> bool {
        let blocks = self.queue.take_ready();
        if blocks.is_empty() {
            return false;
        }
        let last = self.has_handed_on_all();
        self.tickets.start_job(cx, Job::Connect { blocks, last });
        true
    }

    /// The outer error is a failure of our own database.
    pub(super) fn on_response<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        ticket: Ticket,
        response: Result<Response, RequestError>,
    ) -> Result<Result<(), StopReason>, V::Error> {
        if self.headers.request != Some(ticket) {
            return Ok(match response {
                Ok(Response::Bodies(bodies)) => {
                    self.bodies.on_bodies(cx, &mut self.queue, &mut self.tickets, ticket, bodies)
                }
                other => self.bodies.on_failure(cx, &mut self.queue, ticket, failure_of(other)),
            });
        }
        self.headers.request = None;
        match response {
            Ok(Response::Headers(headers)) => {
                if !headers.is_empty() {
                    self.progress_ms = cx.now.steady_ms;
                }
                self.headers.on_headers(cx, view, &headers)
            }
            other => Ok(self.headers.retries.note(failure_of(other), cx.now.steady_ms)),
        }
    }

    pub(super) fn on_proved(
        &mut self,
        cx: &Context,
        result: Result<Vec<Proven>, RuleError>,
    ) -> Result<(), StopReason> {
        self.finish_job(cx);
        let proven = result?;
        self.headers.on_proved(&proven);
        if !proven.is_empty() {
            self.is_all_stored = false;
        }
        if self.outweighs_tip(cx) {
            self.has_outweighed = true;
        }
        for header in proven {
            self.queue.push(header);
        }
        Ok(())
    }

    pub(super) fn on_checked(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        result: Result<Vec<VerifiedBlock>, RuleError>,
    ) -> Result<(), StopReason> {
        self.finish_job(cx);
        self.bodies.on_checked(cx, &mut self.queue, ticket, result)
    }

    pub(super) fn on_connected(
        &mut self,
        cx: &Context,
        result: Result<(), RuleError>,
    ) -> Result<(), StopReason> {
        self.finish_job(cx);
        result?;
        self.delivered_ms = Some(cx.now.steady_ms);
        Ok(())
    }

    fn finish_job(&mut self, cx: &Context) {
        self.tickets.finish_job();
        self.progress_ms = cx.now.steady_ms;
    }
}

/// Why a request did not get what it asked for.
fn failure_of(response: Result<Response, RequestError>) -> StopReason {
    match response {
        Ok(Response::Busy) => StopReason::Busy,
        Ok(_) => StopReason::WrongAnswer,
        Err(error) => StopReason::Unanswered(error),
    }
}
