//! Joins the network through bootnodes, stays with added peers, and says why one is not joined.
//!
//! A bootnode is dialled in *rounds*. Each round resolves its name and dials some of its addresses,
//! and the next round is planned when all of those connections have ended. A node leaves its
//! bootnodes once it has other peers, so that their slots are free for the next to join.
//!
//! All nodes of a network may share one list of bootnodes, so an address that leads to this node
//! itself is passed over, and is no error.

mod bootnode;

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, Swarm,
    multiaddr::Protocol,
    swarm::{ConnectionId, DialError, dial_opts::DialOpts},
};
use tokio::task::JoinSet;
use zpu_support::time::unix_ms;

pub(super) use self::bootnode::Kind;
use self::bootnode::{Bootnode, DIALS_PER_NAME, Dial};
use super::{
    behaviour::Behaviour,
    info::{FailedDial, PeerInfo, Search},
    probe::{self, Reason},
    resolve::resolve,
};
use crate::{
    address::{PeerAddress, ip_of, is_quic, peer_id_of, without_id},
    limits::MAX_ADDED_PEERS,
};

/// A bootnode that has been left is visited again after this long: it may be the only way across
/// a partition.
const RETURN_TIME: Duration = Duration::from_secs(600);
/// A bootnode is not left sooner than this, so that sync can ask it.
const LEAST_STAY: Duration = Duration::from_secs(10);

/// The peers that have told us their status.
type Joined = BTreeMap<PeerId, PeerInfo>;

/// The result of a task that has had to wait for the network.
pub(super) enum Lookup {
    Addresses(PeerAddress, Result<Vec<Multiaddr>, String>),
    /// Why this dial failed.
    Reason(ConnectionId, String),
}

pub(super) struct Bootnodes {
    us: PeerId,
    all: Vec<Bootnode>,
    pub(super) lookups: JoinSet<Lookup>,
    /// When a connection to our listener last failed in its handshake.
    pub(super) failed_inbound_at: Option<Instant>,
}

impl Bootnodes {
    pub(super) fn new(us: PeerId) -> Self {
        Self { us, all: Vec::new(), lookups: JoinSet::new(), failed_inbound_at: None }
    }

    pub(super) fn add(&mut self, address: PeerAddress, kind: Kind) -> Result<(), String> {
        let added_count = self.all.iter().filter(|known| known.kind == Kind::AddedPeer).count();
        if kind == Kind::AddedPeer && added_count == MAX_ADDED_PEERS {
            return Err(format!("{MAX_ADDED_PEERS} peers have been added already: drop one first"));
        }
        let Some(known) = self.all.iter_mut().find(|known| known.address == address) else {
            self.all.push(Bootnode::new(address, kind));
            return Ok(());
        };
        if kind == Kind::AddedPeer {
            known.kind = kind;
        }
        known.dial_at_once();
        Ok(())
    }

    /// Stops dialling the addresses that lead only to this peer, and says whether there were any.
    pub(super) fn remove(&mut self, peer: PeerId) -> bool {
        let count_before = self.all.len();
        self.all.retain(|bootnode| !bootnode.leads_only_to(peer));
        self.all.len() < count_before
    }

    /// Starts the rounds that are due. With `has_enough` peers it leaves the bootnodes, and gives
    /// the peers that it has left.
    pub(super) fn tick(&mut self, swarm: &mut Swarm<Behaviour>, has_enough: bool) -> Vec<PeerId> {
        let mut left = Vec::new();
        for bootnode in &mut self.all {
            let is_needed = bootnode.is_needed(has_enough);
            for (id, dial) in bootnode.dials.clone() {
                match dial {
                    Dial::HasOurId(at) => bootnode.resolve_own_id(id, at, self.failed_inbound_at),
                    Dial::Joined(peer, since) if !is_needed && since.elapsed() > LEAST_STAY => {
                        swarm.close_connection(id);
                        bootnode.end_dial(id, None);
                        left.push(peer);
                    }
                    _ => {}
                }
            }
            if !bootnode.dials.is_empty() {
                continue;
            }
            // Its peer may have dialled us, or the planner may have dialled it.
            if bootnode.peers.iter().any(|peer| swarm.is_connected(peer)) {
                continue;
            }
            let delay = if is_needed { Duration::ZERO } else { RETURN_TIME };
            if bootnode.next_round.is_some_and(|due| Instant::now() >= due + delay) {
                bootnode.next_round = None;
                let address = bootnode.address.clone();
                self.lookups.spawn(async move {
                    let resolved = resolve(&address).await;
                    Lookup::Addresses(address, resolved)
                });
            }
        }
        left
    }

