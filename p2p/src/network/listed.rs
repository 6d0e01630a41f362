//! Chooses which of our listening addresses the peers are told.
//!
//! libp2p would list them all. But a peer drops an identify message above 4,096 bytes, and an
//! AutoNAT request above 1,024, which a host with dozens of interfaces exceeds. So both protocols
//! are kept from the swarm's own events, and are given a short list from here.

use std::{cmp::Reverse, collections::HashSet, net::IpAddr};

use libp2p::{
    Multiaddr, Swarm,
    core::transport::ListenerId,
    swarm::{ExpiredListenAddr, FromSwarm, NetworkBehaviour, NewListenAddr},
};

use super::behaviour::Behaviour;
use crate::{
    address::{Scope, ip_of, is_circuit},
    limits::MAX_ADDRESS_SIZE,
};

/// Addresses in an identify message, besides the external ones, of which libp2p keeps 20.
const MAX_DIRECT: usize = 12;
const MAX_RELAYED: usize = 4;
/// Addresses in a request to be dialled back: this many of the listeners, and of the operator's.
const MAX_PROBED: usize = 8;

#[derive(Default)]
pub(super) struct Listed {
    /// Those of our interfaces at which peers have seen us.
    in_use: HashSet<IpAddr>,
    identified: Vec<Multiaddr>,
    probed: Vec<Multiaddr>,
    /// The first address that the operator has given with each port. AutoNAT never forgets one.
    given: Vec<Multiaddr>,
}

impl Listed {
    /// A peer sees us at this address. If it is one of our own, it is worth listing.
    pub(super) fn note_observed(&mut self, swarm: &Swarm<Behaviour>, observed: &Multiaddr) {
        if let Some(ip) = ip_of(observed)
            && is_listening_on(swarm, ip)
        {
            self.in_use.insert(ip);
        }
    }

    /// Has peers dial us back on the port of an address that the operator has given, and soon. They
    /// try it before the listeners' ports, which matters: a port that drops packets takes all
    /// their time.
    pub(super) fn probe_given(&mut self, swarm: &mut Swarm<Behaviour>, address: &Multiaddr) {
        self.given = one_for_each_port(self.given.iter().chain([address]));
        if let Some(first) =
            self.given.iter().find(|first| without_host(first) == without_host(address))
        {
            swarm.behaviour_mut().autonat.inner.probe_address(first.clone());
        }
    }

    /// Follows the listeners, and says whether what identify lists has changed.
    pub(super) fn update(&mut self, swarm: &mut Swarm<Behaviour>) -> bool {
        self.in_use.retain(|ip| is_listening_on(swarm, *ip));
        let mut best_first: Vec<&Multiaddr> =
            swarm.listeners().filter(|address| address.len() <= MAX_ADDRESS_SIZE).collect();
        best_first.sort_by_key(|address| {
            let is_in_use = ip_of(address).is_some_and(|ip| self.in_use.contains(&ip));
            (!is_in_use, Reverse(Scope::of(address)), *address)
        });
        let (relayed, direct): (Vec<&Multiaddr>, Vec<&Multiaddr>) =
            best_first.into_iter().partition(|address| is_circuit(address));
        let probed = one_for_each_port(direct.iter().copied());
        let identified =
            direct.into_iter().take(MAX_DIRECT).chain(relayed.into_iter().take(MAX_RELAYED));
        let identified: Vec<Multiaddr> = identified.cloned().collect();

        let behaviour = swarm.behaviour_mut();
        tell(&mut behaviour.autonat.inner, &mut self.probed, probed);
        tell(&mut behaviour.identify.inner, &mut self.identified, identified)
    }
}

fn is_listening_on(swarm: &Swarm<Behaviour>, ip: IpAddr) -> bool {
    swarm.listeners().any(|own| !is_circuit(own) && ip_of(own) == Some(ip))
}

/// Whoever dials us back puts in the host that it sees, so only the ports need to differ.
fn one_for_each_port<'a>(addresses: impl Iterator<Item = &'a Multiaddr>) -> Vec<Multiaddr> {
    let mut ports = HashSet::new();
    let distinct = addresses.filter(|address| ports.insert(without_host(address)));
    distinct.take(MAX_PROBED).cloned().collect()
}

fn without_host(address: &Multiaddr) -> Multiaddr {
    address.iter().skip(1).collect()
}

/// Tells a behaviour how `wanted` differs from what it was `told`, and says whether it does.
fn tell(
    behaviour: &mut impl NetworkBehaviour,
    told: &mut Vec<Multiaddr>,
    wanted: Vec<Multiaddr>,
) -> bool {
    // Neither behaviour looks at it.
    let listener_id = ListenerId::next();
    let mut has_changed = false;
    for addr in told.iter().filter(|address| !wanted.contains(address)) {
        behaviour
            .on_swarm_event(FromSwarm::ExpiredListenAddr(ExpiredListenAddr { listener_id, addr }));
        has_changed = true;
    }
    for addr in wanted.iter().filter(|address| !told.contains(address)) {
        behaviour.on_swarm_event(FromSwarm::NewListenAddr(NewListenAddr { listener_id, addr }));
        has_changed = true;
    }
    *told = wanted;
    has_changed
}
