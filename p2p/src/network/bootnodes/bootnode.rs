//! One bootnode or added peer: the dials of its present round, and why it is not joined.

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    time::{Duration, Instant},
};

use libp2p::{PeerId, multiaddr::Protocol, swarm::ConnectionId};

use crate::{
    address::{PeerAddress, peer_id_of},
    discovery::retry_wait_ms,
    network::probe::{Reason, SAME_PEER_ID},
};

/// When we dial ourselves, our listener sees a failed handshake within this time of our dialler.
const SELF_DIAL_TIME: Duration = Duration::from_secs(1);
/// Logged errors that are remembered for one bootnode. Past that, one may be logged again.
const MAX_LOGGED: usize = 16;
/// Of a name's addresses, this many are dialled at once.
pub(super) const DIALS_PER_NAME: usize = 4;
/// Peers that are remembered for one name. A seed's peers change, and only the latest are of use.
const MAX_PEERS_PER_NAME: usize = 4 * DIALS_PER_NAME;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// It was given at the start, and is left once the node has other peers.
    Bootnode,
    /// The operator added it at run time, and it is never left.
    AddedPeer,
}

/// One dial of one of a bootnode's addresses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dial {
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

pub(super) struct Bootnode {
    pub(super) address: PeerAddress,
    pub(super) kind: Kind,
    /// The dials of the present round.
    pub(super) dials: BTreeMap<ConnectionId, Dial>,
    /// `None` from the start of a round until its end.
    pub(super) next_round: Option<Instant>,
    /// The peers that have answered there.
    pub(super) peers: HashSet<PeerId>,
    /// Rounds since it was last joined.
    pub(super) rounds: u32,
    /// The first reason in this round for not being joined.
    pub(super) round_failure: Option<Reason>,
    /// Why the last round failed, unless its peer has joined since.
    pub(super) last_failure: Option<Reason>,
    /// The hosts that the last round dialled.
    pub(super) hosts: Vec<IpAddr>,
    /// It is one host, and that is this node.
    pub(super) is_us: bool,
    logged: HashSet<String>,
}

impl Bootnode {
    pub(super) fn new(address: PeerAddress, kind: Kind) -> Self {
        Self {
            address,
            kind,
            dials: BTreeMap::new(),
            next_round: Some(Instant::now()),
            peers: HashSet::new(),
            rounds: 0,
            round_failure: None,
            last_failure: None,
            hosts: Vec::new(),
            is_us: false,
            logged: HashSet::new(),
        }
    }

    pub(super) fn is_needed(&self, has_enough: bool) -> bool {
        self.kind == Kind::AddedPeer || !has_enough
    }

    /// Has the next round begin at once, unless one is under way.
    pub(super) fn dial_at_once(&mut self) {
        if let Some(next_round) = &mut self.next_round {
            *next_round = Instant::now();
        }
    }

    pub(super) fn error_sentence(&self) -> Option<String> {
        let action = match self.kind {
            Kind::Bootnode => "join through bootnode",
            Kind::AddedPeer => "connect to the added peer",
        };
        Some(format!("cannot {action} {}: {}", self.address, self.last_failure.as_ref()?))
    }

    pub(super) fn leads_only_to(&self, peer: PeerId) -> bool {
        let is_named = peer_id_of(self.address.multiaddr()) == Some(peer);
        is_named || (self.peers.len() == 1 && self.peers.contains(&peer))
    }

    pub(super) fn awaits_status_of(&self, peer: PeerId) -> bool {
        self.dials.values().any(|dial| *dial == Dial::Connected(peer))
    }

    pub(super) fn mark_joined(&mut self, peer: PeerId) {
        for dial in self.dials.values_mut() {
            if *dial == Dial::Connected(peer) {
                *dial = Dial::Joined(peer, Instant::now());
            }
        }
        if self.peers.len() >= MAX_PEERS_PER_NAME {
            self.peers.clear();
        }
        self.peers.insert(peer);
        self.rounds = 0;
        self.round_failure = None;
        self.last_failure = None;
        self.logged.clear();
    }

    /// Decides whether a dial that met our own peer id at `met_at` has reached this node, or one
    /// with a copy of our key. Only in the first case does a handshake fail at our listener too.
    pub(super) fn resolve_own_id(
        &mut self,
        id: ConnectionId,
        met_at: Instant,
        failed_inbound_at: Option<Instant>,
    ) {
        if failed_inbound_at.is_some_and(|failed_at| failed_at + SELF_DIAL_TIME > met_at) {
            self.note_self();
            self.end_dial(id, None);
        } else if met_at.elapsed() > SELF_DIAL_TIME {
            self.is_us = false;
            self.end_dial(id, Some(SAME_PEER_ID.into()));
        }
    }

    /// One of its addresses leads to this node. Its others are then no error if they fail, as when
    /// a name has an IPv6 address on which we do not listen. A seed stands for many nodes, though.
    pub(super) fn note_self(&mut self) {
        let is_seed = matches!(self.address.multiaddr().iter().next(), Some(Protocol::Dnsaddr(_)));
        if is_seed {
            return;
        }
        self.is_us = true;
        self.last_failure = None;
        let line = format!("the bootnode {} is this node", self.address);
        if self.note_logged(&line) {
            tracing::info!("{line}");
        }
    }

    /// Notes a line for the log, and says whether it has not been there before.
    fn note_logged(&mut self, line: &str) -> bool {
        if self.logged.len() == MAX_LOGGED {
            self.logged.clear();
        }
        self.logged.insert(line.into())
    }

    pub(super) fn end_dial(&mut self, id: ConnectionId, reason: Option<Reason>) {
        let is_joined = self.dials.values().any(|dial| matches!(dial, Dial::Joined(..)));
        self.dials.remove(&id);
        if is_joined {
            self.round_failure = None;
        } else if self.round_failure.is_none() {
            self.round_failure = reason;
        }
        self.finish_round_if_over();
    }

    /// Once no dial is left, plans the next round, and logs why this one failed unless it has
    /// before.
    pub(super) fn finish_round_if_over(&mut self) {
        if !self.dials.is_empty() {
            return;
        }
        let wait = Duration::from_millis(retry_wait_ms(self.rounds) / 2);
        self.next_round = Some(Instant::now() + wait);
        self.rounds += 1;
        if self.is_us || self.round_failure.is_none() {
            return;
        }
        self.last_failure.clone_from(&self.round_failure);
        let Some(error) = self.error_sentence() else { return };
        if !self.note_logged(&error) {
            return;
        }
        match self.last_failure {
            // Trying again will not help.
            Some(Reason::OtherNetwork { .. }) => tracing::warn!("{error}"),
            _ => tracing::warn!("{error}; trying again"),
        }
    }
}
