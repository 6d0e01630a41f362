//! The address book: the peers that we have reached, and those that we have only been told of.
//!
//! Tried and untried peers are counted apart, as two tables. Each has limits in all and by subnet,
//! so a peer that names many addresses can neither fill the book nor push out peers that work.

use std::{collections::BTreeMap, net::IpAddr};

use libp2p::{Multiaddr, PeerId};

use crate::{
    address::{group_of, is_circuit},
    limits::{
        MAX_ADDRESS_SIZE, MAX_KNOWN_PEERS, MAX_KNOWN_PER_GROUP, MAX_KNOWN_PER_SOURCE,
        MAX_PEER_ADDRESSES,
    },
    wire::contacts::Contact,
};

/// How well we know a peer, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trust {
    /// Another peer named it.
    Hearsay,
    /// It gave these addresses itself, or an earlier run saved them.
    Claimed,
    /// We have dialled it, and it answered.
    Tried,
}

pub(super) struct KnownPeer {
    pub(super) addresses: Vec<Multiaddr>,
    pub(super) trust: Trust,
    /// The group of the peer that told us of it.
    source: Option<IpAddr>,
    /// The group of its first address.
    group: Option<IpAddr>,
    /// Dials since we last reached it.
    pub(super) attempts: u32,
    /// It is not dialled before this time.
    pub(super) not_before_ms: u64,
}

impl KnownPeer {
    pub(super) fn is_tried(&self) -> bool {
        self.trust == Trust::Tried
    }

    /// Whether it can be reached only through relays.
    pub(super) fn is_relayed(&self) -> bool {
        self.addresses.iter().all(is_circuit)
    }

    /// Whether a dial has failed. The latest attempt does not count, as it may be under way.
    pub(super) fn is_failing(&self) -> bool {
        self.attempts > 1
    }

    /// Adds addresses that another peer has named. They take half of the places at most, so its
    /// first addresses stay, and with them its group.
    fn add_hearsay(&mut self, mut addresses: Vec<Multiaddr>) {
        if addresses.iter().all(|address| self.addresses.contains(address)) {
            return;
        }
        self.addresses.truncate(MAX_PEER_ADDRESSES / 2);
        addresses.retain(|address| !self.addresses.contains(address));
        addresses.truncate(MAX_PEER_ADDRESSES / 2);
        self.addresses.extend(addresses);
    }

    /// Whether `new` may take its place in a full table.
    fn gives_way_to(&self, new: &Self) -> bool {
        self.is_failing() || self.trust < new.trust || (self.is_relayed() && !new.is_relayed())
    }
}

#[derive(Default)]
pub(super) struct AddressBook {
    pub(super) peers: BTreeMap<PeerId, KnownPeer>,
}

impl AddressBook {
    /// Notes a peer's addresses, which came from the group `source`. An empty list changes nothing,
    /// and hearsay changes a known peer only if its addresses have stopped working.
    pub(super) fn learn(&mut self, contact: Contact, trust: Trust, source: Option<IpAddr>) {
        let Contact { peer, mut addresses } = contact;
        addresses.retain(|address| address.len() <= MAX_ADDRESS_SIZE);
        // Direct addresses come first.
        addresses.sort_by_key(is_circuit);
        addresses.truncate(MAX_PEER_ADDRESSES);
        let Some(first) = addresses.first() else { return };
        let group = group_of(first);

        let mut not_before_ms = 0;
        if let Some(old) = self.peers.get_mut(&peer) {
            if trust == Trust::Hearsay {
                if old.is_failing() {
                    old.add_hearsay(addresses);
                }
                return;
            }
            if old.is_tried() && old.group == group {
                old.addresses = addresses;
                old.attempts = 0;
                return;
            }
            not_before_ms = old.not_before_ms;
        }
        self.replace(
            peer,
            KnownPeer { addresses, trust, source, group, attempts: 0, not_before_ms },
        );
    }

    /// A tried peer that finds its table full goes among the untried ones. If there is no room
    /// there either, the book keeps what it knew of the peer.
    fn replace(&mut self, peer: PeerId, mut new: KnownPeer) {
        let old = self.peers.remove(&peer);
        let mut has_room = self.make_room(&new);
        if !has_room && new.is_tried() {
            new.trust = Trust::Claimed;
            has_room = self.make_room(&new);
        }
        if has_room {
            self.peers.insert(peer, new);
        } else if let Some(old) = old {
            self.peers.insert(peer, old);
        }
    }

    /// Makes room under each limit that applies to `new`, and says whether that was possible.
    fn make_room(&mut self, new: &KnownPeer) -> bool {
        let shares_group = |known: &KnownPeer| {
            new.group.is_some()
                && known.group == new.group
                && known.is_relayed() == new.is_relayed()
        };
        let shares_source = |known: &KnownPeer| {
            !new.is_tried() && new.source.is_some() && known.source == new.source
        };
        self.make_room_among(new, MAX_KNOWN_PER_GROUP, shares_group)
            && self.make_room_among(new, MAX_KNOWN_PER_SOURCE, shares_source)
            && self.make_room_among(new, MAX_KNOWN_PEERS, |_| true)
    }

    /// Makes room among the peers of `new`'s table that count towards one limit. Of those that give
    /// way to it, the one with the most failed dials is removed.
    fn make_room_among(
        &mut self,
        new: &KnownPeer,
        limit: usize,
        counts: impl Fn(&KnownPeer) -> bool,
    ) -> bool {
        let counted = || {
            self.peers
                .iter()
                .filter(|(_, known)| known.is_tried() == new.is_tried() && counts(known))
        };
        if counted().count() < limit {
            return true;
        }
        let worst = counted()
            .filter(|(_, known)| known.gives_way_to(new))
            .max_by_key(|(_, known)| known.attempts);
        let Some((&worst, _)) = worst else { return false };
        self.peers.remove(&worst);
        true
    }
}
