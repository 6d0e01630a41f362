//! Joining through the bootnodes, and saying once why one is not joined.

use std::{
    collections::HashSet,
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, Swarm,
    multiaddr::Protocol,
    swarm::{ConnectionId, DialError, dial_opts::DialOpts},
};
use tokio::task::JoinSet;

use super::{behaviour::Behaviour, book::wait_after, probe};
use crate::{
    PeerAddress,
    address::{ip_of, is_quic},
};

/// If we dialled ourselves, our listener has seen that fail within this time of our dialler.
const ECHO_TIME: Duration = Duration::from_secs(1);
/// Reasons remembered for one bootnode. Past that, a reason may be logged again.
const MAX_SAID: usize = 16;

#[derive(PartialEq)]
enum State {
    /// It is dialled at this time.
    Waiting(Instant),
    /// Its name is being resolved, or a failure looked into.
    Busy,
    Dialling(ConnectionId),
    /// It has not told us its tip yet. `true` once we know why it never will.
    Connected(PeerId, bool),
    Joined(PeerId),
    /// It answered with our own peer id, at this time.
    Twin(Instant),
    /// A spec's bootnode runs with that spec too.
    Ourselves,
}

struct Bootnode {
    address: PeerAddress,
    state: State,
    attempts: u32,
    /// The last reason came from us, and may be one for which it drops us too.
    was_refused: bool,
    /// Why it is not joined.
    error: Option<String>,
    said: HashSet<String>,
}

/// The result of a step that has to wait.
pub(super) enum Found {
    Addresses(io::Result<Vec<Multiaddr>>),
    Reason(String),
}

pub(super) struct Bootnodes {
    all: Vec<Bootnode>,
    /// Each with its bootnode's index.
    pub(super) finding: JoinSet<(usize, Found)>,
    /// When a connection to our listener last failed in its handshake.
    pub(super) failed_inbound_at: Option<Instant>,
}

impl Bootnodes {
    pub(super) fn new(addresses: &[PeerAddress]) -> Self {
        let bootnode = |address: &PeerAddress| Bootnode {
            address: address.clone(),
            state: State::Waiting(Instant::now()),
            attempts: 0,
            was_refused: false,
            error: None,
            said: HashSet::new(),
        };
        Self {
            all: addresses.iter().map(bootnode).collect(),
            finding: JoinSet::new(),
            failed_inbound_at: None,
        }
    }

    /// Bootnodes are dialled even when we have enough peers: one may be the only way across a
    /// partition.
    pub(super) fn tick(&mut self) {
        for (index, bootnode) in self.all.iter_mut().enumerate() {
            match bootnode.state {
                State::Waiting(due) if Instant::now() >= due => {
                    bootnode.state = State::Busy;
                    let address = bootnode.address.clone();
                    self.finding.spawn(async move { (index, Found::Addresses(address.resolve().await)) });
                }
                State::Twin(at) if self.failed_inbound_at.is_some_and(|echo| echo + ECHO_TIME > at) => {
                    tracing::info!("the bootnode {} is this node", bootnode.address);
                    (bootnode.state, bootnode.error) = (State::Ourselves, None);
                }
                State::Twin(at) if at.elapsed() > ECHO_TIME => bootnode.fail(
                    "it has this node's peer id, as when a data folder is copied. Delete peer.key in the copy",
                ),
                _ => {}
            }
        }
    }

    pub(super) fn found(&mut self, swarm: &mut Swarm<Behaviour>, index: usize, found: Found) {
        let bootnode = &mut self.all[index];
        let addresses = match found {
            Found::Addresses(Ok(addresses)) if !addresses.is_empty() => addresses,
            Found::Addresses(Ok(_)) => return bootnode.fail("its name has no such address"),
            Found::Addresses(Err(error)) => {
                return bootnode.fail(&format!("its name does not resolve: {error}"));
            }
            Found::Reason(reason) => return bootnode.fail(&reason),
        };
        // A name with several addresses gets each in turn.
        let address = addresses[bootnode.attempts as usize % addresses.len()].clone();
        let quic = is_quic(&address);
        let dial = DialOpts::unknown_peer_id().address(address);
        let dial = if quic { dial.build() } else { dial.allocate_new_port().build() };
        let id = dial.connection_id();
        swarm.behaviour_mut().gate.exempt(id);
        bootnode.state = State::Dialling(id);
        if let Err(error) = swarm.dial(dial) {
            self.dial_failed(id, &error);
        }
    }

