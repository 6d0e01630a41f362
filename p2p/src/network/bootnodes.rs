//! Joining through bootnodes and staying with added peers, and saying once why one is not joined.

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

use super::{behaviour::Behaviour, probe, resolve::resolve};
use crate::{
    PeerAddress,
    address::{ip_of, is_quic},
    limits::MAX_ADDED_PEERS,
    planner::wait_ms,
};

/// If we dialled ourselves, our listener has seen that fail within this time of our dialler.
const ECHO_TIME: Duration = Duration::from_secs(1);
/// Reasons remembered for one bootnode. Past that, a reason may be logged again.
const MAX_SAID: usize = 16;
/// Of a name's addresses, this many are dialled at once.
const DIALS_PER_NAME: usize = 4;
/// A bootnode that has been left is visited again after this long: it may be the only way across
/// a partition.
const RETURN_TIME: Duration = Duration::from_secs(600);
/// It is not left sooner than this, so that sync can ask it.
const LEAST_STAY: Duration = Duration::from_secs(10);

/// One dial of one of a bootnode's addresses.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Dialling,
    /// It has not told us its tip yet.
    Connected(PeerId),
    Joined(PeerId, Instant),
    /// It answered with our own peer id, at this time.
    Twin(Instant),
    /// The dial has failed, and we are looking at what is there.
    Probing,
}

struct Bootnode {
    address: PeerAddress,
    /// It was added at run time, and is never left.
    is_added: bool,
    /// Those of the present round. The next begins when all have ended.
    links: BTreeMap<ConnectionId, Link>,
    /// `None` while its name is being resolved.
    next_round: Option<Instant>,
    /// Who has answered there.
    peers: HashSet<PeerId>,
    rounds: u32,
    /// The best reason of this round for not being joined.
    reason: Option<String>,
    error: Option<String>,
    said: HashSet<String>,
}

/// The result of a step that has to wait.
pub(super) enum Found {
    Addresses(PeerAddress, Result<Vec<Multiaddr>, String>),
    Reason(ConnectionId, String),
}

#[derive(Default)]
pub(super) struct Bootnodes {
    all: Vec<Bootnode>,
    pub(super) finding: JoinSet<Found>,
    /// When a connection to our listener last failed in its handshake.
    pub(super) failed_inbound_at: Option<Instant>,
}

impl Bootnodes {
    pub(super) fn add(&mut self, address: PeerAddress, is_added: bool) -> Result<(), String> {
        if is_added
            && self.all.iter().filter(|bootnode| bootnode.is_added).count() == MAX_ADDED_PEERS
        {
            return Err(format!("{MAX_ADDED_PEERS} peers have been added already: drop one first"));
        }
        if let Some(known) = self.all.iter_mut().find(|bootnode| bootnode.address == address) {
            known.is_added |= is_added;
            known.next_round = known.next_round.map(|_| Instant::now());
            return Ok(());
        }
        let (links, peers, rounds, reason, error, said) = Default::default();
        self.all.push(Bootnode {
            address,
            is_added,
            links,
            next_round: Some(Instant::now()),
            peers,
            rounds,
            reason,
            error,
            said,
        });
        Ok(())
    }

    /// Stops dialling whatever leads to this peer alone. Says whether there was such a thing.
    pub(super) fn remove(&mut self, peer: PeerId) -> bool {
        let before = self.all.len();
        self.all.retain(|bootnode| {
            let is_named = bootnode.address.multiaddr().iter().last() == Some(Protocol::P2p(peer));
            !is_named && !bootnode.peers.iter().eq([&peer])
        });
        self.all.len() < before
    }

    /// Starts the rounds that are due. With `has_enough` it leaves the bootnodes, and returns their peers.
    pub(super) fn tick(&mut self, swarm: &mut Swarm<Behaviour>, has_enough: bool) -> Vec<PeerId> {
        let (now, mut left) = (Instant::now(), Vec::new());
        for bootnode in &mut self.all {
            for (id, link) in bootnode.links.clone() {
                match link {
                    Link::Twin(at)
                        if self.failed_inbound_at.is_some_and(|echo| echo + ECHO_TIME > at) =>
                    {
                        // A spec's bootnode runs with that spec too.
                        if bootnode.peers.insert(*swarm.local_peer_id()) {
                            tracing::info!("the bootnode {} is this node", bootnode.address);
                        }
                        bootnode.end(id, None);
                    }
                    Link::Twin(at) if at.elapsed() > ECHO_TIME => {
                        bootnode.end(id, Some(probe::TWIN.into()))
                    }
                    Link::Joined(peer, since)
                        if has_enough && !bootnode.is_added && since.elapsed() > LEAST_STAY =>
                    {
                        swarm.close_connection(id);
                        bootnode.end(id, None);
                        left.push(peer);
                    }
                    _ => {}
                }
            }
            let is_needed = bootnode.is_added || !has_enough;
            let is_connected = bootnode.peers.iter().any(|peer| swarm.is_connected(peer));
            if is_connected && bootnode.links.is_empty() && bootnode.reason.is_none() {
                bootnode.error = None;
            }
            let is_due = |due: &mut Instant| {
                now >= *due + if is_needed { Duration::ZERO } else { RETURN_TIME }
            };
            if bootnode.links.is_empty()
                && !is_connected
                && bootnode.next_round.take_if(is_due).is_some()
            {
                let address = bootnode.address.clone();
                self.finding.spawn(async move {
                    Found::Addresses(address.clone(), resolve(&address).await)
                });
            }
        }
        left
    }

