//! From names to addresses.

use hickory_resolver::{Resolver, proto::rr::RData};
use libp2p::{Multiaddr, multiaddr::Protocol};

use crate::PeerAddress;

/// Names looked up for one `/dnsaddr`, whose records may name further ones.
const MAX_LOOKUPS: usize = 16;

/// The addresses with an IP address that `address` stands for, or why there are none.
pub(super) async fn resolve(address: &PeerAddress) -> Result<Vec<Multiaddr>, String> {
    let (mut waiting, mut found, mut failure) =
        (vec![address.multiaddr().clone()], Vec::new(), None);
    let mut lookups = 0..MAX_LOOKUPS;
    while let Some(next) = waiting.pop() {
        let looked_up = match next.iter().next() {
            Some(Protocol::Ip4(_) | Protocol::Ip6(_)) => {
                found.push(next.clone());
                continue;
            }
            _ if lookups.next().is_none() => continue,
            Some(Protocol::Dnsaddr(name)) => records(&name).await,
            _ => hosts(&next).await,
        };
        match looked_up {
            Ok(more) => waiting.extend(more),
            Err(error) => failure = Some(format!("its name does not resolve: {error}")),
        }
    }
    if let id @ Some(Protocol::P2p(_)) = address.multiaddr().iter().last() {
        found.retain(|address| address.iter().last() == id);
    }
    match found.is_empty() {
        true => Err(failure.unwrap_or_else(|| "its name has no such address".into())),
        false => Ok(found),
    }
}

/// Through the system's resolver.
async fn hosts(address: &Multiaddr) -> Result<Vec<Multiaddr>, String> {
    let (name, wants_v4, wants_v6) = match address.iter().next() {
        Some(Protocol::Dns(name)) => (name, true, true),
        Some(Protocol::Dns4(name)) => (name, true, false),
        Some(Protocol::Dns6(name)) => (name, false, true),
        _ => return Ok(Vec::new()),
    };
    let sockets = tokio::net::lookup_host((&*name, 0)).await.map_err(|error| error.to_string())?;
    let ips = sockets
        .map(|socket| socket.ip())
        .filter(|ip| if ip.is_ipv4() { wants_v4 } else { wants_v6 });
    Ok(ips.filter_map(|ip| address.replace(0, |_| Some(ip.into()))).collect())
}

/// The addresses in a seed's TXT records, each after `dnsaddr=`.
async fn records(name: &str) -> Result<Vec<Multiaddr>, String> {
    let lookup =
        async { Resolver::builder_tokio()?.build()?.txt_lookup(format!("_dnsaddr.{name}")).await };
    let lookup = lookup.await.map_err(|error| error.to_string())?;
    let addresses = lookup.answers().iter().filter_map(|record| {
        let RData::TXT(text) = &record.data else { return None };
        let address: PeerAddress = text.to_string().strip_prefix("dnsaddr=")?.parse().ok()?;
        Some(address.multiaddr().clone())
    });
    Ok(addresses.collect())
}