    pub(super) fn on_lookup(&mut self, swarm: &mut Swarm<Behaviour>, lookup: Lookup) {
        match lookup {
            Lookup::Addresses(name, resolved) => self.dial_round(swarm, &name, resolved),
            Lookup::Reason(id, reason) => {
                if let Some(bootnode) = self.owner_of(id) {
                    bootnode.end_dial(id, Some(reason.into()));
                }
            }
        }
    }

    fn dial_round(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        name: &PeerAddress,
        resolved: Result<Vec<Multiaddr>, String>,
    ) {
        let Some(bootnode) = self.all.iter_mut().find(|bootnode| bootnode.address == *name) else {
            return;
        };
        bootnode.round_failure = None;
        let resolved = resolved.unwrap_or_else(|failure| {
            bootnode.round_failure = Some(failure.into());
            Vec::new()
        });
        let (own, mut addresses): (Vec<_>, Vec<_>) =
            resolved.into_iter().partition(|address| is_own(swarm, address));
        // A name that stood for this node may have been given to another.
        let names_us = peer_id_of(name.multiaddr()) == Some(self.us);
        if !addresses.is_empty() && !names_us {
            bootnode.is_us = false;
        }
        if !own.is_empty() {
            bootnode.note_self();
        }
        fastrand::shuffle(&mut addresses);
        addresses.truncate(DIALS_PER_NAME);
        bootnode.hosts = addresses.iter().filter_map(ip_of).collect();
        let dials: Vec<DialOpts> = addresses.into_iter().map(dial_to).collect();
        bootnode.dials = dials.iter().map(|dial| (dial.connection_id(), Dial::Dialling)).collect();
        bootnode.finish_round_if_over();
        for dial in dials {
            let id = dial.connection_id();
            swarm.behaviour_mut().gate.add_own_dial(id);
            if let Err(error) = swarm.dial(dial) {
                self.on_dial_failed(id, &error);
            }
        }
    }

    pub(super) fn on_dial_failed(&mut self, id: ConnectionId, error: &DialError) {
        let us = self.us;
        let Some(bootnode) = self.owner_of(id) else { return };
        let reason = probe::explain(error);
        if matches!(error, DialError::LocalPeerId { .. }) {
            bootnode.dials.insert(id, Dial::HasOurId(Instant::now()));
        } else if peer_id_of(bootnode.address.multiaddr()) == Some(us) {
            // Many routers do not lead their own public address back inside.
            bootnode.note_self();
            bootnode.end_dial(id, None);
        } else if let Some(socket) = failed_tcp_socket(error) {
            bootnode.dials.insert(id, Dial::Probing);
            self.lookups.spawn(async move {
                let better_reason = probe::what_answers(socket).await;
                Lookup::Reason(id, better_reason.unwrap_or(reason))
            });
        } else {
            bootnode.end_dial(id, Some(reason.into()));
        }
    }

    pub(super) fn on_connected(&mut self, id: ConnectionId, peer: PeerId) {
        if let Some(bootnode) = self.owner_of(id) {
            bootnode.dials.insert(id, Dial::Connected(peer));
        }
    }

    /// A peer on this host has told us its status, whichever of us has dialled.
    pub(super) fn on_joined(&mut self, peer: PeerId, host: Option<IpAddr>) {
        for bootnode in &mut self.all {
            let is_named = peer_id_of(bootnode.address.multiaddr()) == Some(peer);
            if bootnode.awaits_status_of(peer) || is_named || bootnode.peers.contains(&peer) {
                bootnode.mark_joined(peer);
            } else if bootnode.last_failure.is_some()
                && host.is_some_and(|host| bootnode.hosts.contains(&host))
            {
                // It may be this bootnode, whose peer id we have never learnt.
                bootnode.dial_at_once();
            }
        }
    }

    /// Notes why a peer that is about to be disconnected is of no use, and says whether it is a
    /// bootnode.
    pub(super) fn note_refusal(&mut self, peer: PeerId, reason: &Reason) -> bool {
        let mut is_bootnode = false;
        for bootnode in &mut self.all {
            if bootnode.awaits_status_of(peer) {
                bootnode.round_failure.get_or_insert_with(|| reason.clone());
                is_bootnode = true;
            }
        }
        is_bootnode
    }

