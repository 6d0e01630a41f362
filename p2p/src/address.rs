//! Peer addresses as users write them, and which of those that peers tell us may be dialled.
//!
//! A peer could name an address on our own machine or network, to have us connect to a service that
//! it cannot reach. So it may name only addresses within its own [`Scope`]. A peer could also hold
//! many addresses, so limits count them by origin and by subnet.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use libp2p::{Multiaddr, PeerId, multiaddr::Protocol};

/// A host and a port with a transport, and perhaps the peer id expected there. It parses from a
/// multiaddr, or from `host:port`, which means TCP. `/dnsaddr/NAME` stands for the addresses in
/// that name's TXT records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerAddress(Multiaddr);

/// Text that is not a [`PeerAddress`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{entry:?} is not a peer address: {cause}. Write host:port, /ip4/HOST/tcp/PORT or \
     /ip4/HOST/udp/PORT/quic-v1, the last two with or without /p2p/ID"
)]
pub struct PeerAddressError {
    entry: String,
    cause: String,
}

impl FromStr for PeerAddress {
    type Err = PeerAddressError;

    fn from_str(text: &str) -> Result<Self, PeerAddressError> {
        let entry = text.trim();
        let refuse = |cause: &str| PeerAddressError { entry: entry.into(), cause: cause.into() };
        let address = if entry.starts_with('/') {
            let entry = entry.trim_end_matches('/');
            if has_bad_peer_id(entry) {
                return Err(refuse("its peer id is cut short or mistyped"));
            }
            entry.parse::<Multiaddr>().map_err(|error| refuse(&error.to_string()))?
        } else if let Ok(socket) = entry.parse::<SocketAddr>() {
            Multiaddr::from(socket.ip()).with(Protocol::Tcp(socket.port()))
        } else {
            let (host, port) = entry.rsplit_once(':').ok_or_else(|| refuse("it has no port"))?;
            let port = port.parse().map_err(|_| refuse("its port is not from 0 to 65535"))?;
            Multiaddr::from(Protocol::Dns(host.into())).with(Protocol::Tcp(port))
        };
        if let Some(
            Protocol::Dns(host)
            | Protocol::Dns4(host)
            | Protocol::Dns6(host)
            | Protocol::Dnsaddr(host),
        ) = address.iter().next()
            && !is_host_name(&host)
        {
            return Err(refuse("its host is neither a name nor an IP address"));
        }
        Self::new(address).ok_or_else(|| refuse("it is not a host with a TCP or QUIC port"))
    }
}

/// The multiaddr parser's own message for this mistake does not mention the peer id.
fn has_bad_peer_id(multiaddr: &str) -> bool {
    // The empty start, the host's kind and the host are skipped, as a host may be named `p2p`.
    let parts: Vec<&str> = multiaddr.split('/').skip(3).collect();
    parts.windows(2).any(|pair| matches!(pair, ["p2p", id] if id.parse::<PeerId>().is_err()))
}

fn is_host_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    text.chars().all(plain) && text.contains(|c: char| c.is_ascii_alphabetic())
}

impl fmt::Display for PeerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PeerAddress {
    pub(crate) fn new(address: Multiaddr) -> Option<Self> {
        use Protocol::{Dns, Dns4, Dns6, Dnsaddr, Ip4, Ip6, P2p, QuicV1, Tcp, Udp};
        let parts: Vec<_> = address.iter().collect();
        let has_host = matches!(parts.first()?, Ip4(_) | Ip6(_) | Dns(_) | Dns4(_) | Dns6(_));
        let has_port = matches!(
            parts[1..],
            [Tcp(_)] | [Tcp(_), P2p(_)] | [Udp(_), QuicV1] | [Udp(_), QuicV1, P2p(_)]
        );
        let is_seed = matches!(parts[..], [Dnsaddr(_)] | [Dnsaddr(_), P2p(_)]);
        let is_valid = is_seed || (has_host && has_port);
        is_valid.then_some(Self(address))
    }

    /// The address as a multiaddr.
    pub fn multiaddr(&self) -> &Multiaddr {
        &self.0
    }

