//! Who has sent a request that proxies have passed on.

use std::net::{IpAddr, SocketAddr};

/// The client of a request that came from `peer`, with these `X-Forwarded-For` headers.
///
/// Each proxy adds the address that it heard from, and a client can write any before those. So the
/// list is read from its end, and only as far as `trusted` proxies have written it.
pub fn client_address<'a>(
    peer: IpAddr,
    forwarded_for: impl Iterator<Item = &'a str>,
    trusted: &[IpAddr],
) -> IpAddr {
    let mut hops: Vec<_> = forwarded_for.flat_map(|header| header.split(',')).collect();
    let mut client = peer.to_canonical();
    while trusted.iter().any(|proxy| proxy.to_canonical() == client) {
        let Some(earlier) = hops.pop().and_then(parse_hop) else { break };
        client = earlier.to_canonical();
    }
    client
}

/// Some proxies add the port.
fn parse_hop(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    text.parse().ok().or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_trusted_proxies_have_written_counts() {
        let trusted = ["127.0.0.1", "10.0.0.1"].map(|ip| ip.parse().unwrap());
        for (peer, headers, client) in [
            ("192.0.2.1", &["192.0.2.9"][..], "192.0.2.1"),
            ("127.0.0.1", &[], "127.0.0.1"),
            ("::ffff:127.0.0.1", &["192.0.2.9, 192.0.2.2"], "192.0.2.2"),
            ("127.0.0.1", &["192.0.2.9", "[2001:db8::1]:80,10.0.0.1"], "2001:db8::1"),
            ("127.0.0.1", &["192.0.2.9, unknown"], "127.0.0.1"),
        ] {
            let found = client_address(peer.parse().unwrap(), headers.iter().copied(), &trusted);
            assert_eq!(found.to_string(), client);
        }
    }
}
