//! The peers that we know of: those that we have reached, and those that we have only been told of.

use std::{collections::BTreeMap, net::IpAddr};

use libp2p::{Multiaddr, PeerId};

use crate::{
    address::{group_of, is_circuit},
    limits::{
        MAX_ADDRESS_SIZE, MAX_KNOWN_PEERS, MAX_KNOWN_PER_GROUP, MAX_KNOWN_PER_SOURCE,
        MAX_PEER_ADDRESSES,
    },
};

/// How well we know a peer, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trust {
    /// Another peer named it.
    Hearsay,
    /// It gave these addresses itself, or an earlier run saved them.
    Claimed,
    /// We have dialled it, and it answered. Only these are in the table of tried peers.
    Tried,
}

pub(super) struct Known {
    pub(super) addresses: Vec<Multiaddr>,
    pub(super) trust: Trust,
    /// The group of whoever told us.
    source: Option<IpAddr>,
    /// The group of its first address.
    group: Option<IpAddr>,
    /// Dials since we last reached it.
    pub(super) attempts: u32,
    pub(super) not_before_ms: u64,
}

impl Known {
    pub(super) fn is_relayed(&self) -> bool {
        self.addresses.iter().all(is_circuit)
    }
}

#[derive(Default)]
pub(super) struct Book(pub(super) BTreeMap<PeerId, Known>);

impl Book {
    /// Notes a peer's addresses. Hearsay never replaces what we know better, unless that has
    /// stopped working, and no addresses erase none.
    pub(super) fn learn(
        &mut self,
        peer: PeerId,
        mut addresses: Vec<Multiaddr>,
        trust: Trust,
        source: Option<IpAddr>,
    ) {
        addresses.retain(|address| address.len() <= MAX_ADDRESS_SIZE);
        addresses.sort_by_key(is_circuit);
        addresses.truncate(MAX_PEER_ADDRESSES);
        let Some(group) = addresses.first().map(group_of) else { return };
        let mut new = Known { addresses, trust, source, group, attempts: 0, not_before_ms: 0 };
        match self.0.get_mut(&peer) {
            Some(old) if trust == Trust::Hearsay => {
                // They are tried in turn with the first of the old ones, which keeps its group.
                if old.attempts > 1
                    && !new.addresses.iter().all(|address| old.addresses.contains(address))
                {
                    old.addresses.truncate(MAX_PEER_ADDRESSES / 2);
                    new.addresses.retain(|address| !old.addresses.contains(address));
                    old.addresses.extend(new.addresses.into_iter().take(MAX_PEER_ADDRESSES / 2));
                }
                return;
            }
            Some(old) if old.trust == Trust::Tried && old.group == group => {
                (old.addresses, old.attempts) = (new.addresses, 0);
                return;
            }
            Some(old) => new.not_before_ms = old.not_before_ms,
            None => {}
        }
        let old = self.0.remove(&peer);
        if new.trust == Trust::Tried && !self.make_room(&new) {
            new.trust = Trust::Claimed;
        }
        let kept = if new.trust == Trust::Tried || self.make_room(&new) { Some(new) } else { old };
        self.0.extend(kept.map(|known| (peer, known)));
    }

    /// Within each limit, a newcomer takes the place only of one that has stopped answering or is
    /// less known. So nobody can push out the peers that work.
    fn make_room(&mut self, new: &Known) -> bool {
        let is_tried = new.trust == Trust::Tried;
        type Shares<'a> = &'a dyn Fn(&Known) -> bool;
        let limits: [(usize, Shares); 3] = [
            (MAX_KNOWN_PER_GROUP, &|known| {
                new.group.is_some()
                    && known.group == new.group
                    && known.is_relayed() == new.is_relayed()
            }),
            (MAX_KNOWN_PER_SOURCE, &|known| {
                !is_tried && new.source.is_some() && known.source == new.source
            }),
            (MAX_KNOWN_PEERS, &|_| true),
        ];
        for (limit, shares_it) in limits {
            let rivals = || {
                self.0.iter().filter(|(_, known)| {
                    (known.trust == Trust::Tried) == is_tried && shares_it(known)
                })
            };
            if rivals().count() >= limit {
                let weak = rivals().filter(|(_, known)| {
                    known.attempts > 1
                        || known.trust < new.trust
                        || (known.is_relayed() && !new.is_relayed())
                });
                let Some(worst) =
                    weak.max_by_key(|(_, known)| known.attempts).map(|(peer, _)| *peer)
                else {
                    return false;
                };
                self.0.remove(&worst);
            }
        }
        true
    }
}
