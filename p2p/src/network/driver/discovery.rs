//! Trades addresses with peers, and carries out the planner's steps.

use std::time::Instant;

use libp2p::{
    Multiaddr, PeerId, mdns,
    request_response::{Event, Message, ResponseChannel},
    swarm::{
        ConnectionId,
        dial_opts::{DialOpts, PeerCondition},
    },
};

use super::state::Driver;
use crate::{
    address::{Scope, ip_of, is_circuit, may_dial, without_id},
    ban::{Ban, BanTarget},
    discovery::Step,
    limits::MAX_PEER_ADDRESSES,
    network::probe::Reason,
    wire::contacts::{Contact, Contacts},
};

/// Of the addresses that a peer lists as its own, this many are looked at.
const MAX_LISTED_ADDRESSES: usize = 64;

impl Driver {
    /// Dials and leaves the peers that the bootnodes and the planner call for, and asks for
    /// addresses.
    pub(super) fn find_peers(&mut self) {
        for (id, peer) in &self.info.borrow().peers {
            self.dialler.planner.set_aside(id, peer.set_aside_reason().is_some());
        }
        let has_enough = self.dialler.planner.has_enough();
        for left in self.bootnodes.tick(&mut self.swarm, has_enough) {
            self.dialler.avoid(&left);
        }
        let swarm = &self.swarm;
        let is_free = |peer: &PeerId| {
            let is_banned = swarm.behaviour().gate.bans.contains(BanTarget::Peer(*peer));
            peer != swarm.local_peer_id() && !swarm.is_connected(peer) && !is_banned
        };
        let now_ms = self.dialler.now_ms();
        for step in self.dialler.planner.tick(now_ms, is_free) {
            match step {
                Step::Dial(contact) => self.dial(contact),
                Step::Leave(peer) => self.disconnect(peer),
            }
        }
        if let Some(peer) = self.dialler.next_to_ask() {
            self.ask_for_contacts(peer);
        }
    }

    fn dial(&mut self, contact: Contact) {
        let dial = DialOpts::peer_id(contact.peer).addresses(contact.addresses.clone()).build();
        let id = dial.connection_id();
        self.swarm.behaviour_mut().gate.add_own_dial(id);
        self.dialler.dials.insert(id, contact);
        if let Err(error) = self.swarm.dial(dial) {
            self.dialler.on_dial_failed(id, &error);
        }
    }

    /// A peer has told us its status.
    pub(super) fn on_joined(&mut self, id: PeerId) {
        self.bootnodes.on_joined(id, self.peers.get(&id).and_then(|peer| ip_of(&peer.address)));
        if self.dialler.discovers
            && let Some(peer) = self.peers.get(&id)
        {
            let dialled = peer.outbound.then(|| without_id(peer.address.clone()));
            self.dialler.planner.joined(id, dialled.as_ref());
        }
    }

