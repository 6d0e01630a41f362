//! Looks up the host names and DNS seeds that the operator gave.

use hickory_resolver::{Resolver, proto::rr::RData};
use libp2p::{Multiaddr, multiaddr::Protocol};

use crate::address::{PeerAddress, ip_of, peer_id_of};

/// Names looked up for one `/dnsaddr`, whose records may name further ones.
const MAX_LOOKUPS: usize = 16;

/// The addresses with an IP address that `address` stands for, or why there are none.
pub(super) async fn resolve(address: &PeerAddress) -> Result<Vec<Multiaddr>, String> {
    let mut waiting = vec![address.multiaddr().clone()];
    let mut found = Vec::new();
    let mut failure = None;
    let mut lookups = 0;
    while let Some(next) = waiting.pop() {
        if ip_of(&next).is_some() {
            found.push(next);
            continue;
        }
        if lookups == MAX_LOOKUPS {
            continue;
        }
        lookups += 1;
        let looked_up = match next.iter().next() {
            Some(Protocol::Dnsaddr(name)) => records(&name).await,
            _ => hosts(&next).await,
        };
        match looked_up {
            Ok(more) => waiting.extend(more),
            Err(error) => failure = Some(format!("its name does not resolve: {error}")),
        }
    }
    if let Some(peer) = peer_id_of(address.multiaddr()) {
        found.retain(|address| peer_id_of(address) == Some(peer));
    }
    if found.is_empty() {
        return Err(failure.unwrap_or_else(|| "its name has no such address".into()));
    }
    Ok(found)
}

/// The address with each IP address that the system's resolver gives for its name.
async fn hosts(address: &Multiaddr) -> Result<Vec<Multiaddr>, String> {
    let Some(host) = address.iter().next() else { return Ok(Vec::new()) };
    let (Protocol::Dns(name) | Protocol::Dns4(name) | Protocol::Dns6(name)) = &host else {
        return Ok(Vec::new());
    };
    let sockets =
        tokio::net::lookup_host((name.as_ref(), 0)).await.map_err(|error| error.to_string())?;
    let ips = sockets.map(|socket| socket.ip()).filter(|ip| match host {
        Protocol::Dns4(_) => ip.is_ipv4(),
        Protocol::Dns6(_) => ip.is_ipv6(),
        _ => true,
    });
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
