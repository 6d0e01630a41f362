//! Requests in both directions, and the exchange of status.
//!
//! A peer could ask for large responses and never read them. So only a few of its requests are
//! served at a time, and the others get `Busy`.

use std::{collections::HashSet, sync::Arc, time::Instant};

use libp2p::{
    PeerId,
    request_response::{Event, InboundRequestId, Message, OutboundRequestId},
};
use zpu_consensus::{Params, RuleError};

use super::state::{Driver, ResponseSender};
use crate::{
    ban::Ban,
    limits::{MAX_SERVING_INBOUND, MAX_SERVING_PER_PEER},
    network::{
        clock::unix_ms,
        codec::Envelope,
        command::{OwnStatus, Reply},
        frame::request_error,
        info::PeerInfo,
    },
    wire::{Request, RequestError, Response, StatusMessage, Upgrades},
};

/// How a peer's status has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    InRequest,
    InResponse,
}

fn status_message(own: OwnStatus, params: &Params) -> StatusMessage {
    StatusMessage {
        status: own.status,
        offer: own.offer,
        clock_ms: Some(unix_ms()),
        upgrades: Some(Upgrades::at(params, own.status.height)),
    }
}

impl Driver {
    pub(super) fn send_request(&mut self, id: PeerId, request: Request, reply: Reply<Response>) {
        // libp2p would dial a peer that has left.
        let Some(peer) = self.peers.get(&id) else { return };
        let envelope = Envelope::outgoing(request, peer.traffic.clone());
        let request_id = self.swarm.behaviour_mut().requests.send_request(&id, envelope);
        self.requests.asked.insert(request_id, reply);
    }

    pub(super) fn send_response(&mut self, id: PeerId, sender: ResponseSender, response: Response) {
        let traffic = self.peers.get(&id).map_or_else(Arc::default, |peer| peer.traffic.clone());
        let envelope = Envelope::outgoing(response, traffic);
        // An error means that the peer no longer waits.
        self.swarm.behaviour_mut().requests.send_response(sender, envelope).ok();
    }

    /// Tells our status to each peer that needs it.
    pub(super) fn send_statuses(&mut self) {
        let own = *self.own_status.borrow();
        for (id, peer) in &mut self.peers {
            if peer.needs_status(own) {
                let envelope = Envelope::outgoing(
                    Request::Status(status_message(own, &self.params)),
                    peer.traffic.clone(),
                );
                let request_id = self.swarm.behaviour_mut().requests.send_request(id, envelope);
                peer.note_status_sent(own, request_id);
            }
        }
    }

    pub(super) fn on_request_event(&mut self, event: Event<Envelope<Request>, Envelope<Response>>) {
        match event {
            Event::Message { peer, message, .. } => match message {
                Message::Request { request_id, request, channel } => {
                    self.on_request(peer, request_id, request.message, channel);
                }
                Message::Response { request_id, response } => {
                    self.on_response(peer, request_id, response.message)
                }
            },
            Event::OutboundFailure { peer, request_id, error, .. } => {
                tracing::debug!(%peer, %error, "request failed");
                self.finish_request(peer, request_id, Err(request_error(error)));
            }
            Event::ResponseSent { peer, request_id, .. }
            | Event::InboundFailure { peer, request_id, .. } => {
                self.finish_serving(peer, request_id);
            }
        }
    }

    fn on_response(
        &mut self,
        peer: PeerId,
        request_id: OutboundRequestId,
        response: Result<Response, RuleError>,
    ) {
        match response {
            Ok(response) => {
                self.bytes_received += borsh::object_length(&response).unwrap_or(0) as u64;
                if let Response::Status(message) = response {
                    self.on_status(peer, message, Arrival::InResponse);
                }
                self.finish_request(peer, request_id, Ok(response));
            }
            Err(error) => {
                self.finish_request(peer, request_id, Err(RequestError::Closed));
                self.ban(Ban::for_breaking(peer, &error));
            }
        }
    }

    /// Ends one of the node's requests, or one of our own status requests.
    fn finish_request(
        &mut self,
        id: PeerId,
        request_id: OutboundRequestId,
        result: Result<Response, RequestError>,
    ) {
        if let Some(reply) = self.requests.asked.remove(&request_id) {
            reply.send(result).ok();
        } else if let Some(peer) = self.peers.get_mut(&id)
            && peer.status_request == Some(request_id)
        {
            peer.status_request = None;
        }
    }

