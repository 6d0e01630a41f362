//! The best nodes as a DNS zone, which makes any name server a seed.
//!
//! Nothing that a peer has written as text goes into it: only addresses at which a node has
//! answered, and the peer id that it proved there.

use std::{collections::HashSet, fmt, net::IpAddr, str::FromStr};

use anyhow::ensure;
use libp2p::multiaddr::Protocol;
use zpu_p2p::{Multiaddr, Scope, group_of};

use super::{
    rows::{Reach, Row},
    summary::Summary,
};
use crate::settings::Usage;

/// Records are few enough for one UDP answer: 512 bytes for addresses, and 1,232 for text.
const MAX_A: usize = 24;
const MAX_AAAA: usize = 12;
const MAX_TXT: usize = 8;
const TTL_S: u32 = 600;
/// For secondary servers: when to look for a new zone, to try that again, and to stop serving it.
const REFRESH_S: u32 = 600;
const RETRY_S: u32 = 120;
const EXPIRE_S: u32 = 604_800;
/// A name has at most 253 characters, and `hostmaster.` goes before the zone's.
const MAX_NAME: usize = 242;
const MAX_LABEL: usize = 63;

/// A domain name in lower case, without its final dot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct DomainName(String);

impl FromStr for DomainName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=MAX_LABEL).contains(&label.len())
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
                && !label.starts_with('-')
                && !label.ends_with('-')
        };
        if name.len() > MAX_NAME || !name.split('.').all(is_label) || name.parse::<IpAddr>().is_ok()
        {
            return Err(
                "give a domain name of letters, digits and hyphens, such as seed.example.org",
            );
        }
        Ok(Self(name))
    }
}

impl fmt::Display for DomainName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) struct Zone {
    name: DomainName,
    server: DomainName,
    /// An A record has no port, so only the nodes on this one are in them.
    port: u16,
}

/// An address at which a good node has answered.
struct Seed<'a> {
    peer_id: &'a str,
    address: &'a Multiaddr,
}

impl Zone {
    pub(super) fn new(
        name: DomainName,
        server: Option<DomainName>,
        port: u16,
    ) -> Result<Self, Usage> {
        let server = server.unwrap_or_else(|| match name.0.split_once('.') {
            Some((_, parent)) => DomainName(format!("ns.{parent}")),
            None => DomainName("localhost".into()),
        });
        if server == name || server.0.ends_with(&format!(".{name}")) {
            return Err(Usage(format!(
                "the name server {server} is inside the zone {name}, which would not hold its \
                 address: give --name-server a name outside it"
            )));
        }
        Ok(Self { name, server, port })
    }

    /// The zone file. Its serial number is the time, so that each is later than the last.
    pub(super) fn to_text(
        &self,
        rows: &[Row],
        summary: &Summary,
        unix_s: u64,
    ) -> anyhow::Result<String> {
        let seeds = best_seeds(rows, summary);
        ensure!(
            !seeds.is_empty(),
            "no node is fit for a seed, so no zone is written: one must answer directly, be at \
             the tip, and have a free slot. Run the census without --zone to see them"
        );
        let Self { name, server, port } = self;
        let serial = unix_s as u32;
        let mut lines = vec![
            format!("; Join with --bootnodes /dnsaddr/{name}, or --bootnodes {name}:{port}"),
            format!("$ORIGIN {name}."),
            format!("$TTL {TTL_S}"),
            format!(
                "@ IN SOA {server}. hostmaster.{name}. {serial} {REFRESH_S} {RETRY_S} {EXPIRE_S} {TTL_S}"
            ),
            format!("@ IN NS {server}."),
        ];
        let hosts = self.hosts(&seeds);
        let ipv4 = hosts.iter().filter(|host| host.is_ipv4()).take(MAX_A);
        lines.extend(ipv4.map(|host| format!("@ IN A {host}")));
        let ipv6 = hosts.iter().filter(|host| host.is_ipv6()).take(MAX_AAAA);
        lines.extend(ipv6.map(|host| format!("@ IN AAAA {host}")));
        for Seed { peer_id, address } in seeds.iter().take(MAX_TXT) {
            lines.push(format!("_dnsaddr IN TXT \"dnsaddr={address}/p2p/{peer_id}\""));
        }
        Ok(lines.join("\n") + "\n")
    }

