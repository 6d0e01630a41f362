//! Being reached: which of our addresses work, and the relays to use if none does.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, StreamProtocol,
    autonat::{self, NatStatus, OutboundProbeEvent},
    core::transport::ListenerId,
    multiaddr::Protocol,
    relay, upnp,
};
use tokio::task::JoinSet;

use super::Driver;
use crate::{
    PeerAddress, Scope,
    address::{ip_of, is_circuit, without_id},
    network::{Reach, probe::cause, resolve::resolve},
};

/// How often the names in `--external-address` are looked up.
const RESOLVE_INTERVAL: Duration = Duration::from_secs(20);
const RELAYS: usize = 2;
/// A relay that has refused or dropped us is not asked again for this long.
const RELAY_REST: Duration = Duration::from_secs(60);

/// A connected peer that offers to relay.
struct Relay {
    address: Multiaddr,
    listener: Option<ListenerId>,
    has_accepted: bool,
    not_before: Instant,
}

pub(super) struct Reaching {
    /// Where the operator says that we are.
    pub(super) given: Vec<PeerAddress>,
    /// What those stand for now.
    resolved: Vec<Multiaddr>,
    pub(super) resolving: JoinSet<Result<Vec<Multiaddr>, String>>,
    next_resolving: Instant,
    said: HashSet<String>,
    /// Where peers have dialled us back: at most one address of each IP version.
    confirmed: [Option<Multiaddr>; 2],
    is_behind_nat: bool,
    /// What the swarm has been told of all these.
    advertised: Vec<Multiaddr>,
    relays: BTreeMap<PeerId, Relay>,
}

impl Reaching {
    pub(super) fn new(given: Vec<PeerAddress>) -> Self {
        let (resolved, resolving, said, confirmed, advertised, relays) = Default::default();
        Self {
            given,
            resolved,
            resolving,
            next_resolving: Instant::now(),
            said,
            confirmed,
            is_behind_nat: false,
            advertised,
            relays,
        }
    }

    pub(super) fn reach(&self) -> Reach {
        match self.is_behind_nat {
            true if self.relays.values().any(|relay| relay.has_accepted) => Reach::Relayed,
            true => Reach::Unreachable,
            false if self.confirmed.iter().any(Option::is_some) => Reach::Direct,
            false => Reach::Unknown,
        }
    }

    fn warn_once(&mut self, message: String) {
        if self.said.len() < 256 && self.said.insert(message.clone()) {
            tracing::warn!("{message}");
        }
    }
}

impl Driver {
    pub(super) fn tend_reach(&mut self) {
        let (reaching, now) = (&mut self.reaching, Instant::now());
        if !reaching.given.is_empty()
            && reaching.resolving.is_empty()
            && now >= reaching.next_resolving
        {
            reaching.next_resolving = now + RESOLVE_INTERVAL;
            reaching.resolving.spawn(resolve_all(reaching.given.clone()));
        }
        let mut wanted = if reaching.is_behind_nat { RELAYS } else { 0 };
        for relay in reaching.relays.values_mut().filter(|relay| relay.listener.is_some()) {
            if wanted > 0 {
                wanted -= 1;
            } else if let Some(listener) = relay.listener.take() {
                relay.has_accepted = false;
                self.swarm.remove_listener(listener);
            }
        }
        let idle = reaching
            .relays
            .iter_mut()
            .filter(|(_, relay)| relay.listener.is_none() && relay.not_before <= now);
        for (peer, relay) in idle.take(wanted) {
            let circuit =
                relay.address.clone().with(Protocol::P2p(*peer)).with(Protocol::P2pCircuit);
            (relay.listener, relay.not_before) =
                (self.swarm.listen_on(circuit).ok(), now + RELAY_REST);
        }
    }

    pub(super) fn on_own_names(&mut self, resolved: Result<Vec<Multiaddr>, String>) {
        match resolved {
            Ok(addresses) => {
                for new in
                    addresses.iter().filter(|address| !self.reaching.resolved.contains(address))
                {
                    // A router may forward another port than the one that we listen on.
                    self.swarm.behaviour_mut().autonat.inner.probe_address(new.clone());
                }
                self.reaching.resolved = addresses;
                self.advertise();
            }
            Err(error) => self.reaching.warn_once(error),
        }
    }

