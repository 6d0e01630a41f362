//! Whom to dial and whom to leave, with no I/O.
//!
//! Outbound peers are what keeps a node from being cut off by those who dial it. So each is in
//! another subnet, half the dials go to peers that have answered before, and a restart returns to
//! two of the last run's.

mod book;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::IpAddr};

use libp2p::{Multiaddr, PeerId};

use self::book::{Book, Known, Trust};
use crate::{
    Scope,
    address::{group_of, ip_of, is_circuit, may_dial},
    contacts::Contact,
    limits::{MAX_CONTACTS, MAX_RELAYED_CONTACTS, TARGET_OUTBOUND},
};

/// While direct peers are too few, this many more are reached through relays.
const TARGET_RELAYED: usize = 3;
/// With this many direct outbound peers, the bootnodes' slots are left to newcomers.
const ENOUGH: usize = TARGET_OUTBOUND / 2;
/// Where few nodes can be reached, their slots do not go round. So each full one that we meet makes us
/// content with one peer fewer, down to this, and each visit that succeeds with one more.
const MODEST: usize = ENOUGH + 1;
const ANCHORS: usize = 2;
const DIALS_PER_TICK: usize = 2;
/// Waits double from a second up to this, so a healed partition is noticed within it.
const MAX_WAIT_MS: u64 = 20_000;
/// A peer that has failed this often waits ten times as long. One known by hearsay is forgotten.
const MANY_ATTEMPTS: u32 = 30;
/// With every slot taken, one more peer is visited at this interval and for this long. That fills
/// the table of tried peers, and brings word of a chain that our own peers do not know.
const VISIT_INTERVAL_MS: u64 = 120_000;
const VISIT_MS: u64 = 20_000;

/// What the driver should do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Dial this peer. [`Planner::ended`] must follow, when the dial fails or the peer leaves.
    Dial(Contact),
    /// Disconnect it.
    Leave(PeerId),
}

struct Outbound {
    addresses: Vec<Multiaddr>,
    dialled_ms: u64,
    has_joined: bool,
    is_visit: bool,
}

impl Outbound {
    fn is_relayed(&self) -> bool {
        self.addresses.iter().all(is_circuit)
    }
}

/// The address book, and the outbound slots.
pub struct Planner {
    book: Book,
    random: fastrand::Rng,
    outbound: BTreeMap<PeerId, Outbound>,
    /// Those of the last run that have not been dialled yet.
    anchors: Vec<PeerId>,
    next_visit_ms: u64,
    /// Of direct outbound peers.
    target: usize,
}

/// How long to wait after a dial, given the number of dials before it.
pub(crate) fn wait_ms(attempts: u32) -> u64 {
    MAX_WAIT_MS.min(1000 << attempts.min(8))
}

impl Planner {
    /// Peers must not know `seed`.
    pub fn new(seed: u64) -> Self {
        let (book, outbound, anchors) = Default::default();
        Self {
            book,
            random: fastrand::Rng::with_seed(seed),
            outbound,
            anchors,
            next_visit_ms: VISIT_INTERVAL_MS,
            target: TARGET_OUTBOUND,
        }
    }

    /// Takes a peer from an earlier run's [`Planner::saved`].
    pub fn remember(&mut self, (peer, addresses): Contact, was_tried: bool, is_anchor: bool) {
        self.book.learn(
            peer,
            addresses,
            if was_tried { Trust::Tried } else { Trust::Claimed },
            None,
        );
        self.anchors.extend((is_anchor && self.anchors.len() < ANCHORS).then_some(peer));
    }

    /// The peers worth keeping for the next run, each with whether it has been tried.
    pub fn saved(&self) -> impl Iterator<Item = (Contact, bool)> {
        let met = self
            .book
            .0
            .iter()
            .filter(|(_, known)| known.trust > Trust::Hearsay && !known.is_relayed());
        met.map(|(peer, known)| {
            let direct = known.addresses.iter().filter(|address| !is_circuit(address));
            ((*peer, direct.cloned().collect()), known.trust == Trust::Tried)
        })
    }

