//! Tells the operator, and the program that started the node, where it can be reached.

use std::net::SocketAddr;

use libp2p::multiaddr::Protocol;
use zpu_p2p::{Multiaddr, Network, Scope};
use zpu_support::output::{Format, print_line};

use crate::{
    folder::{self, Folder},
    settings::Settings,
    shell::quote,
};

/// Where the node's own servers listen.
pub(super) struct Served {
    pub(super) api: SocketAddr,
    pub(super) stratum: Option<SocketAddr>,
    pub(super) explorer: Option<SocketAddr>,
}

/// Over TCP if there is a choice. An address with a name was given by the user.
fn furthest_reaching(addresses: &[Multiaddr]) -> Option<&Multiaddr> {
    addresses.iter().rev().max_by_key(|address| {
        let is_name = matches!(
            address.iter().next(),
            Some(Protocol::Dns(_) | Protocol::Dns4(_) | Protocol::Dns6(_) | Protocol::Dnsaddr(_))
        );
        let scope = if is_name { Some(Scope::Public) } else { Scope::of(address) };
        let is_tcp = address.iter().any(|part| matches!(part, Protocol::Tcp(_)));
        (scope, is_tcp)
    })
}

/// Says where the node can be reached.
pub(super) fn announce(
    network: &Network,
    settings: &Settings,
    folder: &Folder,
    served: &Served,
    format: Format,
) {
    let api = format!("http://{}", served.api);
    let addresses = network.info().borrow().addresses.clone();
    if let Some(address) = furthest_reaching(&addresses) {
        tracing::info!(
            "others join with: zpu-node --chain {} --bootnodes {address}",
            quote(&settings.shown_chain())
        );
    }
    tracing::info!("the API and the web page are at {api}");
    tracing::info!("the API's cookie is in {}", folder.path.join(zpu_api::cookie::FILE).display());
    let stratum = served.stratum.map(|address| format!("stratum+tcp://{address}"));
    if let Some(url) = &stratum {
        tracing::info!("rigs mine with: zpu-cli mine --node {url} --address ADDRESS");
    }
    let explorer = served.explorer.map(|address| format!("http://{address}"));
    if let Some(url) = &explorer {
        tracing::info!("the public explorer is at {url}");
    }
    let running = serde_json::json!({
        "pid": std::process::id(),
        "api": api,
        "stratum": stratum,
        "explorer": explorer,
        "peer_id": network.peer_id().to_string(),
        "listen_addrs": Vec::from_iter(addresses.iter().map(ToString::to_string)),
    });
    folder.save(folder::RUNNING, format!("{running}\n").as_bytes());
    if format == Format::Json {
        print_line(&running.to_string()).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_are_told_the_address_that_reaches_furthest() {
        let nearest_first = [
            "/ip6/fe80::1/tcp/9440",
            "/ip4/127.0.0.1/tcp/9440",
            "/ip4/192.168.1.2/udp/9440/quic-v1",
            "/ip4/192.168.1.2/tcp/9440",
            "/dns/home.test/tcp/9440",
        ];
        let addresses = nearest_first.map(|address| address.parse().unwrap());
        for last in 0..addresses.len() {
            assert_eq!(furthest_reaching(&addresses[..=last]), Some(&addresses[last]));
        }
    }
}
