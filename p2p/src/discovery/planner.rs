//! Fills the outbound slots from the address book.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::IpAddr};

use libp2p::{Multiaddr, PeerId};

use super::book::{AddressBook, KnownPeer, Trust};
use crate::{
    address::{Scope, group_of, ip_of, is_circuit, may_dial},
    limits::{MAX_CONTACTS, MAX_RELAYED_CONTACTS, TARGET_OUTBOUND},
    wire::contacts::Contact,
};

/// While direct peers are too few, up to this many more are reached through relays.
const TARGET_RELAYED: usize = 3;
/// A node that finds too few subnets, as in a cluster, takes up to this many more peers from those
/// that it has. They count towards no target, so one subnet still cannot take the place of another.
const TARGET_NEIGHBOURS: usize = 3;
/// With this many direct outbound peers, a node leaves its bootnodes' slots to others.
const ENOUGH_OUTBOUND: usize = TARGET_OUTBOUND / 2;
/// Each time a peer turns us away for lack of slots, we want one outbound peer fewer, down to this
/// many. That leaves slots for others when few nodes are reachable. Each visit that succeeds raises
/// the target by one again.
const MIN_TARGET: usize = ENOUGH_OUTBOUND + 1;
/// The peers of this run that the next run dials first.
const MAX_ANCHORS: usize = 2;
/// Peers that are set aside stay connected, up to this many, until others have filled the slots. In
/// a small network they may be all that there is, and they may yet change to our chain.
const MAX_SET_ASIDE: usize = 4;
/// One that has then been left is not dialled again for this long.
const SET_ASIDE_WAIT_MS: u64 = 120_000;
const DIALS_PER_TICK: usize = 2;
/// The wait between two dials of a peer doubles from the first to the maximum. So a partition that
/// has healed is noticed within the maximum.
const FIRST_WAIT_MS: u64 = 1000;
const MAX_WAIT_MS: u64 = 20_000;
/// After this many failed dials, a peer that we have only heard of is forgotten. Any other waits
/// longer by the factor.
const MANY_ATTEMPTS: u32 = 30;
const MANY_ATTEMPTS_WAIT_FACTOR: u64 = 10;
/// With every slot taken, one more peer is visited at this interval and for this long. That fills
/// the table of tried peers, and tells us of a chain that our own peers do not know.
const VISIT_INTERVAL_MS: u64 = 120_000;
const VISIT_MS: u64 = 20_000;

/// What the network should do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Dial this peer. [`Planner::ended`] must follow, when the dial fails or the peer leaves.
    Dial(Contact),
    /// Disconnect this peer.
    Leave(PeerId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Direct,
    Relayed,
}

impl Route {
    fn of(address: &Multiaddr) -> Self {
        if is_circuit(address) { Self::Relayed } else { Self::Direct }
    }
}

/// What an outbound slot is taken for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A direct peer in a subnet of its own.
    Direct,
    /// A direct peer in a subnet that has one already.
    Neighbour,
    Relayed,
}

/// An outbound slot: a peer that we are dialling, or that has answered our dial.
struct Slot {
    addresses: Vec<Multiaddr>,
    role: Role,
    dialled_ms: u64,
    /// The peer has told us its status.
    has_joined: bool,
    /// It was dialled beyond the target, and is left again after [`VISIT_MS`].
    is_visit: bool,
    /// The peer follows a chain that we do not, so its slot counts as free.
    is_set_aside: bool,
}

/// The address book, and the outbound slots.
pub struct Planner {
    book: AddressBook,
    random: fastrand::Rng,
    slots: BTreeMap<PeerId, Slot>,
    /// The anchors of the last run that have not been dialled yet.
    anchors: Vec<PeerId>,
    next_visit_ms: u64,
    /// How many direct outbound peers we want.
    target: usize,
}

/// How long to wait after a dial, given the number of dials before it.
pub(crate) fn retry_wait_ms(attempts: u32) -> u64 {
    let doubled = FIRST_WAIT_MS.saturating_mul(2u64.saturating_pow(attempts));
    doubled.min(MAX_WAIT_MS)
}