    /// The oldest direct outbound peers.
    pub fn anchors(&self) -> Vec<PeerId> {
        let mut joined: Vec<_> = self.direct().filter(|(_, slot)| slot.has_joined).collect();
        joined.sort_by_key(|(_, slot)| slot.dialled_ms);
        joined
            .into_iter()
            .map(|(peer, _)| *peer)
            .chain(self.anchors.iter().copied())
            .take(ANCHORS)
            .collect()
    }

    /// Takes the addresses that a peer, which is at `from`, gives as its own.
    pub fn meet(&mut self, (peer, mut addresses): Contact, from: &Multiaddr) {
        addresses.retain(|address| may_dial(Scope::of(from), address));
        // What we dialled stays, whatever it says.
        if let Some(slot) = self.outbound.get(&peer).filter(|slot| !slot.is_relayed()) {
            addresses.retain(|address| !slot.addresses.contains(address));
            addresses.splice(0..0, slot.addresses.iter().cloned());
        }
        self.book.learn(peer, addresses, Trust::Claimed, group_of(from));
    }

    /// Takes what a peer at `from` says of another.
    pub fn hear(&mut self, (peer, mut addresses): Contact, from: &Multiaddr) {
        addresses.retain(|address| may_dial(Scope::of(from), address));
        self.book.learn(peer, addresses, Trust::Hearsay, group_of(from));
    }

    /// Some peers that we have met, for an asker in this scope.
    pub fn contacts_for(&mut self, asker: Option<Scope>) -> Vec<Contact> {
        let working = self
            .book
            .0
            .iter()
            .filter(|(_, known)| known.trust > Trust::Hearsay && known.attempts <= 1);
        let mut all: Vec<_> = working.collect();
        self.random.shuffle(&mut all);
        let contacts = all.into_iter().filter_map(|(peer, known)| {
            let addresses: Vec<_> = known
                .addresses
                .iter()
                .filter(|address| may_dial(asker, address))
                .cloned()
                .collect();
            (!addresses.is_empty()).then_some((*peer, addresses))
        });
        let (mut relayed, direct): (Vec<_>, Vec<_>) =
            contacts.partition(|(_, addresses)| addresses.iter().all(is_circuit));
        relayed.truncate(MAX_RELAYED_CONTACTS);
        relayed.into_iter().chain(direct).take(MAX_CONTACTS).collect()
    }

    /// A peer has told us its tip. If we dialled it, as `outbound` at this address, it is a tried one.
    pub fn joined(&mut self, peer: PeerId, outbound: Option<&Multiaddr>) {
        if let Some(slot) = self.outbound.get_mut(&peer) {
            slot.has_joined = true;
        }
        let known = self.book.0.get_mut(&peer).map(|known| {
            known.attempts = 0;
            known.addresses.clone()
        });
        if let Some(dialled) = outbound.filter(|address| !is_circuit(address)) {
            let others = known.into_iter().flatten().filter(|address| address != dialled);
            self.book.learn(
                peer,
                [dialled.clone()].into_iter().chain(others).collect(),
                Trust::Tried,
                None,
            );
        }
    }

    /// A dial has failed, or a peer has left.
    pub fn ended(&mut self, peer: &PeerId) {
        self.outbound.remove(peer);
    }

    /// Does not dial a peer before this time.
    pub fn rest(&mut self, peer: &PeerId, until_ms: u64) {
        if let Some(known) = self.book.0.get_mut(peer) {
            known.not_before_ms = until_ms;
        }
    }

    /// A peer that we dialled has no slot for us. It rests until this time.
    pub fn turned_away(&mut self, peer: &PeerId, until_ms: u64) {
        if self.outbound.remove(peer).is_some() {
            self.target = MODEST.max(self.target - 1);
        }
        self.rest(peer, until_ms);
    }

    /// Takes a peer out of the book.
    pub fn forget(&mut self, peer: &PeerId) {
        self.book.0.remove(peer);
    }

    /// Whether the node can do without its bootnodes.
    pub fn has_enough(&self) -> bool {
        self.direct().filter(|(_, slot)| slot.has_joined).count() >= ENOUGH
    }

    /// Whether some outbound slots have no peer.
    pub fn wants_more(&self) -> bool {
        self.direct().filter(|(_, slot)| slot.has_joined).count() < self.target
    }

