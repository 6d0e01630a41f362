//! The settings of the peer port, and of the nodes to join through.

use std::net::{SocketAddr, UdpSocket};

use zpu_consensus::Params;
use zpu_p2p::{PeerAddress, Scope};

use super::values::{Settings, Usage, entries};

pub(crate) const PEER_PORT: u16 = 9440;

impl Settings {
    /// The value of `--listen`, or its default.
    pub(super) fn listen_entries(&self) -> Vec<String> {
        if !self.listen.is_empty() {
            return self.listen.clone();
        }
        let hosts: &[&str] = if self.dev || self.chain_name() == "regtest" {
            &["127.0.0.1"]
        } else if has_ipv6() {
            &["0.0.0.0", "[::]"]
        } else {
            &["0.0.0.0"]
        };
        hosts.iter().map(|host| format!("{host}:{PEER_PORT}")).collect()
    }

    /// Where to listen. An entry that is `HOST:PORT` stands for both TCP and QUIC.
    pub(crate) fn listen(&self) -> Result<Vec<PeerAddress>, Usage> {
        let mut list = self.listen_entries();
        let sockets = entries(&list).filter_map(|entry| entry.parse::<SocketAddr>().ok());
        let quic: Vec<String> = sockets.map(quic_address).collect();
        list.extend(quic);
        let addresses = peer_addresses("--listen", &list)?;
        let is_beyond_loopback =
            addresses.iter().any(|address| Scope::of(address.multiaddr()) != Some(Scope::Loopback));
        if self.dev && (is_beyond_loopback || self.mdns || self.upnp) {
            return Err(Usage(
                "--dev stays on loopback; for a network, use --chain dev --bootstrap".into(),
            ));
        }
        Ok(addresses)
    }

    pub(crate) fn external_addresses(&self) -> Result<Vec<PeerAddress>, Usage> {
        peer_addresses("--external-address", &self.external_address)
    }

    /// The bootnodes that the user gave.
    pub(crate) fn bootnodes(&self) -> Result<Vec<PeerAddress>, Usage> {
        peer_addresses("--bootnodes", &self.bootnodes)
    }

    /// The bootnodes that the user gave, or else the spec's.
    pub(crate) fn bootnodes_for(&self, params: &Params) -> Result<Vec<PeerAddress>, Usage> {
        let given = self.bootnodes()?;
        if given.is_empty() {
            peer_addresses("the spec's bootnodes", &params.bootnodes)
        } else {
            Ok(given)
        }
    }
}

/// Parses a list of addresses. `name` says in an error where the list is from.
fn peer_addresses(name: &str, list: &[String]) -> Result<Vec<PeerAddress>, Usage> {
    entries(list)
        .map(|entry| entry.parse().map_err(|error| Usage(format!("{name}: {error}"))))
        .collect()
}

fn quic_address(socket: SocketAddr) -> String {
    let family = if socket.is_ipv4() { "ip4" } else { "ip6" };
    format!("/{family}/{}/udp/{}/quic-v1", socket.ip(), socket.port())
}

/// Whether this machine has IPv6 switched on.
fn has_ipv6() -> bool {
    UdpSocket::bind("[::1]:0").is_ok()
}