    /// The hosts of the seeds that are on the zone's TCP port.
    fn hosts(&self, seeds: &[Seed]) -> Vec<IpAddr> {
        let mut hosts = Vec::new();
        for seed in seeds {
            let parts: Vec<Protocol> = seed.address.iter().collect();
            let host = match parts[..] {
                [Protocol::Ip4(ip), Protocol::Tcp(port)] if port == self.port => ip.into(),
                [Protocol::Ip6(ip), Protocol::Tcp(port)] if port == self.port => ip.into(),
                _ => continue,
            };
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        hosts
    }
}

/// The best first. Each subnet gets one place before any gets a second, so that an operator with
/// many nodes cannot fill the zone. Among equals the choice is random.
fn best_seeds<'a>(rows: &'a [Row], summary: &Summary) -> Vec<Seed<'a>> {
    let is_fit = |row: &&Row| {
        row.reach == Reach::Direct
            && summary.is_at_tip(row)
            && row.services.contains(&"blocks")
            && !row.full
    };
    let mut fit: Vec<&Row> = rows.iter().filter(is_fit).collect();
    fastrand::shuffle(&mut fit);
    fit.sort_by_key(|row| (row.knows_next_upgrade == Some(false), row.earliest_body != Some(0)));
    let mut seeds = Vec::new();
    for row in fit {
        seeds.extend(row.addresses.iter().map(|address| Seed { peer_id: &row.peer_id, address }));
    }
    // The zone of a public network must not show the addresses of the census's own local one.
    let widest = seeds.iter().filter_map(|seed| Scope::of(seed.address)).max();
    seeds.retain(|seed| Scope::of(seed.address) == widest);

    let mut groups = HashSet::new();
    let (mut first, further): (Vec<Seed>, Vec<Seed>) =
        seeds.into_iter().partition(|seed| groups.insert(group_of(seed.address)));
    first.extend(further);
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(address: &str, height: u64) -> Row {
        Row {
            peer_id: zpu_p2p::PeerId::random().to_string(),
            reach: Reach::Direct,
            addresses: vec![address.parse().unwrap()],
            version: None,
            height: Some(height),
            best_hash: None,
            total_work: None,
            caught_up: Some(true),
            services: vec!["blocks"],
            earliest_body: Some(0),
            next_upgrade: None,
            knows_next_upgrade: None,
            full: false,
            error: None,
        }
    }

    #[test]
    fn a_zone_has_the_public_nodes_at_the_tip_and_no_subnet_fills_it() {
        let crowd = (1..=100).map(|host| row(&format!("/ip4/192.0.2.{host}/tcp/9440"), 50));
        let mut rows: Vec<Row> = crowd.collect();
        let listed =
            ["/ip4/198.51.100.1/tcp/9440", "/ip6/2001:db8::1/tcp/9440", "/ip4/203.0.113.1/tcp/1"];
        rows.extend(listed.map(|address| row(address, 50)));
        rows.push(row("/ip4/10.0.0.1/tcp/9440", 50));
        rows.push(row("/ip4/198.18.0.1/tcp/9440", u64::MAX));
        rows.push(Row { reach: Reach::Unreachable, ..row("/ip4/198.19.0.1/tcp/9440", 50) });
        let summary = Summary { height: Some(50), ..Summary::default() };
        let zone = Zone::new("Seed.Example.org.".parse().unwrap(), None, 9440).unwrap();
        let text = zone.to_text(&rows, &summary, 7).unwrap();

        for expected in listed.into_iter().chain([
            "IN A 198.51.100.1",
            "IN AAAA 2001:db8::1",
            "NS ns.example.org.",
        ]) {
            assert!(text.contains(expected), "{expected} is not in\n{text}");
        }
        for unexpected in ["10.0.0.1", "198.18.", "198.19.", "IN A 203."] {
            assert!(!text.contains(unexpected), "{unexpected} is in\n{text}");
        }
        assert_eq!(text.matches(" IN A ").count(), MAX_A);
        assert_eq!(text.matches(" IN TXT ").count(), MAX_TXT);
        assert!(zone.to_text(&rows[104..], &summary, 7).is_err());
    }
}
