//! Requests in both directions, and the exchange of status.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use libp2p::{
    PeerId,
    request_response::{Event, InboundRequestId, Message, OutboundRequestId, ResponseChannel},
};
use tokio::task::JoinSet;

use super::{Driver, unix_ms};
use crate::{
    limits::{MAX_SERVING_INBOUND, MAX_SERVING_PER_PEER},
    network::{
        Ban, PeerInfo, Reply, RequestError, Responder,
        codec::{Framed, Read},
    },
    wire::{Offer, Request, Response, Status},
};

/// Gossip can lose a block, so status is repeated even when nothing changed.
const STATUS_INTERVAL: Duration = Duration::from_secs(10);

type Channel = ResponseChannel<Read<Response>>;

pub(super) struct Exchange {
    responder: Responder,
    asked: HashMap<OutboundRequestId, Reply>,
    /// Requests whose response is being read from the chain or sent, by peer.
    serving: HashMap<PeerId, HashSet<InboundRequestId>>,
    pub(super) answers: JoinSet<(PeerId, Channel, Response)>,
}

impl Exchange {
    pub(super) fn new(responder: Responder) -> Self {
        Self { responder, asked: HashMap::new(), serving: HashMap::new(), answers: JoinSet::new() }
    }
}

impl Driver {
    fn framed<M>(&self, peer: &PeerId, message: M) -> Read<M> {
        let traffic = self.peers.get(peer).map(|peer| peer.traffic.clone()).unwrap_or_default();
        Ok(Framed { message, offer: self.status.borrow().1, clock_ms: Some(unix_ms()), traffic })
    }

    pub(super) fn ask(&mut self, peer: PeerId, request: Request, reply: Reply) {
        // libp2p would dial a peer that has left.
        if self.peers.contains_key(&peer) {
            let request = self.framed(&peer, request);
            let id = self.swarm.behaviour_mut().requests.send_request(&peer, request);
            self.exchange.asked.insert(id, reply);
        }
    }

    pub(super) fn answer(&mut self, peer: PeerId, channel: Channel, response: Response) {
        let response = self.framed(&peer, response);
        // An error means that the peer no longer waits.
        self.swarm.behaviour_mut().requests.send_response(channel, response).ok();
    }

    /// Tells our tip to each peer that has an older one, one request at a time.
    pub(super) fn send_statuses(&mut self) {
        let (ours @ (status, offer), now) = (*self.status.borrow(), Instant::now());
        for (id, peer) in self.peers.iter_mut().filter(|(_, peer)| peer.status_request.is_none()) {
            if peer.told.is_none_or(|(told, at)| told != ours || now > at + STATUS_INTERVAL) {
                let requests = &mut self.swarm.behaviour_mut().requests;
                let request = Framed {
                    message: Request::Status(status),
                    offer,
                    clock_ms: Some(unix_ms()),
                    traffic: peer.traffic.clone(),
                };
                peer.status_request = Some(requests.send_request(id, Ok(request)));
                peer.told = Some((ours, now));
            }
        }
    }

    pub(super) fn on_exchange(&mut self, event: Event<Read<Request>, Read<Response>>) {
        match event {
            Event::Message { peer, message, .. } => match message {
                Message::Request { request_id, request, channel } => match request {
                    Ok(request) => self.on_request(peer, request_id, request, channel),
                    // It may be a kind of request that a later version added.
                    Err(error) => {
                        tracing::debug!(%peer, %error, "unreadable request");
                        self.on_excess(peer);
                    }
                },
                Message::Response {
                    request_id,
                    response: Ok(Framed { message: response, offer, clock_ms, .. }),
                } => {
                    self.bytes_received += borsh::object_length(&response).unwrap_or(0) as u64;
                    if let Response::Status(status) = response {
                        self.on_status(peer, status, offer, clock_ms);
                    }
                    self.finish(peer, request_id, Ok(response));
                }
                Message::Response { request_id, response: Err(error) } => {
                    self.finish(peer, request_id, Err(RequestError::Closed));
                    self.ban(Ban::for_breaking(peer, &error));
                }
            },
            Event::OutboundFailure { peer, request_id, error, .. } => {
                tracing::debug!(%peer, %error, "request failed");
                self.finish(peer, request_id, Err(error.into()));
            }
            Event::ResponseSent { peer, request_id, .. }
            | Event::InboundFailure { peer, request_id, .. } => {
                if let Some(serving) = self.exchange.serving.get_mut(&peer) {
                    serving.remove(&request_id);
                    if serving.is_empty() {
                        self.exchange.serving.remove(&peer);
                    }
                }
            }
        }
    }

    fn finish(
        &mut self,
        peer: PeerId,
        id: OutboundRequestId,
        result: Result<Response, RequestError>,
    ) {
        if let Some(reply) = self.exchange.asked.remove(&id) {
            reply.send(result).ok();
        } else if let Some(peer) = self.peers.get_mut(&peer) {
            peer.status_request.take_if(|pending| *pending == id);
        }
    }

    fn on_request(
        &mut self,
        id: PeerId,
        request_id: InboundRequestId,
        Framed { message: request, offer, clock_ms, .. }: Framed<Request>,
        channel: Channel,
    ) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if !peer.allowance.requests.take(1, Instant::now()) {
            self.on_excess(id);
            return self.answer(id, channel, Response::Busy);
        }
        if let Request::Status(status) = request {
            self.on_status(id, status, offer, clock_ms);
            let (ours, _) = *self.status.borrow();
            return self.answer(id, channel, Response::Status(ours));
        }
        let serving = &mut self.exchange.serving;
        let in_all: usize = serving.values().map(HashSet::len).sum();
        let crowded = !peer.outbound && in_all >= MAX_SERVING_INBOUND;
        let share = if crowded { 1 } else { MAX_SERVING_PER_PEER };
        if serving.get(&id).is_some_and(|open| open.len() >= share) {
            return self.answer(id, channel, Response::Busy);
        }
        serving.entry(id).or_default().insert(request_id);
        let responder = self.exchange.responder.clone();
        self.exchange.answers.spawn_blocking(move || (id, channel, responder(request)));
    }

    fn on_status(&mut self, id: PeerId, status: Status, mut offer: Offer, their_ms: Option<u64>) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let is_new = !self.shown.info.borrow().peers.contains_key(&id);
        if let Some(offset) = their_ms.and_then(|theirs| theirs.checked_signed_diff(unix_ms())) {
            peer.clock_offsets_ms =
                Some([offset, peer.clock_offsets_ms.map_or(offset, |last| last[0])]);
        }
        // Before the peer shows up in `info`, so that nobody sees it without its offer.
        self.shown.offers.send_if_modified(|offers| {
            offer.has_caught_up |= offers.get(&id).is_some_and(|before| before.has_caught_up);
            offers.insert(id, offer) != Some(offer)
        });
        self.shown.info.send_if_modified(|info| match info.peers.get_mut(&id) {
            // A request and a response can overtake each other, and work never falls.
            Some(known) if known.status.total_work >= status.total_work => false,
            Some(known) => {
                known.status = status;
                true
            }
            None => {
                let (address, outbound) = (peer.address.clone(), peer.outbound);
                tracing::info!(peer = %id, %address, height = status.height, "peer connected");
                let agent = peer.agent.clone();
                info.peers.insert(id, PeerInfo { address, outbound, agent, ping_ms: None, status });
                true
            }
        });
        if is_new {
            self.on_joined(id);
        }
    }
}
