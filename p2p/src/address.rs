//! Peer addresses as users write them, and which learned ones may be dialled.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use libp2p::{Multiaddr, PeerId, multiaddr::Protocol};

/// A host and a port with a transport, and perhaps the peer id expected there. It parses from a
/// multiaddr, or from `host:port`, which means TCP. `/dnsaddr/NAME` stands for the addresses in that
/// name's TXT records.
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
            // The search starts after the host, whose name may be `p2p`.
            let id = entry.split('/').skip(3).skip_while(|&part| part != "p2p").nth(1);
            if id.is_some_and(|id| id.parse::<PeerId>().is_err()) {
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
        let host = matches!(parts.first()?, Ip4(_) | Ip6(_) | Dns(_) | Dns4(_) | Dns6(_));
        let rest = matches!(
            parts[1..],
            [Tcp(_)] | [Tcp(_), P2p(_)] | [Udp(_), QuicV1] | [Udp(_), QuicV1, P2p(_)]
        );
        let is_seed = matches!(parts[..], [Dnsaddr(_)] | [Dnsaddr(_), P2p(_)]);
        (is_seed || (host && rest)).then_some(Self(address))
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
        let (unusable, private) = match ip {
            IpAddr::V4(ip) => {
                let [a, b, ..] = ip.octets();
                let carrier_nat = a == 100 && b & 0xc0 == 64;
                (a == 0 || a >= 240 || ip.is_link_local(), ip.is_private() || carrier_nat)
            }
            IpAddr::V6(ip) => (ip.is_unicast_link_local(), ip.is_unique_local()),
        };
        if unusable || ip.is_unspecified() || ip.is_multicast() {
            None
        } else if ip.is_loopback() {
            Some(Self::Loopback)
        } else {
            Some(if private { Self::Private } else { Self::Public })
        }
    }
}

/// Whether to dial an address that a peer in `teller`'s scope gave us. A peer must not be able to
/// aim us at hosts that it cannot reach itself.
pub(crate) fn may_dial(teller: Option<Scope>, learned: &Multiaddr) -> bool {
    let reachable = match (teller, Scope::of(learned)) {
        (Some(Scope::Private), Some(Scope::Public)) => true,
        (teller, learned) => teller.is_some() && teller == learned,
    };
    let (first_hop, rest) = split_circuit(learned);
    let is_relay = |address: &Multiaddr| {
        Scope::of(address) == Some(Scope::Public)
            && matches!(address.iter().last(), Some(Protocol::P2p(_)))
    };
    reachable
        && (rest == 0 || (rest == 1 && is_relay(&first_hop)))
        && PeerAddress::new(first_hop).is_some()
}

/// The part before `/p2p-circuit`, and the number of parts from there on.
fn split_circuit(address: &Multiaddr) -> (Multiaddr, usize) {
    let first_hop: Multiaddr =
        address.iter().take_while(|part| *part != Protocol::P2pCircuit).collect();
    let rest = address.iter().count() - first_hop.iter().count();
    (first_hop, rest)
}

/// Whether it leads through a relay, whose IP address it then starts with.
pub(crate) fn is_circuit(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

/// Without the peer id at its end.
pub(crate) fn without_id(mut address: Multiaddr) -> Multiaddr {
    if matches!(address.iter().last(), Some(Protocol::P2p(_))) {
        address.pop();
    }
    address
}

/// What one operator is likely to hold: a public subnet, or one host of a local network. Loopback
/// has none.
pub(crate) fn group_of(address: &Multiaddr) -> Option<IpAddr> {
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
    Some(match ip_of(address).filter(|ip| !ip.is_loopback())? {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    })
}

/// The IPv4 /16 or IPv6 /32 of an address, which one operator is likely to hold.
pub(crate) fn subnet_of(origin: IpAddr) -> IpAddr {
    match origin {
        IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits() >> 16 << 16).into(),
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 96 << 96).into(),
    }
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
        let dialled = |teller| {
            ["ip4/127.0.0.1", "ip6/::ffff:127.0.0.1", "ip4/10.0.0.1", "ip4/192.0.2.1"]
                .into_iter()
                .chain(["ip4/169.254.0.1", "ip4/0.0.0.0", "dns/localhost"])
                .map(|host| may_dial(teller, &format!("/{host}/tcp/1").parse().unwrap()) as u8)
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
