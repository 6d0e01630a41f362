//! Joins the network through bootnodes, stays with added peers, and says why one is not joined.
//!
//! A bootnode is dialled in *rounds*. Each round resolves its name and dials some of its addresses,
//! and the next round is planned when all of those connections have ended. A node leaves its
//! bootnodes once it has other peers, so that their slots are free for the next to join.

use std::{
    collections::{BTreeMap, HashSet},
    net::SocketAddr,
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, Swarm,
    multiaddr::Protocol,
    swarm::{ConnectionId, DialError, dial_opts::DialOpts},
};
use tokio::task::JoinSet;

use super::{behaviour::Behaviour, clock::unix_ms, info::FailedDial, probe, resolve::resolve};
use crate::{
    address::{PeerAddress, ip_of, is_quic, peer_id_of},
    discovery::retry_wait_ms,
    limits::MAX_ADDED_PEERS,
};

/// When we dial ourselves, our listener sees a failed handshake within this time of our dialler.
const SELF_DIAL_TIME: Duration = Duration::from_secs(1);
/// Logged errors that are remembered for one bootnode. Past that, one may be logged again.
const MAX_LOGGED: usize = 16;
/// Of a name's addresses, this many are dialled at once.
const DIALS_PER_NAME: usize = 4;
/// Peers that are remembered for one name. A seed's peers change, and only the latest are of use.
const MAX_PEERS_PER_NAME: usize = 4 * DIALS_PER_NAME;
/// A bootnode that has been left is visited again after this long: it may be the only way across
/// a partition.
const RETURN_TIME: Duration = Duration::from_secs(600);
/// A bootnode is not left sooner than this, so that sync can ask it.
const LEAST_STAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// It was given at the start, and is left once the node has other peers.
    Bootnode,
    /// The operator added it at run time, and it is never left.
    AddedPeer,
}

/// One dial of one of a bootnode's addresses.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Dialling,
    /// It has not told us its status yet.
    Connected(PeerId),
    /// It told us its status at this time.
    Joined(PeerId, Instant),
    /// It answered with our own peer id at this time. It is this node, or has a copy of our key.
    HasOurId(Instant),
    /// The dial has failed, and we are looking at what is there.
    Probing,
}

struct Bootnode {
    address: PeerAddress,
    kind: Kind,
    /// The dials of the present round.
    links: BTreeMap<ConnectionId, Link>,
    /// `None` from the start of a round until its end.
    next_round: Option<Instant>,
    /// The peers that have answered there.
    peers: HashSet<PeerId>,
    /// Rounds since it was last joined.
    rounds: u32,
    /// The first reason in this round for not being joined.
    reason: Option<String>,
    /// The sentence that says why the last round failed.
    error: Option<String>,
    logged: HashSet<String>,
}

/// The result of a task that has had to wait for the network.
pub(super) enum Lookup {
    Addresses(PeerAddress, Result<Vec<Multiaddr>, String>),
    /// Why this dial failed.
    Reason(ConnectionId, String),
}

#[derive(Default)]
pub(super) struct Bootnodes {
    all: Vec<Bootnode>,
    pub(super) lookups: JoinSet<Lookup>,
    /// When a connection to our listener last failed in its handshake.
    pub(super) failed_inbound_at: Option<Instant>,
}

impl Bootnodes {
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
        if let Some(next_round) = &mut known.next_round {
            *next_round = Instant::now();
        }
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
            for (id, link) in bootnode.links.clone() {
                match link {
                    Link::HasOurId(at) => {
                        let was_self_dial = self
                            .failed_inbound_at
                            .is_some_and(|failed| failed + SELF_DIAL_TIME > at);
                        if was_self_dial {
                            bootnode.end_self_dial(id, *swarm.local_peer_id());
                        } else if at.elapsed() > SELF_DIAL_TIME {
                            bootnode.end_link(id, Some(probe::SAME_PEER_ID.into()));
                        }
                    }
                    Link::Joined(peer, since) if !is_needed && since.elapsed() > LEAST_STAY => {
                        swarm.close_connection(id);
                        bootnode.end_link(id, None);
                        left.push(peer);
                    }
                    _ => {}
                }
            }
            if !bootnode.links.is_empty() {
                continue;
            }
            // Its peer may have dialled us, or the planner may have dialled it.
            if bootnode.peers.iter().any(|peer| swarm.is_connected(peer)) {
                if bootnode.reason.is_none() {
                    bootnode.error = None;
                }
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
                    bootnode.end_link(id, Some(reason));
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
        bootnode.reason = resolved.as_ref().err().cloned();
        let mut addresses = resolved.unwrap_or_default();
        fastrand::shuffle(&mut addresses);
        let dials: Vec<DialOpts> =
            addresses.into_iter().take(DIALS_PER_NAME).map(dial_to).collect();
        bootnode.links = dials.iter().map(|dial| (dial.connection_id(), Link::Dialling)).collect();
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
        let Some(bootnode) = self.owner_of(id) else { return };
        let reason = probe::explain(error);
        if matches!(error, DialError::LocalPeerId { .. }) {
            bootnode.links.insert(id, Link::HasOurId(Instant::now()));
        } else if let Some(socket) = failed_tcp_socket(error) {
            bootnode.links.insert(id, Link::Probing);
            self.lookups.spawn(async move {
                let better_reason = probe::what_answers(socket).await;
                Lookup::Reason(id, better_reason.unwrap_or(reason))
            });
        } else {
            bootnode.end_link(id, Some(reason));
        }
    }