    /// Takes the addresses that a peer lists as its own, and asks a peer that we dialled for more.
    pub(super) fn learn_from_peer(&mut self, id: PeerId, listed: Vec<Multiaddr>) {
        if !self.dialler.discovers {
            return;
        }
        let Some(peer) = self.peers.get(&id) else { return };
        let is_outbound = peer.outbound;
        let is_relayed = is_circuit(&peer.address);
        let mut addresses = Vec::new();
        if is_outbound && !is_relayed {
            addresses.push(without_id(peer.address.clone()));
        }
        for address in first_listed(listed) {
            if may_dial(Scope::of(&peer.address), &address) && !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        let contact = Contact { peer: id, addresses };
        self.dialler.planner.add_own_addresses(contact.clone(), &peer.address);

        // A peer identifies itself again whenever its addresses change.
        let is_first_time = self.dialler.identified.insert(id);
        if is_first_time && is_outbound {
            self.ask_for_contacts(id);
        }
        if is_first_time && is_relayed {
            self.bypass_relay(contact);
        }
    }

    /// Dials a relayed peer directly. Hole punching tries only the ports that the peer dials from,
    /// and its router may forward another.
    fn bypass_relay(&mut self, contact: Contact) {
        let Contact { peer, mut addresses } = contact;
        addresses.retain(|address| !is_circuit(address));
        addresses.truncate(MAX_PEER_ADDRESSES);
        if !addresses.is_empty() {
            let dial =
                DialOpts::peer_id(peer).condition(PeerCondition::Always).addresses(addresses);
            // If it fails, the relayed connection stays.
            self.swarm.dial(dial.build()).ok();
        }
    }

    /// Takes a guest's addresses. Without them, a bootnode whose slots are all held by unreachable
    /// peers would have nobody to name.
    pub(super) fn learn_from_guest(
        &mut self,
        connection: ConnectionId,
        id: PeerId,
        listed: Vec<Multiaddr>,
    ) {
        if self.dialler.discovers
            && let Some(guest) = self.guests.get(&connection)
        {
            let contact = Contact { peer: id, addresses: first_listed(listed).collect() };
            self.dialler.planner.add_own_addresses(contact, &guest.address);
        }
    }

    fn ask_for_contacts(&mut self, peer: PeerId) {
        self.swarm.behaviour_mut().contacts.send_request(&peer, Vec::new());
    }

    pub(super) fn on_contacts_event(&mut self, event: Event<Vec<u8>, Vec<u8>>) {
        let Event::Message { peer, connection_id, message } = event else { return };
        match message {
            Message::Request { channel, .. } => self.give_contacts(peer, connection_id, channel),
            Message::Response { response, .. } => match Contacts::decode(&response) {
                Ok(contacts) => self.on_contacts(peer, contacts),
                Err(error) => self.ban(Ban::for_breaking(peer, &error)),
            },
        }
    }

    /// Answers a guest once, and a peer as far as its rate allows.
    fn give_contacts(
        &mut self,
        id: PeerId,
        connection: ConnectionId,
        channel: ResponseChannel<Vec<u8>>,
    ) {
        let answer = if let Some(guest) = self.guests.get_mut(&connection)
            && !guest.is_answered
        {
            guest.is_answered = true;
            Contacts {
                is_full: true,
                peers: self.dialler.planner.contacts_for(Scope::of(&guest.address)),
            }
        } else if let Some(peer) = self.peers.get_mut(&id)
            && peer.allowance.addresses.take(1, Instant::now())
        {
            Contacts {
                is_full: false,
                peers: self.dialler.planner.contacts_for(Scope::of(&peer.address)),
            }
        } else {
            return self.on_excess(id);
        };
        // An error means that the peer no longer waits.
        self.swarm.behaviour_mut().contacts.send_response(channel, answer.encode()).ok();
    }

    fn on_contacts(&mut self, id: PeerId, contacts: Contacts) {
        let us = self.peer_id();
        if let Some(source) = self.peers.get(&id) {
            for contact in contacts.peers.into_iter().filter(|contact| contact.peer != us) {
                self.dialler.planner.add_hearsay(contact, &source.address);
            }
        }
        if contacts.is_full {
            self.leave_full_peer(id);
        }
    }

    fn leave_full_peer(&mut self, id: PeerId) {
        let is_bootnode = self.bootnodes.note_refusal(id, &Reason::NoFreeSlot);
        if !is_bootnode && let Some(peer) = self.peers.get(&id) {
            self.dialler.note_failure(id, &peer.address, Reason::NoFreeSlot.to_string());
        }
        self.dialler.on_turned_away(&id);
        self.disconnect(id);
    }

    pub(super) fn on_mdns(&mut self, event: mdns::Event) {
        let mdns::Event::Discovered(found) = event else { return };
        for (peer, address) in found {
            if Scope::of(&address) == Some(Scope::Private) {
                let contact = Contact { peer, addresses: vec![without_id(address.clone())] };
                self.dialler.planner.add_hearsay(contact, &address);
            }
        }
    }
}

fn first_listed(listed: Vec<Multiaddr>) -> impl Iterator<Item = Multiaddr> {
    listed.into_iter().take(MAX_LISTED_ADDRESSES).map(without_id)
}
