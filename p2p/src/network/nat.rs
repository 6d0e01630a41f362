//! The settings and limits of the protocols that get a node past its NAT.
//!
//! Each lets a peer make us dial or carry traffic, so each has limits in all and for one peer.

#[cfg(test)]
mod tests;

use std::time::Duration;

use libp2p::{PeerId, autonat, dcutr, relay, swarm::FromSwarm};

use super::{
    filtered::{Filtered, is_candidate, is_listen_address, is_relayed_connection},
    reservations::{RESERVATION_TIME, Reservations},
};
use crate::address::Scope;

const MAX_RESERVATIONS_PER_PEER: usize = 1;
const MAX_CIRCUITS_PER_PEER: usize = 4;

/// It has peers dial us back at the IP address that they see, on each port that we listen on.
pub(super) fn autonat(us: PeerId) -> Filtered<autonat::Behaviour> {
    let config = autonat::Config {
        boot_delay: Duration::from_secs(2),
        retry_interval: Duration::from_secs(5),
        throttle_server_period: Duration::from_secs(4),
        refresh_interval: Duration::from_secs(300),
        confidence_max: 2,
        // We choose the servers, by our own idea of a public address.
        use_connected: false,
        only_global_ips: false,
        max_peer_addresses: 4,
        throttle_clients_global_max: 8,
        throttle_clients_peer_max: 1,
        ..autonat::Config::default()
    };
    Filtered {
        inner: autonat::Behaviour::new(us, config),
        // It would keep every candidate for ever. Its addresses are chosen in `listed.rs`.
        hears: |event| !is_candidate(event) && !is_listen_address(event),
        may_dial: true,
    }
}

/// Off until we know that we can be reached. At these limits it carries 0.6 MB a second.
pub(super) fn relay_server(us: PeerId, reservations: &Reservations) -> Filtered<relay::Behaviour> {
    let mut config = relay::Config {
        // `Reservations` has this limit.
        max_reservations: usize::MAX,
        reservation_duration: RESERVATION_TIME,
        max_circuits: 16,
        // libp2p-relay 0.22 refuses a peer only once it has more than each of these two limits.
        max_reservations_per_peer: MAX_RESERVATIONS_PER_PEER - 1,
        max_circuits_per_peer: MAX_CIRCUITS_PER_PEER - 1,
        max_circuit_duration: Duration::from_secs(1800),
        max_circuit_bytes: 64 << 20,
        ..relay::Config::default()
    };
    config.reservation_rate_limiters.push(Box::new(reservations.clone()));
    let mut server = relay::Behaviour::new(us, config);
    server.set_status(Some(relay::Status::Disable));
    // libp2p-relay 0.22 sends a change of status to every connection that it knows. A relayed one
    // has no handler for that, and its task panics.
    Filtered {
        inner: server,
        hears: |event| !is_candidate(event) && !is_relayed_connection(event),
        may_dial: false,
    }
}

/// It listens and dials through relays.
pub(super) fn relay_client(client: relay::client::Behaviour) -> Filtered<relay::client::Behaviour> {
    // libp2p-relay 0.22 forgets a reservation when its listener closes, and then panics if the
    // relay's answer to it, or to a renewal, was on its way. So it is not told of the close. It
    // then keeps the record until the connection closes, and stops renewing once it finds that the
    // listener has gone.
    let hears = |event: &FromSwarm| !matches!(event, FromSwarm::ListenerClosed(_));
    Filtered { inner: client, hears, may_dial: true }
}

/// It turns a relayed connection into a direct one, by having both ends dial at once.
pub(super) fn hole_punching(us: PeerId) -> Filtered<dcutr::Behaviour> {
    Filtered {
        inner: dcutr::Behaviour::new(us),
        hears: |event| match event {
            FromSwarm::NewExternalAddrCandidate(candidate) => {
                Scope::of(candidate.addr) == Some(Scope::Public)
            }
            _ => true,
        },
        may_dial: true,
    }
}