    pub(super) fn dial_failed(&mut self, id: ConnectionId, error: &DialError) {
        let Some(index) =
            self.all.iter().position(|bootnode| bootnode.state == State::Dialling(id))
        else {
            return;
        };
        let bootnode = &mut self.all[index];
        match error {
            DialError::LocalPeerId { .. } => bootnode.state = State::Twin(Instant::now()),
            DialError::WrongPeerId { obtained, .. } => {
                bootnode.fail(&format!("its peer id is {obtained}"))
            }
            DialError::Transport(errors) if !errors.is_empty() => {
                let (address, error) = &errors[0];
                let (reason, socket) = (cause(error), tcp_socket(address));
                bootnode.state = State::Busy;
                self.finding.spawn(async move {
                    let better = match socket {
                        Some(socket) => probe::what_answers(socket).await,
                        None => None,
                    };
                    (index, Found::Reason(better.unwrap_or(reason)))
                });
            }
            other => bootnode.fail(&cause(other)),
        }
    }

    /// `is_joined` if the peer has told us its tip on another connection.
    pub(super) fn connected(&mut self, id: ConnectionId, peer: PeerId, is_joined: bool) {
        for bootnode in self.all.iter_mut().filter(|bootnode| bootnode.state == State::Dialling(id))
        {
            bootnode.state = State::Connected(peer, false);
        }
        if is_joined {
            self.joined(peer);
        }
    }

    pub(super) fn joined(&mut self, peer: PeerId) {
        for bootnode in self.unjoined(peer) {
            (bootnode.state, bootnode.attempts, bootnode.error) = (State::Joined(peer), 0, None);
            bootnode.said.clear();
        }
    }

    /// Notes why a peer that we are about to disconnect is of no use. Says whether it is a bootnode.
    pub(super) fn refused(&mut self, peer: PeerId, reason: &str) -> bool {
        let explain = |bootnode: &mut Bootnode| {
            bootnode.report(reason);
            (bootnode.state, bootnode.was_refused) = (State::Connected(peer, true), true);
        };
        self.unjoined(peer).map(explain).count() > 0
    }

    pub(super) fn disconnected(&mut self, peer: PeerId) {
        for bootnode in &mut self.all {
            match bootnode.state {
                // The first time may be chance, or a true reason that came too late.
                State::Connected(who, false)
                    if who == peer && bootnode.attempts > 1 && !bootnode.was_refused =>
                {
                    bootnode.fail(probe::CLOSED_AT_ONCE)
                }
                State::Connected(who, _) | State::Joined(who) if who == peer => bootnode.retry(),
                _ => {}
            }
        }
    }

    pub(super) fn errors(&self) -> Vec<String> {
        self.all.iter().filter_map(|bootnode| bootnode.error.clone()).collect()
    }

    fn unjoined(&mut self, peer: PeerId) -> impl Iterator<Item = &mut Bootnode> {
        self.all.iter_mut().filter(move |bootnode| bootnode.state == State::Connected(peer, false))
    }
}

impl Bootnode {
    fn fail(&mut self, reason: &str) {
        self.was_refused = false;
        self.report(reason);
        self.retry();
    }

    fn retry(&mut self) {
        self.state = State::Waiting(Instant::now() + wait_after(self.attempts) / 2);
        self.attempts += 1;
    }

    fn report(&mut self, reason: &str) {
        let error = format!("cannot join through bootnode {}: {reason}", self.address);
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

fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}