    /// The IP address, unless the host is a name.
    pub fn ip(&self) -> Option<IpAddr> {
        ip_of(&self.0)
    }
}

/// How far an IP address reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// This machine.
    Loopback,
    /// A local network.
    Private,
    /// The internet.
    Public,
}

impl Scope {
    /// The scope of an address's host, or `None` for a name or an address that no peer has:
    /// unspecified, multicast, broadcast or link-local.
    pub fn of(address: &Multiaddr) -> Option<Self> {
        let ip = ip_of(address)?;
        if is_unusable(ip) {
            None
        } else if ip.is_loopback() {
            Some(Self::Loopback)
        } else if is_private(ip) {
            Some(Self::Private)
        } else {
            Some(Self::Public)
        }
    }
}

fn is_unusable(ip: IpAddr) -> bool {
    let is_special = match ip {
        // 0.0.0.0/8 means "this network", and 240.0.0.0/4 is reserved and holds the broadcast
        // address.
        IpAddr::V4(ip) => matches!(ip.octets(), [0 | 240..=255, ..]) || ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    is_special || ip.is_unspecified() || ip.is_multicast()
}

fn is_private(ip: IpAddr) -> bool {
    match ip {
        // Carriers use 100.64.0.0/10 behind their NAT.
        IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..=127, ..]),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}

/// Whether to dial an address that a peer in the scope `source` gave us. A peer must not be able to
/// aim us at hosts that it cannot reach itself.
pub(crate) fn may_dial(source: Option<Scope>, learned: &Multiaddr) -> bool {
    let is_within_reach = match (source, Scope::of(learned)) {
        (Some(Scope::Private), Some(Scope::Public)) => true,
        (Some(source), Some(learned)) => source == learned,
        _ => false,
    };
    let first_hop: Multiaddr =
        learned.iter().take_while(|part| *part != Protocol::P2pCircuit).collect();
    let parts_after_first_hop = learned.iter().count() - first_hop.iter().count();
    let is_route_allowed = match parts_after_first_hop {
        0 => true,
        // The address ends in `/p2p-circuit`, so its first hop is a relay.
        1 => Scope::of(&first_hop) == Some(Scope::Public) && peer_id_of(&first_hop).is_some(),
        _ => false,
    };
    is_within_reach && is_route_allowed && PeerAddress::new(first_hop).is_some()
}

/// The peer id at an address's end.
pub(crate) fn peer_id_of(address: &Multiaddr) -> Option<PeerId> {
    match address.iter().last()? {
        Protocol::P2p(peer) => Some(peer),
        _ => None,
    }
}

/// An address's TCP or UDP port.
pub(crate) fn port_of(address: &Multiaddr) -> Option<u16> {
    address.iter().find_map(|part| match part {
        Protocol::Tcp(port) | Protocol::Udp(port) => Some(port),
        _ => None,
    })
}

