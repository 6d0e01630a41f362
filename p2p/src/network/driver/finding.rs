//! Trades addresses with peers, and carries out the planner's steps.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, identify, mdns,
    multiaddr::Protocol,
    request_response::{Event, Message},
    swarm::{
        ConnectionId, DialError,
        dial_opts::{DialOpts, PeerCondition},
    },
};

use super::{Driver, unix_ms};
use crate::{
    Scope,
    address::{is_circuit, may_dial, without_id},
    contacts::{Contact, Contacts},
    limits::MAX_PEER_ADDRESSES,
    network::{Ban, Config, FailedDial, Memory, probe},
    planner::{Planner, Step},
};

/// Between two requests for addresses. The wait doubles from the first to the second, and is the
/// last once every slot is taken.
const FIRST_ASKING: Duration = Duration::from_secs(1);
const HUNGRY_ASKING: Duration = Duration::from_secs(15);
const LAST_ASKING: Duration = Duration::from_secs(120);
/// A peer that we have left, or that is full, is not dialled for this long.
const REST: Duration = Duration::from_secs(600);
const FULL_REST: Duration = Duration::from_secs(60);
const MAX_FAILED_DIALS: usize = 64;
const FULL: &str = "it has no free slot, and has given addresses of other peers";

pub(super) struct Finding {
    pub(super) planner: Planner,
    is_on: bool,
    started: Instant,
    /// The planner's dials, and the connections that they have become.
    pub(super) dialling: HashMap<ConnectionId, Contact>,
    /// Newcomers without a slot, each with its address, and whether it has had its one answer.
    pub(super) guests: HashMap<ConnectionId, (Multiaddr, bool)>,
    /// The peers that have been identified, and whether each has the protocol for addresses.
    tellers: BTreeMap<PeerId, bool>,
    asking_interval: Duration,
    asked_at: Instant,
    pub(super) failed_dials: VecDeque<FailedDial>,
}

impl Finding {
    pub(super) fn new(config: &Config, memory: &Memory) -> Self {
        let mut by_peer = BTreeMap::<_, Vec<_>>::new();
        for mut address in config.known_peers.iter().cloned() {
            if let Some(Protocol::P2p(peer)) = address.pop() {
                by_peer.entry(peer).or_default().push(address);
            }
        }
        let mut planner = Planner::new(fastrand::u64(..));
        for (peer, addresses) in by_peer {
            planner.remember(
                (peer, addresses),
                memory.tried.contains(&peer),
                memory.anchors.contains(&peer),
            );
        }
        let (dialling, guests, tellers, failed_dials) = Default::default();
        let (started, is_on) = (Instant::now(), config.discovery);
        Self {
            planner,
            is_on,
            started,
            dialling,
            guests,
            tellers,
            asking_interval: FIRST_ASKING,
            asked_at: started,
            failed_dials,
        }
    }

    pub(super) fn known_peers(&self) -> Vec<Multiaddr> {
        let with_ids = |((peer, addresses), _): (Contact, bool)| {
            addresses.into_iter().map(move |address| address.with(Protocol::P2p(peer)))
        };
        self.planner.saved().flat_map(with_ids).collect()
    }

    pub(super) fn left(&mut self, peer: &PeerId) {
        self.planner.ended(peer);
        self.tellers.remove(peer);
    }

    /// Keeps away from a peer that we have chosen to leave.
    pub(super) fn shun(&mut self, peer: &PeerId) {
        self.planner.rest(peer, self.now_ms() + REST.as_millis() as u64);
    }

    fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    fn note_failure(&mut self, peer: PeerId, address: &Multiaddr, reason: String) {
        let address = without_id(address.clone()).with(Protocol::P2p(peer)).to_string();
        tracing::debug!(%address, "a dial failed: {reason}");
        self.failed_dials.retain(|failed| failed.address != address);
        self.failed_dials.drain(..self.failed_dials.len().saturating_sub(MAX_FAILED_DIALS - 1));
        self.failed_dials.push_back(FailedDial { address, reason, at_ms: unix_ms() });
    }
}

impl Driver {
    pub(super) fn tend_finding(&mut self) {
        for left in self.bootnodes.tick(&mut self.swarm, self.finding.planner.has_enough()) {
            self.finding.shun(&left);
        }
        let (swarm, now_ms) = (&self.swarm, self.finding.now_ms());
        let is_free = |peer: &PeerId| {
            peer != swarm.local_peer_id()
                && !swarm.is_connected(peer)
                && !swarm.behaviour().gate.bans.cover(Some(*peer), None)
        };
        for step in self.finding.planner.tick(now_ms, is_free) {
            match step {
                Step::Dial(contact) => self.dial(contact),
                Step::Leave(peer) => self.disconnect(peer),
            }
        }
        let finding = &mut self.finding;
        let interval =
            if finding.planner.wants_more() { finding.asking_interval } else { LAST_ASKING };
        if finding.asked_at.elapsed() >= interval
            && let Some(teller) = fastrand::choice(finding.tellers.keys()).copied()
        {
            (finding.asked_at, finding.asking_interval) =
                (Instant::now(), HUNGRY_ASKING.min(2 * finding.asking_interval));
            self.ask_for_contacts(teller);
        }
    }

    fn dial(&mut self, (peer, addresses): Contact) {
        let dial = DialOpts::peer_id(peer).addresses(addresses.clone()).build();
        let id = dial.connection_id();
        self.swarm.behaviour_mut().gate.exempt(id);
        self.finding.dialling.insert(id, (peer, addresses));
        if let Err(error) = self.swarm.dial(dial) {
            self.on_dial_failed(id, &error);
        }
    }

