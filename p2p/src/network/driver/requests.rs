//! Requests in both directions.
//!
//! A peer could ask for large responses and never read them. So only a few of its requests are
//! served at a time, and the others get `Busy`.

use std::{collections::HashSet, sync::Arc, time::Instant};

use libp2p::{
    PeerId,
    request_response::{Event, InboundRequestId, Message, OutboundRequestId},
};
use zpu_consensus::RuleError;

use super::{
    questions::{Failure, OpenQuestion},
    state::{Driver, ResponseSender},
    status::Arrival,
};
use crate::{
    ban::Ban,
    limits::{MAX_SERVING_INBOUND, MAX_SERVING_PER_PEER},
    network::codec::Envelope,
    wire::{Request, RequestError, Response},
};

impl Driver {
    pub(super) fn send_request(&mut self, id: PeerId, open: OpenQuestion<Request, Response>) {
        // libp2p would dial a peer that has left.
        let Some(peer) = self.peers.get(&id) else { return };
        let envelope = Envelope::outgoing(open.question.clone(), peer.traffic.clone());
        let request_id = self.swarm.behaviour_mut().requests.send_request(&id, envelope);
        self.requests.asked.add(request_id, open);
    }

    pub(super) fn send_response(&mut self, id: PeerId, sender: ResponseSender, response: Response) {
        let traffic = self.peers.get(&id).map_or_else(Arc::default, |peer| peer.traffic.clone());
        let envelope = Envelope::outgoing(response, traffic);
        // An error means that the peer no longer waits.
        self.swarm.behaviour_mut().requests.send_response(sender, envelope).ok();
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
            Event::OutboundFailure { peer, connection_id, request_id, error } => {
                tracing::debug!(%peer, %error, "request failed");
                self.finish_status_request(peer, request_id);
                let failure = Failure::new(error, self.peers.get(&peer), connection_id);
                if let Some(open) = self.requests.asked.retry_or_fail(request_id, failure) {
                    self.send_request(peer, open);
                }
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
        self.finish_status_request(peer, request_id);
        match response {
            Ok(response) => {
                self.bytes_received += borsh::object_length(&response).unwrap_or(0) as u64;
                if let Response::Status(message) = response {
                    self.on_status(peer, message, Arrival::InResponse);
                }
                self.requests.asked.finish(request_id, Ok(response));
            }
            Err(error) => {
                self.requests.asked.finish(request_id, Err(RequestError::Closed));
                self.ban(Ban::for_breaking(peer, &error));
            }
        }
    }

    /// If this request was for the peer's status, the next may be sent.
    fn finish_status_request(&mut self, id: PeerId, request_id: OutboundRequestId) {
        if let Some(peer) = self.peers.get_mut(&id)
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
            let ours = self.own_status_message();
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
}