/// Whether it leads through a relay, whose IP address it then starts with.
pub(crate) fn is_circuit(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

/// Without the peer id at its end.
pub(crate) fn without_id(mut address: Multiaddr) -> Multiaddr {
    if peer_id_of(&address).is_some() {
        address.pop();
    }
    address
}

/// What one operator is likely to hold: a public subnet, or one host of a local network. Loopback
/// has none.
pub fn group_of(address: &Multiaddr) -> Option<IpAddr> {
    match Scope::of(address)? {
        Scope::Public => origin_of(address).map(subnet_of),
        Scope::Private => ip_of(address),
        Scope::Loopback => None,
    }
}

pub(crate) fn ip_of(address: &Multiaddr) -> Option<IpAddr> {
    match address.iter().next()? {
        Protocol::Ip4(ip) => Some(ip.into()),
        Protocol::Ip6(ip) => Some(ip.to_canonical()),
        _ => None,
    }
}

/// What bans and limits count as one address: an IPv4 address or an IPv6 /64, but never loopback.
pub(crate) fn origin_of(address: &Multiaddr) -> Option<IpAddr> {
    let ip = ip_of(address).filter(|ip| !ip.is_loopback())?;
    Some(match ip {
        IpAddr::V4(_) => ip,
        IpAddr::V6(ip) => ipv6_prefix(ip, 64),
    })
}

/// The IPv4 /16 or IPv6 /32 of an address, which one operator is likely to hold.
pub(crate) fn subnet_of(origin: IpAddr) -> IpAddr {
    match origin {
        IpAddr::V4(ip) => (ip & Ipv4Addr::new(255, 255, 0, 0)).into(),
        IpAddr::V6(ip) => ipv6_prefix(ip, 32),
    }
}

fn ipv6_prefix(ip: Ipv6Addr, length: u32) -> IpAddr {
    let mask = Ipv6Addr::from_bits(u128::MAX << (128 - length));
    (ip & mask).into()
}

pub(crate) fn is_quic(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::QuicV1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_forms_parse_and_others_name_the_cause() {
        let with_id = format!("/ip4/127.0.0.1/udp/9440/quic-v1/p2p/{}", PeerId::random());
        for (text, expected) in [
            (" 127.0.0.1:9440 ", "/ip4/127.0.0.1/tcp/9440"),
            ("[::1]:9440", "/ip6/::1/tcp/9440"),
            ("localhost:9440", "/dns/localhost/tcp/9440"),
            ("/dns4/localhost/tcp/9440/", "/dns4/localhost/tcp/9440"),
            ("/dns/p2p/tcp/9440", "/dns/p2p/tcp/9440"),
            ("/dnsaddr/seed.example", "/dnsaddr/seed.example"),
            (&with_id, &with_id),
        ] {
            assert_eq!(text.parse::<PeerAddress>().unwrap().to_string(), expected);
        }
        for (text, cause) in [
            (&with_id[..with_id.len() - 3], "cut short"),
            ("localhost", "no port"),
            ("localhost:70000", "65535"),
            ("127.0.0.300:1", "neither"),
            ("http://localhost:1", "neither"),
            ("/ip4/127.0.0.1/udp/1", "TCP or QUIC"),
        ] {
            let error = text.parse::<PeerAddress>().unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(text), "{error}");
        }
    }

    #[test]
    fn a_name_in_a_multiaddr_cannot_carry_control_characters() {
        for text in ["/dns4/l\u{1}\0,/tcp/1", "/dns/a\nb/tcp/1", "/dns6//tcp/1"] {
            let error = text.parse::<PeerAddress>().unwrap_err().to_string();
            assert!(error.contains("neither") && !error.contains(char::is_control), "{error}");
        }
    }

    #[test]
    fn a_peer_cannot_aim_us_at_hosts_beyond_its_reach() {
        let dialled = |source| {
            ["ip4/127.0.0.1", "ip6/::ffff:127.0.0.1", "ip4/10.0.0.1", "ip4/192.0.2.1"]
                .into_iter()
                .chain(["ip4/169.254.0.1", "ip4/0.0.0.0", "dns/localhost"])
                .map(|host| may_dial(source, &format!("/{host}/tcp/1").parse().unwrap()) as u8)
                .collect::<Vec<_>>()
        };
        assert_eq!(dialled(Some(Scope::Loopback)), [1, 1, 0, 0, 0, 0, 0]);
        assert_eq!(dialled(Some(Scope::Private)), [0, 0, 1, 1, 0, 0, 0]);
        assert_eq!(dialled(Some(Scope::Public)), [0, 0, 0, 1, 0, 0, 0]);
        assert_eq!(dialled(None), [0; 7]);

        let relay = PeerId::random();
        let through = |host: &str, end: &str| {
            may_dial(
                Some(Scope::Private),
                &format!("/ip4/{host}/tcp/1/p2p/{relay}/p2p-circuit{end}").parse().unwrap(),
            )
        };
        assert_eq!(
            [
                through("192.0.2.1", ""),
                through("10.0.0.1", ""),
                through("192.0.2.1", "/p2p-circuit")
            ],
            [true, false, false]
        );
    }
}
