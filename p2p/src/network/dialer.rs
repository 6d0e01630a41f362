//! Whom to dial, and when: bootnodes, known peers and Kademlia's finds.

use std::{
    collections::HashMap,
    io,
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, Swarm,
    swarm::{ConnectionId, DialError, dial_opts::DialOpts},
};
use tokio::task::JoinSet;

use super::{
    Config,
    behaviour::Behaviour,
    book::{Book, wait_after},
};
use crate::{PeerAddress, address::is_quic, limits::TARGET_OUTBOUND};

const MAX_LOOKUP_INTERVAL: Duration = Duration::from_secs(60);
/// Dials to known peers that start in one tick.
const DIALS_PER_TICK: usize = 2;

struct Bootnode {
    address: PeerAddress,
    /// Who answered there last.
    peer: Option<PeerId>,
    attempts: u32,
    next_attempt: Instant,
    /// Each failure is logged once, however often it repeats.
    last_error: Option<String>,
}

pub(super) struct Dialer {
    pub(super) book: Book,
    bootnodes: Vec<Bootnode>,
    /// Name lookups, each with its bootnode's index.
    pub(super) resolving: JoinSet<(usize, io::Result<Vec<Multiaddr>>)>,
    dialling: HashMap<ConnectionId, usize>,
    lookup_interval: Duration,
    next_lookup: Instant,
}

impl Dialer {
    pub(super) fn new(config: &Config) -> Self {
        let now = Instant::now();
        let bootnode = |address: &PeerAddress| Bootnode {
            address: address.clone(),
            peer: None,
            attempts: 0,
            next_attempt: now,
            last_error: None,
        };
        Self {
            book: Book::from_saved(&config.known_peers),
            bootnodes: config.bootnodes.iter().map(bootnode).collect(),
            resolving: JoinSet::new(),
            dialling: HashMap::new(),
            lookup_interval: Duration::from_millis(250),
            next_lookup: now,
        }
    }

    pub(super) fn tick(&mut self, swarm: &mut Swarm<Behaviour>) {
        let now = Instant::now();
        if now >= self.next_lookup
            && let Some(discovery) = swarm.behaviour_mut().discovery.as_mut()
            && discovery.kademlia.kbuckets().next().is_some()
        {
            discovery.kademlia.get_closest_peers(PeerId::random());
            self.lookup_interval = MAX_LOOKUP_INTERVAL.min(2 * self.lookup_interval);
            self.next_lookup = now + self.lookup_interval;
        }

        // Bootnodes are dialled even when we have enough peers: one may be the only way across
        // a partition.
        for (index, bootnode) in self.bootnodes.iter_mut().enumerate() {
            let us = *swarm.local_peer_id();
            let connected = bootnode.peer.is_some_and(|it| it == us || swarm.is_connected(&it));
            if !connected && now >= bootnode.next_attempt {
                bootnode.next_attempt = now + wait_after(bootnode.attempts) / 2;
                bootnode.attempts += 1;
                let address = bootnode.address.clone();
                self.resolving.spawn(async move { (index, address.resolve().await) });
            }
        }

        let gate = &swarm.behaviour().gate;
        let dialling = swarm.network_info().connection_counters().num_pending_outgoing() as usize;
        let missing = TARGET_OUTBOUND.saturating_sub(gate.outbound() + dialling / 2);
        if missing > 0 {
            let wanted = |peer: &PeerId| !swarm.is_connected(peer);
            for (peer, addresses) in self.book.take_due(missing.min(DIALS_PER_TICK), wanted) {
                if let Err(error) = swarm.dial(DialOpts::peer_id(peer).addresses(addresses).build())
                {
                    tracing::debug!(%peer, %error, "cannot dial a known peer");
                }
            }
        }
    }

    pub(super) fn resolved(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        index: usize,
        addresses: io::Result<Vec<Multiaddr>>,
    ) {
        let addresses = match addresses {
            Ok(addresses) if !addresses.is_empty() => addresses,
            Ok(_) => return self.report(index, "its name has no such address".into()),
            Err(error) => return self.report(index, format!("its name does not resolve: {error}")),
        };
        // A name with several addresses gets each in turn.
        let address = addresses[self.bootnodes[index].attempts as usize % addresses.len()].clone();
        let quic = is_quic(&address);
        let dial = DialOpts::unknown_peer_id().address(address);
        let dial = if quic { dial.build() } else { dial.allocate_new_port().build() };
        let id = dial.connection_id();
        swarm.behaviour_mut().gate.exempt(id);
        self.dialling.insert(id, index);
        if let Err(error) = swarm.dial(dial) {
            self.failed(id, &error, *swarm.local_peer_id());
        }
    }

    pub(super) fn connected(&mut self, id: ConnectionId, peer: PeerId) {
        if let Some(index) = self.dialling.remove(&id) {
            self.bootnodes[index].peer = Some(peer);
        }
    }

    pub(super) fn failed(&mut self, id: ConnectionId, error: &DialError, us: PeerId) {
        let Some(index) = self.dialling.remove(&id) else { return };
        let reason = match error {
            // A spec's bootnode runs with that spec too.
            DialError::LocalPeerId { .. } => return self.bootnodes[index].peer = Some(us),
            DialError::WrongPeerId { obtained, .. } => format!("its peer id is {obtained}"),
            DialError::Transport(errors) => errors.first().map_or(String::new(), |it| cause(&it.1)),
            other => cause(other),
        };
        self.report(index, reason);
    }

    /// Notes that a peer is on our network, or why it is not. Says whether it is a bootnode.
    pub(super) fn identified(&mut self, peer: PeerId, refusal: Option<&str>) -> bool {
        let Some(index) = self.bootnodes.iter().position(|it| it.peer == Some(peer)) else {
            return false;
        };
        match refusal {
            Some(reason) => self.report(index, reason.into()),
            None => (self.bootnodes[index].attempts, self.bootnodes[index].last_error) = (0, None),
        }
        true
    }

    pub(super) fn bootnode_error(&self) -> Option<String> {
        self.bootnodes.iter().find_map(|bootnode| bootnode.last_error.clone())
    }

    fn report(&mut self, index: usize, reason: String) {
        let bootnode = &mut self.bootnodes[index];
        let error = format!("cannot join through bootnode {}: {reason}", bootnode.address);
        if bootnode.last_error.as_ref() != Some(&error) {
            tracing::warn!("{error}; trying again");
            bootnode.last_error = Some(error);
        }
    }
}

fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}