impl Planner {
    /// Peers must not know `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            book: AddressBook::default(),
            random: fastrand::Rng::with_seed(seed),
            slots: BTreeMap::new(),
            anchors: Vec::new(),
            next_visit_ms: VISIT_INTERVAL_MS,
            target: TARGET_OUTBOUND,
        }
    }

    /// Takes a peer that an earlier run had [saved](Self::saved).
    pub(crate) fn restore(&mut self, contact: Contact, was_tried: bool) {
        let trust = if was_tried { Trust::Tried } else { Trust::Claimed };
        self.book.learn(contact, trust, None);
    }

    /// Takes one of an earlier run's [anchors](Self::anchors).
    pub(crate) fn restore_anchor(&mut self, peer: PeerId) {
        if self.anchors.len() < MAX_ANCHORS {
            self.anchors.push(peer);
        }
    }

    /// The peers worth keeping for the next run, with their direct addresses.
    pub(crate) fn saved(&self) -> Vec<Contact> {
        let mut saved = Vec::new();
        for (&peer, known) in &self.book.peers {
            if known.trust > Trust::Hearsay && !known.is_relayed() {
                let direct = known.addresses.iter().filter(|address| !is_circuit(address));
                saved.push(Contact { peer, addresses: direct.cloned().collect() });
            }
        }
        saved
    }

    /// Whether a peer has answered a dial of ours.
    pub(crate) fn is_tried(&self, peer: &PeerId) -> bool {
        self.book.peers.get(peer).is_some_and(KnownPeer::is_tried)
    }

    /// The peers that the next run should dial first: the oldest direct outbound ones.
    pub(crate) fn anchors(&self) -> Vec<PeerId> {
        let mut joined: Vec<_> = self.direct_slots().filter(|(_, slot)| slot.has_joined).collect();
        joined.sort_by_key(|(_, slot)| slot.dialled_ms);
        let mut anchors: Vec<PeerId> = joined.into_iter().map(|(peer, _)| *peer).collect();
        anchors.extend(&self.anchors);
        anchors.truncate(MAX_ANCHORS);
        anchors
    }

    /// Takes the addresses that a peer, which is connected from `from`, gives as its own.
    pub fn add_own_addresses(&mut self, mut contact: Contact, from: &Multiaddr) {
        contact.addresses.retain(|address| may_dial(Scope::of(from), address));
        // The addresses that we dialled stay in front, whatever it says.
        if let Some(slot) = self.slots.get(&contact.peer)
            && slot.role != Role::Relayed
        {
            contact.addresses.retain(|address| !slot.addresses.contains(address));
            contact.addresses = [slot.addresses.clone(), contact.addresses].concat();
        }
        self.book.learn(contact, Trust::Claimed, group_of(from));
    }

    /// Takes what a peer, which is connected from `from`, says of another.
    pub fn add_hearsay(&mut self, mut contact: Contact, from: &Multiaddr) {
        contact.addresses.retain(|address| may_dial(Scope::of(from), address));
        self.book.learn(contact, Trust::Hearsay, group_of(from));
    }

    /// A random choice of the peers that we have met, for an asker in this scope.
    pub fn contacts_for(&mut self, asker: Option<Scope>) -> Vec<Contact> {
        let mut working: Vec<_> = self
            .book
            .peers
            .iter()
            .filter(|(_, known)| known.trust > Trust::Hearsay && !known.is_failing())
            .collect();
        self.random.shuffle(&mut working);

        let mut relayed = Vec::new();
        let mut direct = Vec::new();
        for (&peer, known) in working {
            let mut addresses = known.addresses.clone();
            addresses.retain(|address| may_dial(asker, address));
            if addresses.is_empty() {
                continue;
            }
            if addresses.iter().all(is_circuit) {
                relayed.push(Contact { peer, addresses });
            } else {
                direct.push(Contact { peer, addresses });
            }
        }
        relayed.truncate(MAX_RELAYED_CONTACTS);
        relayed.into_iter().chain(direct).take(MAX_CONTACTS).collect()
    }

    /// A peer has told us its status. If we reached it by dialling an address, it counts as tried.
    pub fn joined(&mut self, peer: PeerId, dialled: Option<&Multiaddr>) {
        if let Some(slot) = self.slots.get_mut(&peer) {
            slot.has_joined = true;
        }
        let mut addresses = Vec::new();
        if let Some(known) = self.book.peers.get_mut(&peer) {
            known.attempts = 0;
            addresses.clone_from(&known.addresses);
        }
        if let Some(dialled) = dialled
            && !is_circuit(dialled)
        {
            addresses.retain(|address| address != dialled);
            addresses.insert(0, dialled.clone());
            self.book.learn(Contact { peer, addresses }, Trust::Tried, None);
        }
    }

    /// Says whether a peer follows a chain that we do not. If so, another is dialled in its place.
    pub fn set_aside(&mut self, peer: &PeerId, is_set_aside: bool) {
        if let Some(slot) = self.slots.get_mut(peer) {
            slot.is_set_aside = is_set_aside;
        }
    }

    /// A dial has failed, or a peer has left.
    pub fn ended(&mut self, peer: &PeerId) {
        self.slots.remove(peer);
    }

    /// Does not dial a peer before this time.
    pub(crate) fn postpone(&mut self, peer: &PeerId, until_ms: u64) {
        if let Some(known) = self.book.peers.get_mut(peer) {
            known.not_before_ms = until_ms;
        }
    }

    /// A peer that we dialled has no slot for us. It is not dialled again before this time.
    pub fn turned_away(&mut self, peer: &PeerId, until_ms: u64) {
        let had_slot = self.slots.remove(peer).is_some();
        if had_slot && self.target > MIN_TARGET {
            self.target -= 1;
        }
        self.postpone(peer, until_ms);
    }

    /// Takes a peer out of the address book.
    pub(crate) fn forget(&mut self, peer: &PeerId) {
        self.book.peers.remove(peer);
    }

    /// Whether the node can do without its bootnodes.
    pub fn has_enough(&self) -> bool {
        self.joined_count() >= ENOUGH_OUTBOUND
    }

    /// Whether some outbound slots have no peer.
    pub fn wants_more(&self) -> bool {
        self.joined_count() < self.target
    }

    fn direct_slots(&self) -> impl Iterator<Item = (&PeerId, &Slot)> {
        self.slots_for(Role::Direct)
    }

    fn slots_for(&self, role: Role) -> impl Iterator<Item = (&PeerId, &Slot)> {
        self.slots.iter().filter(move |(_, slot)| slot.role == role && !slot.is_set_aside)
    }

    fn joined_count(&self) -> usize {
        self.direct_slots().filter(|(_, slot)| slot.has_joined).count()
    }

    /// Call it twice a second. `is_free` says that a peer is neither connected nor banned.
    pub fn tick(&mut self, now_ms: u64, is_free: impl Fn(&PeerId) -> bool) -> Vec<Step> {
        self.book
            .peers
            .retain(|_, known| known.trust > Trust::Hearsay || known.attempts < MANY_ATTEMPTS);
        let mut steps = Vec::new();
        if let Some(peer) = self.end_visit(now_ms) {
            steps.push(Step::Leave(peer));
        }
        while let Some(peer) = self.end_set_aside(now_ms) {
            steps.push(Step::Leave(peer));
        }
        if let Some(peer) = self.end_neighbour() {
            steps.push(Step::Leave(peer));
        }
        for _ in 0..DIALS_PER_TICK {
            let direct_count = self.direct_slots().count();
            let is_visit = direct_count == self.target && now_ms >= self.next_visit_ms;
            if direct_count >= self.target && !is_visit {
                break;
            }
            self.next_visit_ms = now_ms + VISIT_INTERVAL_MS;
            if let Some((role, contact)) = self.choose_any(now_ms, is_visit, &is_free) {
                self.take_slot(&contact, role, is_visit, now_ms);
                steps.push(Step::Dial(contact));
            }
        }
        steps
    }

    /// Frees the slot of the newest direct peer beyond the target, once it has stayed for the time
    /// of a visit, and returns the peer to leave. If the target has been lowered, a visited peer
    /// that has answered stays, and raises the target by one.
    fn end_visit(&mut self, now_ms: u64) -> Option<PeerId> {
        if self.direct_slots().count() <= self.target {
            return None;
        }
        let (&peer, _) = self.direct_slots().max_by_key(|(_, slot)| slot.dialled_ms)?;
        let slot = self.slots.get_mut(&peer)?;
        if now_ms <= slot.dialled_ms + VISIT_MS {
            return None;
        }
        if slot.is_visit && slot.has_joined && self.target < TARGET_OUTBOUND {
            slot.is_visit = false;
            self.target += 1;
            return None;
        }
        self.ended(&peer);
        Some(peer)
    }

    /// Frees the slot of the oldest peer that is set aside, if there are too many such peers or
    /// the slots are full, and returns the peer to leave.
    fn end_set_aside(&mut self, now_ms: u64) -> Option<PeerId> {
        let set_aside = || self.slots.iter().filter(|(_, slot)| slot.is_set_aside);
        if self.wants_more() && set_aside().count() <= MAX_SET_ASIDE {
            return None;
        }
        let (&peer, _) = set_aside().min_by_key(|(_, slot)| slot.dialled_ms)?;
        self.ended(&peer);
        self.postpone(&peer, now_ms + SET_ASIDE_WAIT_MS);
        Some(peer)
    }

    /// Frees a neighbour's slot, once there are enough peers in subnets of their own, and returns
    /// the peer to leave.
    fn end_neighbour(&mut self) -> Option<PeerId> {
        if !self.has_enough() {
            return None;
        }
        let (&peer, _) = self.slots_for(Role::Neighbour).next()?;
        self.ended(&peer);
        Some(peer)
    }

    /// Picks the next peer to dial, for the best role that has room and a candidate.
    fn choose_any(
        &mut self,
        now_ms: u64,
        is_visit: bool,
        is_free: impl Fn(&PeerId) -> bool,
    ) -> Option<(Role, Contact)> {
        let has_few_subnets = self.direct_slots().count() < ENOUGH_OUTBOUND;
        for role in [Role::Direct, Role::Neighbour, Role::Relayed] {
            let taken = self.slots_for(role).count();
            let is_wanted = match role {
                Role::Direct => true,
                Role::Neighbour => has_few_subnets && taken < TARGET_NEIGHBOURS,
                Role::Relayed => !is_visit && taken < TARGET_RELAYED,
            };
            if is_wanted && let Some(contact) = self.choose(now_ms, role, &is_free) {
                return Some((role, contact));
            }
        }
        None
    }

    /// Picks the next peer to dial for this role.
    fn choose(
        &mut self,
        now_ms: u64,
        role: Role,
        is_free: impl Fn(&PeerId) -> bool,
    ) -> Option<Contact> {
        let route = if role == Role::Relayed { Route::Relayed } else { Route::Direct };
        let mut candidates = Vec::new();
        for (peer, known) in &self.book.peers {
            let is_due = known.not_before_ms <= now_ms && !self.slots.contains_key(peer);
            // A relay is used only for a peer that cannot be dialled directly.
            let suits_route = route == Route::Direct || known.is_relayed() || known.is_failing();
            if is_due && suits_route && is_free(peer) {
                candidates.push((*peer, known));
            }
        }
        self.random.shuffle(&mut candidates);
        let prefers_tried = self.random.bool();
        // Anchors come first, then the peers with the fewest failures, then the preferred table.
        candidates.sort_by_key(|(peer, known)| {
            let is_anchor = self.anchors.contains(peer);
            let is_preferred = known.is_tried() == prefers_tried;
            (!is_anchor, known.attempts.min(3), !is_preferred)
        });

        let taken_groups: Vec<IpAddr> =
            self.direct_slots().filter_map(|(_, slot)| group_of(&slot.addresses[0])).collect();
        candidates.into_iter().find_map(|(peer, known)| {
            let addresses = next_addresses(known, route);
            let group = group_of(addresses.first()?);
            let is_taken = group.is_some_and(|group| taken_groups.contains(&group));
            if is_taken && role == Role::Direct {
                return None;
            }
            Some(Contact { peer, addresses })
        })
    }

    fn take_slot(&mut self, contact: &Contact, role: Role, is_visit: bool, now_ms: u64) {
        self.anchors.retain(|anchor| *anchor != contact.peer);
        if let Some(known) = self.book.peers.get_mut(&contact.peer) {
            let mut wait_ms = retry_wait_ms(known.attempts);
            if known.attempts >= MANY_ATTEMPTS {
                wait_ms *= MANY_ATTEMPTS_WAIT_FACTOR;
            }
            known.not_before_ms = now_ms + wait_ms;
            known.attempts += 1;
        }
        let addresses = contact.addresses.clone();
        let slot = Slot {
            addresses,
            role,
            dialled_ms: now_ms,
            has_joined: false,
            is_visit,
            is_set_aside: false,
        };
        self.slots.insert(contact.peer, slot);
    }
}

/// The addresses for a peer's next dial. Each attempt takes the next of its addresses in turn,
/// together with those that have the same IP address.
fn next_addresses(known: &KnownPeer, route: Route) -> Vec<Multiaddr> {
    let on_route: Vec<&Multiaddr> =
        known.addresses.iter().filter(|address| Route::of(address) == route).collect();
    if on_route.is_empty() {
        return Vec::new();
    }
    let turn = known.attempts as usize % on_route.len();
    let ip = ip_of(on_route[turn]);
    on_route.into_iter().filter(|address| ip_of(address) == ip).cloned().collect()
}