    pub(super) fn on_closed(&mut self, id: ConnectionId) {
        let Some(bootnode) = self.owner_of(id) else { return };
        let closed_before_status = matches!(bootnode.dials[&id], Dial::Connected(_));
        // A close in the first two rounds may be chance, and is not reported. Nor is one if an
        // earlier round found a reason: this time the connection has probably closed before it.
        let is_unexplained =
            closed_before_status && bootnode.rounds > 1 && bootnode.last_failure.is_none();
        bootnode.end_dial(id, is_unexplained.then(|| probe::CLOSED_AT_ONCE.into()));
    }

    /// For each address that is needed and not joined, the sentence that says why.
    pub(super) fn errors(&self, has_enough: bool, joined: &Joined) -> Vec<String> {
        let needed = self.not_among(joined).filter(|bootnode| bootnode.is_needed(has_enough));
        // A full bootnode has done its job if its addresses have led to a peer.
        let has_served = |bootnode: &Bootnode| {
            let is_full = matches!(bootnode.last_failure, Some(Reason::NoFreeSlot));
            bootnode.kind == Kind::Bootnode && is_full && !joined.is_empty()
        };
        needed
            .filter(|bootnode| !has_served(bootnode))
            .filter_map(Bootnode::error_sentence)
            .collect()
    }

    /// How the search for a first peer stands, unless there is no bootnode but this node.
    pub(super) fn search(&self) -> Option<Search> {
        let others = self.all.iter().filter(|bootnode| !bootnode.is_us);
        let failures: Vec<&Option<Reason>> =
            others.map(|bootnode| &bootnode.last_failure).collect();
        if failures.is_empty() {
            None
        } else if failures
            .iter()
            .any(|failure| matches!(failure, Some(Reason::OtherNetwork { .. })))
        {
            Some(Search::OtherNetwork)
        } else if failures.iter().all(|failure| failure.is_some()) {
            Some(Search::Unreachable)
        } else {
            Some(Search::Connecting)
        }
    }

    /// Each address that is not joined, whether it is needed or not.
    pub(super) fn failed_dials(&self, joined: &Joined) -> impl Iterator<Item = FailedDial> {
        self.not_among(joined).filter_map(|bootnode| {
            let reason = bootnode.error_sentence()?;
            Some(FailedDial { address: bootnode.address.to_string(), reason, at_ms: unix_ms() })
        })
    }

    /// The bootnodes of which no peer has joined. A dial may fail while its peer is connected all
    /// the same, having dialled us.
    fn not_among(&self, joined: &Joined) -> impl Iterator<Item = &Bootnode> {
        let is_joined =
            |bootnode: &Bootnode| bootnode.peers.iter().any(|peer| joined.contains_key(peer));
        self.all.iter().filter(move |bootnode| !is_joined(bootnode))
    }

    fn owner_of(&mut self, id: ConnectionId) -> Option<&mut Bootnode> {
        self.all.iter_mut().find(|bootnode| bootnode.dials.contains_key(&id))
    }
}

/// Whether we listen at this address, or have been told or shown that others reach us there.
fn is_own(swarm: &Swarm<Behaviour>, address: &Multiaddr) -> bool {
    if peer_id_of(address).is_some_and(|peer| peer != *swarm.local_peer_id()) {
        return false;
    }
    let address = without_id(address.clone());
    swarm.listeners().chain(swarm.external_addresses()).any(|own| *own == address)
}

/// A TCP dial takes a new port. From the port that we listen on, a dial of our own address would
/// connect the socket to itself.
fn dial_to(address: Multiaddr) -> DialOpts {
    if is_quic(&address) {
        DialOpts::unknown_peer_id().address(address).build()
    } else {
        DialOpts::unknown_peer_id().address(address).allocate_new_port().build()
    }
}

/// Where a dial has failed, if it was over TCP.
fn failed_tcp_socket(error: &DialError) -> Option<SocketAddr> {
    let DialError::Transport(errors) = error else { return None };
    let (address, _) = errors.first()?;
    let Protocol::Tcp(port) = address.iter().nth(1)? else { return None };
    Some(SocketAddr::new(ip_of(address)?, port))
}
