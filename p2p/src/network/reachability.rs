//! Finds out at which addresses others can dial us, and takes relays if there is none.
//!
//! A peer could name a false address for us to advertise. So we advertise only what the operator
//! has given, and public addresses at which AutoNAT reports that a peer has dialled us back.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, StreamProtocol, Swarm,
    autonat::{self, NatStatus},
    core::transport::ListenerId,
    multiaddr::Protocol,
    relay, upnp,
};
use tokio::task::JoinSet;

use super::{
    behaviour::Behaviour, info::Reach, listed::Listed, peer::Peer, probe::cause, resolve::resolve,
};
use crate::address::{PeerAddress, Scope, ip_of, is_circuit, port_of, without_id};

/// How often the names in `--external-address` are looked up.
const RESOLVE_INTERVAL: Duration = Duration::from_secs(20);
/// A node that cannot be dialled listens through this many relays.
const WANTED_RELAYS: usize = 2;
/// A relay that has refused or dropped us is not asked again for this long.
const RELAY_RETRY: Duration = Duration::from_secs(60);
/// After this many different warnings, no more are logged.
const MAX_WARNINGS: usize = 256;

/// A connected peer that offers to relay.
struct Relay {
    address: Multiaddr,
    /// Our listener through it, once we have asked for one.
    listener: Option<ListenerId>,
    has_accepted: bool,
    not_before: Instant,
}

impl Relay {
    /// The way through it, if its peer id is `id`.
    fn circuit(&self, id: PeerId) -> Multiaddr {
        self.address.clone().with(Protocol::P2p(id)).with(Protocol::P2pCircuit)
    }
}

pub(super) struct Reachability {
    /// Where the operator says that we are.
    given: Vec<PeerAddress>,
    /// What those addresses stand for now.
    resolved: Vec<Multiaddr>,
    pub(super) lookups: JoinSet<Result<Vec<Multiaddr>, String>>,
    next_lookup: Instant,
    warned: HashSet<String>,
    /// Where peers have last dialled us back, by IP version.
    confirmed_ipv4: Option<Multiaddr>,
    confirmed_ipv6: Option<Multiaddr>,
    is_behind_nat: bool,
    /// What the swarm has been told of all these addresses.
    advertised: Vec<Multiaddr>,
    relays: BTreeMap<PeerId, Relay>,
    pub(super) listed: Listed,
}

impl Reachability {
    pub(super) fn new(given: Vec<PeerAddress>) -> Self {
        Self {
            given,
            resolved: Vec::new(),
            lookups: JoinSet::new(),
            next_lookup: Instant::now(),
            warned: HashSet::new(),
            confirmed_ipv4: None,
            confirmed_ipv6: None,
            is_behind_nat: false,
            advertised: Vec::new(),
            relays: BTreeMap::new(),
            listed: Listed::default(),
        }
    }

    pub(super) fn reach(&self) -> Reach {
        if self.is_behind_nat {
            let has_relay = self.relays.values().any(|relay| relay.has_accepted);
            if has_relay { Reach::Relayed } else { Reach::Unreachable }
        } else if self.confirmed().next().is_some() {
            Reach::Direct
        } else {
            Reach::Unknown
        }
    }

    fn confirmed(&self) -> impl Iterator<Item = &Multiaddr> {
        self.confirmed_ipv4.iter().chain(&self.confirmed_ipv6)
    }