    pub(super) fn on_connected(&mut self, id: ConnectionId, peer: PeerId) {
        if let Some(bootnode) = self.owner_of(id) {
            bootnode.links.insert(id, Link::Connected(peer));
        }
    }

    /// A peer has told us its status.
    pub(super) fn on_joined(&mut self, peer: PeerId) {
        for bootnode in &mut self.all {
            if bootnode.awaits_status_of(peer) {
                bootnode.mark_joined(peer);
            }
        }
    }

    /// Notes why a peer that is about to be disconnected is of no use, and says whether it is a
    /// bootnode.
    pub(super) fn note_refusal(&mut self, peer: PeerId, reason: &str) -> bool {
        let mut is_bootnode = false;
        for bootnode in &mut self.all {
            if bootnode.awaits_status_of(peer) {
                bootnode.reason.get_or_insert_with(|| reason.into());
                is_bootnode = true;
            }
        }
        is_bootnode
    }

    pub(super) fn on_closed(&mut self, id: ConnectionId) {
        let Some(bootnode) = self.owner_of(id) else { return };
        let closed_before_status = matches!(bootnode.links[&id], Link::Connected(_));
        // The first times may be chance. And an earlier round's error is likely to be the true
        // reason, which has only come too late this time.
        let is_unexplained =
            closed_before_status && bootnode.rounds > 1 && bootnode.error.is_none();
        bootnode.end_link(id, is_unexplained.then(|| probe::CLOSED_AT_ONCE.into()));
    }

    /// For each address that is needed and not joined, the sentence that says why.
    pub(super) fn errors(&self, has_enough: bool) -> Vec<String> {
        let needed = self.all.iter().filter(|bootnode| bootnode.is_needed(has_enough));
        needed.filter_map(|bootnode| bootnode.error.clone()).collect()
    }

    /// Each address that is not joined, whether it is needed or not.
    pub(super) fn failed_dials(&self) -> impl Iterator<Item = FailedDial> {
        self.all.iter().filter_map(|bootnode| {
            let reason = bootnode.error.clone()?;
            Some(FailedDial { address: bootnode.address.to_string(), reason, at_ms: unix_ms() })
        })
    }

    fn owner_of(&mut self, id: ConnectionId) -> Option<&mut Bootnode> {
        self.all.iter_mut().find(|bootnode| bootnode.links.contains_key(&id))
    }
}

impl Bootnode {
    fn new(address: PeerAddress, kind: Kind) -> Self {
        Self {
            address,
            kind,
            links: BTreeMap::new(),
            next_round: Some(Instant::now()),
            peers: HashSet::new(),
            rounds: 0,
            reason: None,
            error: None,
            logged: HashSet::new(),
        }
    }

    fn is_needed(&self, has_enough: bool) -> bool {
        self.kind == Kind::AddedPeer || !has_enough
    }

    fn leads_only_to(&self, peer: PeerId) -> bool {
        let is_named = peer_id_of(self.address.multiaddr()) == Some(peer);
        is_named || (self.peers.len() == 1 && self.peers.contains(&peer))
    }

    fn awaits_status_of(&self, peer: PeerId) -> bool {
        self.links.values().any(|link| *link == Link::Connected(peer))
    }

    fn mark_joined(&mut self, peer: PeerId) {
        for link in self.links.values_mut() {
            if *link == Link::Connected(peer) {
                *link = Link::Joined(peer, Instant::now());
            }
        }
        if self.peers.len() >= MAX_PEERS_PER_NAME {
            self.peers.clear();
        }
        self.peers.insert(peer);
        self.rounds = 0;
        self.reason = None;
        self.error = None;
        self.logged.clear();
    }

    /// This is no error, because the bootnode that a spec names runs with that spec too.
    fn end_self_dial(&mut self, id: ConnectionId, us: PeerId) {
        let is_news = self.peers.insert(us);
        if is_news {
            tracing::info!("the bootnode {} is this node", self.address);
        }
        self.end_link(id, None);
    }

    fn end_link(&mut self, id: ConnectionId, reason: Option<String>) {
        let is_joined = self.links.values().any(|link| matches!(link, Link::Joined(..)));
        self.links.remove(&id);
        if is_joined {
            self.reason = None;
        } else if self.reason.is_none() {
            self.reason = reason;
        }
        self.finish_round_if_over();
    }

    /// Once no link is left, plans the next round, and logs why this one failed unless it has
    /// before.
    fn finish_round_if_over(&mut self) {
        if !self.links.is_empty() {
            return;
        }
        let wait = Duration::from_millis(retry_wait_ms(self.rounds) / 2);
        self.next_round = Some(Instant::now() + wait);
        self.rounds += 1;
        let Some(reason) = &self.reason else { return };
        let action = match self.kind {
            Kind::Bootnode => "join through bootnode",
            Kind::AddedPeer => "connect to the added peer",
        };
        let error = format!("cannot {action} {}: {reason}", self.address);
        if self.logged.len() == MAX_LOGGED {
            self.logged.clear();
        }
        if self.logged.insert(error.clone()) {
            tracing::warn!("{error}; trying again");
        }
        self.error = Some(error);
    }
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