    pub(super) fn found(&mut self, swarm: &mut Swarm<Behaviour>, found: Found) {
        let (name, addresses) = match found {
            Found::Addresses(name, addresses) => (name, addresses),
            Found::Reason(id, reason) => {
                return self.owners(id).for_each(|bootnode| bootnode.end(id, Some(reason.clone())));
            }
        };
        let Some(bootnode) = self.all.iter_mut().find(|bootnode| bootnode.address == name) else {
            return;
        };
        bootnode.reason = addresses.as_ref().err().cloned();
        let mut addresses = addresses.unwrap_or_default();
        fastrand::shuffle(&mut addresses);
        let dials = Vec::from_iter(addresses.into_iter().take(DIALS_PER_NAME).map(|address| {
            let (quic, dial) = (is_quic(&address), DialOpts::unknown_peer_id().address(address));
            if quic { dial.build() } else { dial.allocate_new_port().build() }
        }));
        bootnode.links = dials.iter().map(|dial| (dial.connection_id(), Link::Dialling)).collect();
        bootnode.finish_round();
        for dial in dials {
            let id = dial.connection_id();
            swarm.behaviour_mut().gate.exempt(id);
            if let Err(error) = swarm.dial(dial) {
                self.dial_failed(id, &error);
            }
        }
    }

    pub(super) fn dial_failed(&mut self, id: ConnectionId, error: &DialError) {
        let reason = probe::explain(error);
        let Some(bootnode) = self.all.iter_mut().find(|bootnode| bootnode.links.contains_key(&id))
        else {
            return;
        };
        match error {
            DialError::LocalPeerId { .. } => {
                _ = bootnode.links.insert(id, Link::Twin(Instant::now()))
            }
            DialError::Transport(errors)
                if let Some(socket) =
                    errors.first().and_then(|(address, _)| tcp_socket(address)) =>
            {
                bootnode.links.insert(id, Link::Probing);
                self.finding.spawn(async move {
                    Found::Reason(id, probe::what_answers(socket).await.unwrap_or(reason))
                });
            }
            _ => bootnode.end(id, Some(reason)),
        }
    }

    pub(super) fn connected(&mut self, id: ConnectionId, peer: PeerId) {
        self.owners(id).for_each(|bootnode| _ = bootnode.links.insert(id, Link::Connected(peer)));
    }

    pub(super) fn joined(&mut self, peer: PeerId) {
        for bootnode in &mut self.all {
            for link in bootnode.links.values_mut().filter(|link| **link == Link::Connected(peer)) {
                *link = Link::Joined(peer, Instant::now());
                // A seed's peers change, and only the latest are of use.
                if bootnode.peers.len() >= 4 * DIALS_PER_NAME {
                    bootnode.peers.clear();
                }
                bootnode.peers.insert(peer);
                (bootnode.rounds, bootnode.reason, bootnode.error) = (0, None, None);
                bootnode.said.clear();
            }
        }
    }

    /// Notes why a peer that is about to be disconnected is of no use. Says whether it is a bootnode.
    pub(super) fn refused(&mut self, peer: PeerId, reason: &str) -> bool {
        let mut is_bootnode = false;
        for bootnode in self
            .all
            .iter_mut()
            .filter(|bootnode| bootnode.links.values().any(|link| *link == Link::Connected(peer)))
        {
            bootnode.reason.get_or_insert_with(|| reason.into());
            is_bootnode = true;
        }
        is_bootnode
    }

    pub(super) fn closed(&mut self, id: ConnectionId) {
        for bootnode in self.owners(id) {
            // Once may be chance, and a true reason may have come too late this time.
            let is_unexplained = matches!(bootnode.links[&id], Link::Connected(_))
                && bootnode.rounds > 1
                && bootnode.error.is_none();
            bootnode.end(id, is_unexplained.then(|| probe::CLOSED_AT_ONCE.into()));
        }
    }

    /// Each address that is not joined, and the sentence that says why. With `has_enough`, only added ones.
    pub(super) fn errors(&self, has_enough: bool) -> impl Iterator<Item = (&PeerAddress, &String)> {
        let needed = self.all.iter().filter(move |bootnode| bootnode.is_added || !has_enough);
        needed.filter_map(|bootnode| Some((&bootnode.address, bootnode.error.as_ref()?)))
    }

    fn owners(&mut self, id: ConnectionId) -> impl Iterator<Item = &mut Bootnode> {
        self.all.iter_mut().filter(move |bootnode| bootnode.links.contains_key(&id))
    }
}

impl Bootnode {
    fn end(&mut self, id: ConnectionId, reason: Option<String>) {
        let is_joined = self.links.values().any(|link| matches!(link, Link::Joined(..)));
        self.links.remove(&id);
        self.reason = self.reason.take().or(reason).filter(|_| !is_joined);
        self.finish_round();
    }

    /// Once no link is left, says why, and plans the next round.
    fn finish_round(&mut self) {
        if !self.links.is_empty() {
            return;
        }
        self.next_round = Some(Instant::now() + Duration::from_millis(wait_ms(self.rounds) / 2));
        self.rounds += 1;
        let Some(reason) = &self.reason else { return };
        let kind =
            if self.is_added { "connect to the added peer" } else { "join through bootnode" };
        let error = format!("cannot {kind} {}: {reason}", self.address);
        if self.said.len() == MAX_SAID {
            self.said.clear();
        }
        if self.said.insert(error.clone()) {
            tracing::warn!("{error}; trying again");
        }
        self.error = Some(error);
    }
}

fn tcp_socket(address: &Multiaddr) -> Option<SocketAddr> {
    let Protocol::Tcp(port) = address.iter().nth(1)? else { return None };
    Some((ip_of(address)?, port).into())
}