    pub(super) fn on_dial_failed(&mut self, id: ConnectionId, error: &DialError) {
        self.bootnodes.dial_failed(id, error);
        let Some((peer, addresses)) = self.finding.dialling.remove(&id) else { return };
        self.finding.planner.ended(&peer);
        self.finding.note_failure(peer, &addresses[0], probe::explain(error));
    }

    /// A peer has told us its tip.
    pub(super) fn on_joined(&mut self, id: PeerId) {
        self.bootnodes.joined(id);
        if let Some(peer) = self.peers.get(&id).filter(|_| self.finding.is_on) {
            let dialled = peer.outbound.then(|| without_id(peer.address.clone()));
            self.finding.planner.joined(id, dialled.as_ref());
        }
    }

    /// Takes the addresses that a peer gives as its own, and asks one that we dialled for more.
    pub(super) fn meet(&mut self, id: PeerId, info: identify::Info) {
        let Some(peer) = self.peers.get(&id).filter(|_| self.finding.is_on) else { return };
        let mut addresses = Vec::from_iter(
            (peer.outbound && !is_circuit(&peer.address)).then(|| without_id(peer.address.clone())),
        );
        for address in info.listen_addrs.into_iter().take(64).map(without_id) {
            if may_dial(Scope::of(&peer.address), &address) && !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        let direct: Vec<_> =
            addresses.iter().filter(|address| !is_circuit(address)).cloned().collect();
        if let Some(kademlia) =
            self.swarm.behaviour_mut().kademlia.as_mut().filter(|_| !direct.is_empty())
        {
            kademlia.record(&id, &direct);
        }
        self.finding.planner.meet((id, addresses), &peer.address);
        let has_protocol = info.protocols.iter().any(|name| name.as_ref().ends_with("/contacts"));
        let is_new = self.finding.tellers.insert(id, has_protocol).is_none();
        let (is_outbound, is_relayed) = (peer.outbound, is_circuit(&peer.address));
        if is_new && is_outbound {
            self.ask_for_contacts(id);
        }
        if is_new && is_relayed {
            self.bypass_relay(id, direct);
        }
    }

    /// Hole punching tries only the ports that a peer dials from, and its router may forward another.
    fn bypass_relay(&mut self, id: PeerId, mut addresses: Vec<Multiaddr>) {
        addresses.truncate(MAX_PEER_ADDRESSES);
        if !addresses.is_empty() {
            let dial = DialOpts::peer_id(id).condition(PeerCondition::Always).addresses(addresses);
            // If it fails, the circuit stays.
            self.swarm.dial(dial.build()).ok();
        }
    }

    /// Without this, a bootnode whose slots are all held by unreachable peers would have nobody to name.
    pub(super) fn meet_guest(
        &mut self,
        connection: ConnectionId,
        id: PeerId,
        info: identify::Info,
    ) {
        if let Some((from, _)) = self.finding.guests.get(&connection)
            && self.finding.is_on
            && info.protocol_version == self.network_name
        {
            self.finding
                .planner
                .meet((id, info.listen_addrs.into_iter().take(64).map(without_id).collect()), from);
        }
    }

    fn ask_for_contacts(&mut self, peer: PeerId) {
        let behaviour = self.swarm.behaviour_mut();
        if self.finding.tellers.get(&peer) == Some(&true) {
            behaviour.contacts.send_request(&peer, Vec::new());
        } else if let Some(kademlia) = behaviour.kademlia.as_mut() {
            kademlia.look_around(peer);
        }
    }

    pub(super) fn hear(&mut self, teller: PeerId, contacts: Vec<Contact>) {
        let (Some(teller), us) = (self.peers.get(&teller), self.peer_id()) else { return };
        for contact in contacts.into_iter().filter(|(peer, _)| *peer != us) {
            self.finding.planner.hear(contact, &teller.address);
        }
    }

    pub(super) fn on_contacts_event(&mut self, event: Event<Vec<u8>, Vec<u8>>) {
        let Event::Message { peer, connection_id, message } = event else { return };
        match message {
            Message::Request { channel, .. } => {
                let guest = self.finding.guests.get_mut(&connection_id);
                let guest = guest.and_then(|(address, is_answered)| {
                    (!std::mem::replace(is_answered, true)).then(|| address.clone())
                });
                let is_full = guest.is_some();
                let asker = guest.or_else(|| {
                    let asker = self.peers.get_mut(&peer)?;
                    asker.allowance.addresses.take(1, Instant::now()).then(|| asker.address.clone())
                });
                let Some(asker) = asker else { return self.on_excess(peer) };
                let peers = self.finding.planner.contacts_for(Scope::of(&asker));
                self.swarm
                    .behaviour_mut()
                    .contacts
                    .send_response(channel, Contacts { is_full, peers }.encode())
                    .ok();
            }
            Message::Response { response, .. } => match Contacts::decode(&response) {
                Ok(Contacts { is_full, peers }) => {
                    self.hear(peer, peers);
                    if is_full {
                        self.leave_full(peer);
                    }
                }
                Err(error) => self.ban(Ban::for_breaking(peer, &error)),
            },
        }
    }

    fn leave_full(&mut self, id: PeerId) {
        if !self.bootnodes.refused(id, FULL)
            && let Some(peer) = self.peers.get(&id)
        {
            self.finding.note_failure(id, &peer.address, FULL.into());
        }
        self.finding.planner.turned_away(&id, self.finding.now_ms() + FULL_REST.as_millis() as u64);
        self.disconnect(id);
    }

    pub(super) fn on_mdns(&mut self, event: mdns::Event) {
        let mdns::Event::Discovered(found) = event else { return };
        for (peer, address) in
            found.into_iter().filter(|(_, address)| Scope::of(address) == Some(Scope::Private))
        {
            self.finding.planner.hear((peer, vec![without_id(address.clone())]), &address);
        }
    }
}