    fn direct(&self) -> impl Iterator<Item = (&PeerId, &Outbound)> {
        self.outbound.iter().filter(|(_, slot)| !slot.is_relayed())
    }

    /// Call it twice a second. `is_free` says that a peer is neither connected nor banned.
    pub fn tick(&mut self, now_ms: u64, is_free: impl Fn(&PeerId) -> bool) -> Vec<Step> {
        self.book
            .0
            .retain(|_, known| known.trust > Trust::Hearsay || known.attempts < MANY_ATTEMPTS);
        let mut steps = Vec::from_iter(self.surplus(now_ms).map(Step::Leave));
        for _ in 0..DIALS_PER_TICK {
            let direct = self.direct().count();
            let is_visit = direct == self.target && now_ms >= self.next_visit_ms;
            if direct < self.target || is_visit {
                self.next_visit_ms = now_ms + VISIT_INTERVAL_MS;
                let wants_relayed = !is_visit && self.outbound.len() - direct < TARGET_RELAYED;
                let chosen = self
                    .choose(now_ms, false, &is_free)
                    .or_else(|| self.choose(now_ms, true, |peer| wants_relayed && is_free(peer)));
                steps.extend(chosen.map(|contact| self.dial(contact, is_visit, now_ms)));
            }
        }
        steps
    }

    /// The newest direct peer beyond the target, once its visit is over.
    fn surplus(&mut self, now_ms: u64) -> Option<PeerId> {
        let (peer, slot) = self.direct().max_by_key(|(_, slot)| slot.dialled_ms)?;
        if self.direct().count() <= self.target || now_ms <= slot.dialled_ms + VISIT_MS {
            return None;
        }
        let (peer, is_visit) = (*peer, slot.is_visit && slot.has_joined);
        if is_visit && self.target < TARGET_OUTBOUND {
            self.target += 1;
            self.outbound.entry(peer).and_modify(|slot| slot.is_visit = false);
            return None;
        }
        self.ended(&peer);
        Some(peer)
    }

    fn choose(
        &mut self,
        now_ms: u64,
        relayed: bool,
        is_free: impl Fn(&PeerId) -> bool,
    ) -> Option<Contact> {
        let taken: Vec<IpAddr> =
            self.direct().filter_map(|(_, slot)| group_of(&slot.addresses[0])).collect();
        // Each attempt takes another of its addresses, and those with the same IP address.
        let usable = |known: &Known| {
            let of_kind: Vec<_> =
                known.addresses.iter().filter(|address| is_circuit(address) == relayed).collect();
            let first = *of_kind.get(known.attempts as usize % of_kind.len().max(1))?;
            let is_new_group =
                relayed || group_of(first).is_none_or(|group| !taken.contains(&group));
            is_new_group.then(|| {
                of_kind
                    .into_iter()
                    .filter(|address| ip_of(address) == ip_of(first))
                    .cloned()
                    .collect::<Vec<_>>()
            })
        };
        let due = self.book.0.iter().filter(|(peer, known)| {
            known.not_before_ms <= now_ms && !self.outbound.contains_key(peer) && is_free(peer)
        });
        let mut due: Vec<_> =
            due.filter(|(_, known)| !relayed || known.is_relayed() || known.attempts > 1).collect();
        self.random.shuffle(&mut due);
        let prefers_tried = self.random.bool();
        due.sort_by_key(|(peer, known)| {
            (
                !self.anchors.contains(peer),
                known.attempts.min(3),
                (known.trust == Trust::Tried) != prefers_tried,
            )
        });
        due.into_iter().find_map(|(peer, known)| Some((*peer, usable(known)?)))
    }

    fn dial(&mut self, (peer, addresses): Contact, is_visit: bool, now_ms: u64) -> Step {
        self.anchors.retain(|anchor| *anchor != peer);
        if let Some(known) = self.book.0.get_mut(&peer) {
            known.not_before_ms = now_ms
                + wait_ms(known.attempts) * if known.attempts < MANY_ATTEMPTS { 1 } else { 10 };
            known.attempts += 1;
        }
        self.outbound.insert(
            peer,
            Outbound {
                addresses: addresses.clone(),
                dialled_ms: now_ms,
                has_joined: false,
                is_visit,
            },
        );
        Step::Dial((peer, addresses))
    }
}