    /// Where others can dial us, each ending in our peer id. The operator's addresses come first.
    pub(super) fn own_addresses(&self, swarm: &Swarm<Behaviour>) -> Vec<Multiaddr> {
        let mut addresses = Vec::new();
        let given = self.given.iter().map(PeerAddress::multiaddr);
        for address in given.chain(swarm.external_addresses()).chain(swarm.listeners()) {
            let address = without_id(address.clone()).with(Protocol::P2p(*swarm.local_peer_id()));
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        addresses
    }

    pub(super) fn tick(&mut self, swarm: &mut Swarm<Behaviour>) {
        let now = Instant::now();
        if !self.given.is_empty() && self.lookups.is_empty() && now >= self.next_lookup {
            self.next_lookup = now + RESOLVE_INTERVAL;
            self.lookups.spawn(resolve_all(self.given.clone()));
        }
        self.adjust_relays(swarm, now);
        self.advertise(swarm);
    }

    /// Listens through as many relays as are wanted, and no more.
    fn adjust_relays(&mut self, swarm: &mut Swarm<Behaviour>, now: Instant) {
        let mut still_wanted = if self.is_behind_nat { WANTED_RELAYS } else { 0 };
        for relay in self.relays.values_mut() {
            let Some(listener) = relay.listener else { continue };
            if still_wanted > 0 {
                still_wanted -= 1;
            } else {
                relay.listener = None;
                relay.has_accepted = false;
                swarm.remove_listener(listener);
            }
        }
        let unused = self
            .relays
            .iter_mut()
            .filter(|(_, relay)| relay.listener.is_none() && relay.not_before <= now);
        for (peer, relay) in unused.take(still_wanted) {
            relay.listener = swarm.listen_on(relay.circuit(*peer)).ok();
            relay.not_before = now + RELAY_RETRY;
        }
    }

    /// The operator's addresses have been looked up.
    pub(super) fn on_lookup(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        resolved: Result<Vec<Multiaddr>, String>,
    ) {
        let addresses = match resolved {
            Ok(addresses) => addresses,
            Err(error) => return self.warn_once(error),
        };
        for address in addresses.iter().filter(|address| !self.resolved.contains(address)) {
            // A router may forward another port than the one that we listen on.
            self.listed.probe_given(swarm, address);
        }
        self.resolved = addresses;
        self.advertise(swarm);
    }

    /// Notes whether a peer with these protocols can dial us back, or relay for us.
    pub(super) fn on_identified(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        id: PeerId,
        peer: &Peer,
        protocols: &[StreamProtocol],
    ) {
        if Scope::of(&peer.address) != Some(Scope::Public) || is_circuit(&peer.address) {
            return;
        }
        let is_listening = swarm.listeners().next().is_some();
        if is_listening && protocols.contains(&autonat::DEFAULT_PROTOCOL_NAME) {
            swarm.behaviour_mut().autonat.inner.add_server(id, None);
        }
        // Others will find a relay only at an address that we have dialled ourselves.
        if peer.outbound && protocols.contains(&relay::HOP_PROTOCOL_NAME) {
            self.relays.entry(id).or_insert_with(|| Relay {
                address: without_id(peer.address.clone()),
                listener: None,
                has_accepted: false,
                not_before: Instant::now(),
            });
        }
    }

    pub(super) fn on_disconnected(&mut self, swarm: &mut Swarm<Behaviour>, peer: &PeerId) {
        swarm.behaviour_mut().autonat.inner.remove_server(peer);
        if let Some(relay) = self.relays.remove(peer)
            && let Some(listener) = relay.listener
        {
            swarm.remove_listener(listener);
        }
    }

    /// libp2p changes its verdict only when several probes agree. That verdict counts here, so one
    /// lucky probe cannot make a node drop its relays.
    pub(super) fn on_autonat(&mut self, swarm: &mut Swarm<Behaviour>, event: autonat::Event) {
        if matches!(event, autonat::Event::OutboundProbe(_)) {
            let verdict = swarm.behaviour().autonat.inner.nat_status();
            self.follow(swarm, verdict);
        }
    }

    pub(super) fn follow(&mut self, swarm: &mut Swarm<Behaviour>, verdict: NatStatus) {
        let before = self.reach();
        match verdict {
            NatStatus::Public(address) => self.confirm(without_id(address)),
            NatStatus::Private | NatStatus::Unknown => {
                self.confirmed_ipv4 = None;
                self.confirmed_ipv6 = None;
                self.is_behind_nat = verdict == NatStatus::Private;
            }
        }
        match self.reach() {
            same if same == before => {}
            Reach::Direct => tracing::info!("peers on the internet can dial this node"),
            Reach::Unknown => {}
            Reach::Relayed | Reach::Unreachable => tracing::info!(
                "peers cannot dial this node, so it uses relays. To serve more of them, forward its port"
            ),
        }
        self.advertise(swarm);
    }

    /// A peer has dialled us back at this address.
    fn confirm(&mut self, address: Multiaddr) {
        let is_public = Scope::of(&address) == Some(Scope::Public);
        if !is_public || PeerAddress::new(address.clone()).is_none() {
            return;
        }
        self.is_behind_nat = false;
        if ip_of(&address).is_some_and(|ip| ip.is_ipv6()) {
            self.confirmed_ipv6 = Some(address);
        } else {
            self.confirmed_ipv4 = Some(address);
        }
    }

    /// Tells the swarm and every peer of a change in our addresses. A node that can be dialled also
    /// relays for others.
    fn advertise(&mut self, swarm: &mut Swarm<Behaviour>) {
        let is_direct = self.reach() == Reach::Direct;
        let status = if is_direct { relay::Status::Enable } else { relay::Status::Disable };
        swarm.behaviour_mut().relay_server.inner.set_status(Some(status));

        let mut wanted = self.resolved.clone();
        for confirmed in self.confirmed() {
            wanted.push(confirmed.clone());
            // One transport has been tried. A router nearly always forwards the other with it.
            for listener in swarm.listeners() {
                if !is_circuit(listener) && port_of(listener) == port_of(confirmed) {
                    let confirmed_host = confirmed.iter().next();
                    wanted.extend(listener.replace(0, |_| confirmed_host));
                }
            }
        }
        let us = Protocol::P2p(*swarm.local_peer_id());
        for (id, relay) in self.relays.iter().filter(|(_, relay)| relay.has_accepted) {
            wanted.push(relay.circuit(*id).with(us.clone()));
        }
        wanted.sort();
        wanted.dedup();
        for old in self.advertised.iter().filter(|old| !wanted.contains(old)) {
            swarm.remove_external_address(old);
        }
        for new in wanted.iter().filter(|new| !self.advertised.contains(new)) {
            swarm.add_external_address(new.clone());
        }
        let have_listeners_changed = self.listed.update(swarm);
        if have_listeners_changed || wanted != self.advertised {
            self.advertised = wanted;
            tell_peers_our_addresses(swarm);
        }
    }

    pub(super) fn on_relay_event(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        event: &relay::client::Event,
    ) {
        // An answer may come after its listener was given up.
        if let relay::client::Event::ReservationReqAccepted { relay_peer_id, .. } = event
            && let Some(relay) = self.relays.get_mut(relay_peer_id)
            && relay.listener.is_some()
            && !relay.has_accepted
        {
            relay.has_accepted = true;
            tracing::info!(relay = %relay.address, "peers can reach this node through a relay");
            self.advertise(swarm);
        }
    }

    /// One of our listeners, which had these addresses, has closed.
    pub(super) fn on_listener_closed(
        &mut self,
        listener: ListenerId,
        addresses: &[Multiaddr],
        reason: io::Result<()>,
    ) {
        let Some(relay) = self.relays.values_mut().find(|relay| relay.listener == Some(listener))
        else {
            if let Err(error) = reason {
                tracing::error!(?addresses, %error, "stopped listening");
            }
            return;
        };
        relay.listener = None;
        relay.has_accepted = false;
        if let Err(error) = reason {
            let message =
                format!("the relay {} refuses this node: {}", relay.address, cause(&error));
            self.warn_once(message);
        }
    }

    fn warn_once(&mut self, message: String) {
        if self.warned.len() < MAX_WARNINGS && !self.warned.contains(&message) {
            tracing::warn!("{message}");
            self.warned.insert(message);
        }
    }
}

fn tell_peers_our_addresses(swarm: &mut Swarm<Behaviour>) {
    let peers: Vec<PeerId> = swarm.connected_peers().copied().collect();
    swarm.behaviour_mut().identify.inner.push(peers);
}

async fn resolve_all(given: Vec<PeerAddress>) -> Result<Vec<Multiaddr>, String> {
    let mut all = Vec::new();
    for address in given {
        let resolved = resolve(&address)
            .await
            .map_err(|reason| format!("cannot use the external address {address}: {reason}"))?;
        all.extend(resolved.into_iter().map(without_id));
    }
    Ok(all)
}

pub(super) fn log_upnp(event: &upnp::Event) {
    match event {
        upnp::Event::NewExternalAddr { external_addr, .. } => {
            tracing::info!(address = %external_addr, "the router forwards our port")
        }
        upnp::Event::GatewayNotFound | upnp::Event::NonRoutableGateway => {
            tracing::warn!("UPnP found no router with a public address: forward the port by hand");
        }
        _ => {}
    }
}