    fn on_request(
        &mut self,
        id: PeerId,
        request_id: InboundRequestId,
        request: Result<Request, RuleError>,
        sender: ResponseSender,
    ) {
        let request = match request {
            Ok(request) => request,
            // It may be a kind of request that a later version added, so it earns no ban.
            Err(error) => {
                tracing::debug!(peer = %id, %error, "unreadable request");
                return self.on_excess(id);
            }
        };
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if !peer.allowance.requests.take(1, Instant::now()) {
            self.on_excess(id);
            return self.send_response(id, sender, Response::Busy);
        }
        if let Request::Status(message) = request {
            self.on_status(id, message, Arrival::InRequest);
            let ours = status_message(*self.own_status.borrow(), &self.params);
            return self.send_response(id, sender, Response::Status(ours));
        }
        let serving = &mut self.requests.serving;
        let serving_in_all: usize = serving.values().map(HashSet::len).sum();
        let is_crowded = !peer.outbound && serving_in_all >= MAX_SERVING_INBOUND;
        let limit = if is_crowded { 1 } else { MAX_SERVING_PER_PEER };
        if serving.get(&id).is_some_and(|open| open.len() >= limit) {
            return self.send_response(id, sender, Response::Busy);
        }
        serving.entry(id).or_default().insert(request_id);
        let responder = self.requests.responder.clone();
        self.requests.answers.spawn_blocking(move || (id, sender, responder(request)));
    }

    fn finish_serving(&mut self, peer: PeerId, request_id: InboundRequestId) {
        let Some(open) = self.requests.serving.get_mut(&peer) else { return };
        open.remove(&request_id);
        if open.is_empty() {
            self.requests.serving.remove(&peer);
        }
    }

    /// Takes a peer's status. With its first, the peer has *joined*, and is shown to the node.
    fn on_status(&mut self, id: PeerId, message: StatusMessage, arrival: Arrival) {
        let StatusMessage { status, offer, clock_ms, upgrades } = message;
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if let Some(offset_ms) = clock_ms.and_then(|theirs| theirs.checked_signed_diff(unix_ms())) {
            peer.note_clock_offset(offset_ms);
        }
        let clock_offset_ms = peer.clock_offset_ms();
        let disagreement = Upgrades::compare(upgrades, status.height, &self.params);
        // Each change of our own tip brings a status in answer, so this stays current.
        let higher_tip = status.height.max(self.own_status.borrow().status.height);
        let has_other_rules = disagreement.is_some_and(|how| how.has_split_at(higher_tip));
        let mut is_first = false;
        self.info.send_if_modified(|info| {
            if let Some(known) = info.peers.get_mut(&id) {
                known.clock_offset_ms = clock_offset_ms;
                known.upgrades = upgrades;
                known.disagreement = disagreement;
                known.has_other_rules = has_other_rules;
                return update_status(known, message, arrival);
            }
            is_first = true;
            let joined = PeerInfo {
                address: peer.address.clone(),
                outbound: peer.outbound,
                agent: peer.agent.clone(),
                ping_ms: None,
                is_on_other_branch: false,
                upgrades,
                disagreement,
                has_other_rules,
                is_excused: false,
                status,
                offer,
                clock_offset_ms,
                traffic: peer.traffic.clone(),
            };
            info.peers.insert(id, joined);
            true
        });
        if is_first {
            tracing::info!(peer = %id, address = %peer.address, height = status.height, "peer connected");
            self.on_joined(id);
        }
    }
}

/// Takes a later status of a peer, and says whether its tip has changed. A request and a response
/// can overtake each other, so the peer never stops having caught up, and only a request lowers its
/// work, as when a pin takes it to a lighter branch. It sends those one at a time, and after each
/// change.
fn update_status(known: &mut PeerInfo, message: StatusMessage, arrival: Arrival) -> bool {
    let had_caught_up = known.offer.has_caught_up;
    known.offer = message.offer;
    known.offer.has_caught_up |= had_caught_up;
    let is_heavier = message.status.total_work > known.status.total_work;
    if message.status == known.status || (arrival == Arrival::InResponse && !is_heavier) {
        return false;
    }
    known.status = message.status;
    true
}
