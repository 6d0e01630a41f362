//! The settings and limits of the protocols that get a node past its NAT.
//!
//! Each lets a peer make us dial or carry traffic, so each has limits in all and for one peer.

use std::time::Duration;

use libp2p::{PeerId, autonat, dcutr, relay};

use super::filtered::Filtered;
use crate::address::Scope;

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
        // It would keep every candidate for ever.
        takes_candidate: |_| false,
        may_dial: true,
        sees_circuits: true,
    }
}

/// Off until we know that we can be reached. At these limits it carries 0.6 MB a second.
pub(super) fn relay_server(us: PeerId) -> Filtered<relay::Behaviour> {
    let config = relay::Config {
        max_reservations: 32,
        max_reservations_per_peer: 1,
        max_circuits: 16,
        max_circuits_per_peer: 4,
        max_circuit_duration: Duration::from_secs(1800),
        max_circuit_bytes: 64 << 20,
        ..relay::Config::default()
    };
    let mut server = relay::Behaviour::new(us, config);
    server.set_status(Some(relay::Status::Disable));
    // libp2p-relay 0.22 sends a change of status to every connection that it knows. A relayed one
    // has no handler for that, and its task panics.
    Filtered { inner: server, takes_candidate: |_| false, may_dial: false, sees_circuits: false }
}

/// It turns a relayed connection into a direct one, by having both ends dial at once.
pub(super) fn hole_punching(us: PeerId) -> Filtered<dcutr::Behaviour> {
    Filtered {
        inner: dcutr::Behaviour::new(us),
        takes_candidate: |candidate| Scope::of(candidate) == Some(Scope::Public),
        may_dial: true,
        sees_circuits: true,
    }
}