    /// Notes whether a peer can dial us back, or relay for us.
    pub(super) fn note_services(
        &mut self,
        peer: PeerId,
        address: &Multiaddr,
        protocols: &[StreamProtocol],
    ) {
        if Scope::of(address) != Some(Scope::Public) || is_circuit(address) {
            return;
        }
        if protocols.contains(&autonat::DEFAULT_PROTOCOL_NAME)
            && self.swarm.listeners().next().is_some()
        {
            self.swarm.behaviour_mut().autonat.inner.add_server(peer, None);
        }
        // Only an address that we dialled is one at which others will find it.
        if protocols.contains(&relay::HOP_PROTOCOL_NAME)
            && self.peers.get(&peer).is_some_and(|peer| peer.outbound)
        {
            let relay = Relay {
                address: without_id(address.clone()),
                listener: None,
                has_accepted: false,
                not_before: Instant::now(),
            };
            self.reaching.relays.entry(peer).or_insert(relay);
        }
    }

    pub(super) fn forget_services(&mut self, peer: &PeerId) {
        self.swarm.behaviour_mut().autonat.inner.remove_server(peer);
        if let Some(listener) = self.reaching.relays.remove(peer).and_then(|relay| relay.listener) {
            self.swarm.remove_listener(listener);
        }
    }

    pub(super) fn on_autonat(&mut self, event: autonat::Event) {
        let before = self.reaching.reach();
        match event {
            autonat::Event::OutboundProbe(OutboundProbeEvent::Response { address, .. }) => {
                let address = without_id(address);
                if Scope::of(&address) == Some(Scope::Public)
                    && PeerAddress::new(address.clone()).is_some()
                {
                    let version = usize::from(ip_of(&address).is_some_and(|ip| ip.is_ipv6()));
                    (self.reaching.confirmed[version], self.reaching.is_behind_nat) =
                        (Some(address), false);
                }
            }
            autonat::Event::StatusChanged { new: NatStatus::Private, .. } => {
                (self.reaching.confirmed, self.reaching.is_behind_nat) = ([None, None], true);
            }
            _ => return,
        }
        match self.reaching.reach() {
            same if same == before => {}
            Reach::Direct => tracing::info!("peers on the internet can dial this node"),
            _ => tracing::info!(
                "peers cannot dial this node, so it uses relays. To serve more of them, forward its port"
            ),
        }
        self.advertise();
    }

    /// Tells the swarm and every peer of a change in our addresses.
    fn advertise(&mut self) {
        let mut wanted = self.reaching.resolved.clone();
        for confirmed in self.reaching.confirmed.iter().flatten() {
            // One transport has been tried. A router nearly always forwards the other with it.
            let port_of = |address: &Multiaddr| {
                address.iter().find_map(|part| {
                    if let Protocol::Tcp(port) | Protocol::Udp(port) = part {
                        Some(port)
                    } else {
                        None
                    }
                })
            };
            let same_port = self
                .swarm
                .listeners()
                .filter(|own| !is_circuit(own) && port_of(own) == port_of(confirmed));
            wanted.extend(
                same_port
                    .filter_map(|own| own.replace(0, |_| confirmed.iter().next()))
                    .chain([confirmed.clone()]),
            );
        }
        wanted.sort();
        wanted.dedup();
        let (is_behind_nat, is_direct) =
            (self.reaching.is_behind_nat, self.reaching.reach() == Reach::Direct);
        let behaviour = self.swarm.behaviour_mut();
        behaviour.relay_server.inner.set_status(Some(if is_direct {
            relay::Status::Enable
        } else {
            relay::Status::Disable
        }));
        behaviour
            .kademlia
            .as_mut()
            .into_iter()
            .for_each(|kademlia| kademlia.set_reachable(!is_behind_nat));
        if wanted != self.reaching.advertised {
            std::mem::take(&mut self.reaching.advertised)
                .iter()
                .for_each(|old| self.swarm.remove_external_address(old));
            wanted.iter().for_each(|new| self.swarm.add_external_address(new.clone()));
            self.reaching.advertised = wanted;
            self.swarm.behaviour_mut().identify.push(self.peers.keys().copied());
        }
    }

    pub(super) fn on_relay_event(&mut self, event: &relay::client::Event) {
        if let relay::client::Event::ReservationReqAccepted {
            relay_peer_id, renewal: false, ..
        } = event
            && let Some(relay) = self.reaching.relays.get_mut(relay_peer_id)
        {
            relay.has_accepted = true;
            tracing::info!(relay = %relay.address, "peers can reach this node through a relay");
            self.swarm.behaviour_mut().identify.push(self.peers.keys().copied());
        }
    }

    /// Says whether the listener was a relay's.
    pub(super) fn on_relay_lost(
        &mut self,
        listener: ListenerId,
        error: Option<&io::Error>,
    ) -> bool {
        let Some(relay) =
            self.reaching.relays.values_mut().find(|relay| relay.listener == Some(listener))
        else {
            return false;
        };
        (relay.listener, relay.has_accepted) = (None, false);
        if let Some(message) = error
            .map(|error| format!("the relay {} refuses this node: {}", relay.address, cause(error)))
        {
            self.reaching.warn_once(message);
        }
        true
    }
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
