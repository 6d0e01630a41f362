//! Decides which address to visit next.
//!
//! Any node can name any address, so the walker could be aimed at a host that is no node at all.
//! Hence a node may name only addresses that it could reach itself, a host gets one visit at a
//! time, and a host that keeps failing is left alone.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    net::IpAddr,
};

use libp2p::{Multiaddr, PeerId};

use super::findings::{Answer, Census};
use crate::{
    address::{Scope, ip_of, is_circuit, is_quic, may_dial, origin_of, peer_id_of, without_id},
    limits::MAX_PEER_ADDRESSES,
    wire::contacts::Contact,
};

/// The nodes that a census keeps. Peers can make up any number.
const MAX_NODES: usize = 20_000;
/// The addresses that it keeps of one node. One answer fills only half of them, so that a false
/// answer leaves room for a true one.
const MAX_ADDRESSES: usize = 2 * MAX_PEER_ADDRESSES;
/// After this many failures in a row, a host is not dialled again. That is as many as the nodes
/// that one relay can carry.
const MAX_FAILURES_PER_HOST: u32 = 32;
/// A node that takes the connection and leaves a question open may only be busy. It could be the
/// only one that knows some others, so it is visited again, up to this many times.
const MAX_REPEATS: u32 = 2;
const HOST_GIVEN_UP: &str = "it was not dialled, as too many dials of its host have failed";

/// One address to visit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target {
    /// Who should answer. A bootnode's address need not say.
    pub(super) peer: Option<PeerId>,
    pub(super) address: Multiaddr,
    is_bootnode: bool,
    /// How often it has been visited before.
    repeats: u32,
}

/// What a visit brings if a node of this network answers.
pub(super) struct Visited {
    pub(super) peer: PeerId,
    pub(super) answer: Answer,
    /// The other nodes that it names, and itself with the addresses that it lists.
    pub(super) contacts: Vec<Contact>,
}

#[derive(Default)]
pub(super) struct Crawl {
    pub(super) census: Census,
    bootnodes: VecDeque<Multiaddr>,
    /// The nodes that may have an address left to try, and are not being visited.
    queue: VecDeque<PeerId>,
    /// The nodes that are in the queue, or being visited.
    pending: HashSet<PeerId>,
    /// Visits to make again, when no other is due.
    repeats: VecDeque<Target>,
    tried: HashSet<(PeerId, Multiaddr)>,
    /// The hosts that are being visited. Loopback is exempt from the limits on hosts.
    busy_hosts: HashSet<IpAddr>,
    failures: HashMap<IpAddr, u32>,
}

impl Crawl {
    pub(super) fn add_bootnode(&mut self, address: Multiaddr) {
        if !self.bootnodes.contains(&address) {
            self.bootnodes.push_back(address);
        }
    }

    /// The next visit to begin, if one may begin now. [`Crawl::finish`] must follow. If there is
    /// none while no visit is under way, the census is complete.
    pub(super) fn next_target(&mut self) -> Option<Target> {
        let target =
            self.next_bootnode().or_else(|| self.next_node()).or_else(|| self.next_repeat())?;
        self.busy_hosts.extend(origin_of(&target.address));
        Some(target)
    }

    fn next_bootnode(&mut self) -> Option<Target> {
        let index = self.bootnodes.iter().position(|address| !self.is_busy(address))?;
        let address = self.bootnodes.remove(index)?;
        Some(Target {
            peer: peer_id_of(&address),
            address: without_id(address),
            is_bootnode: true,
            repeats: 0,
        })
    }

    fn next_node(&mut self) -> Option<Target> {
        for _ in 0..self.queue.len() {
            let peer = self.queue.pop_front()?;
            match self.next_address(peer) {
                None => {
                    self.pending.remove(&peer);
                    let sighting = self.census.nodes.entry(peer).or_default();
                    if sighting.answer.is_none() {
                        sighting.failure.get_or_insert_with(|| HOST_GIVEN_UP.into());
                    }
                }
                Some(address) if self.is_busy(&address) => self.queue.push_back(peer),
                Some(address) => {
                    self.tried.insert((peer, address.clone()));
                    return Some(Target {
                        peer: Some(peer),
                        address,
                        is_bootnode: false,
                        repeats: 0,
                    });
                }
            }
        }
        None
    }

    fn next_repeat(&mut self) -> Option<Target> {
        let index = self.repeats.iter().position(|target| !self.is_busy(&target.address))?;
        self.repeats.remove(index)
    }

    /// A visit has made its connection, and has not got all its answers.
    pub(super) fn repeat(&mut self, target: &Target) {
        if target.repeats < MAX_REPEATS {
            self.repeats.push_back(Target { repeats: target.repeats + 1, ..target.clone() });
        }
    }

    /// A node is tried until it has answered directly over each IP version: TCP first, as that is
    /// what a DNS seed stands for. A relay is used only for a node that has not answered.
    fn next_address(&self, peer: PeerId) -> Option<Multiaddr> {
        let sighting = self.census.nodes.get(&peer)?;
        let is_ipv6 = |address: &Multiaddr| ip_of(address).is_some_and(|ip| ip.is_ipv6());
        let adds_nothing = |address: &Multiaddr| {
            sighting.reached_at.iter().any(|reached| {
                is_circuit(address)
                    || (!is_circuit(reached) && is_ipv6(reached) == is_ipv6(address))
            })
        };
        let untried = sighting.addresses.iter().filter(|address| {
            let was_tried = self.tried.contains(&(peer, (*address).clone()));
            !was_tried && !self.is_given_up(address) && !adds_nothing(address)
        });
        untried.min_by_key(|address| (is_circuit(address), is_quic(address))).cloned()
    }

    fn is_busy(&self, address: &Multiaddr) -> bool {
        origin_of(address).is_some_and(|host| self.busy_hosts.contains(&host))
    }

    fn is_given_up(&self, address: &Multiaddr) -> bool {
        let failures = origin_of(address).and_then(|host| self.failures.get(&host));
        failures.is_some_and(|failures| *failures >= MAX_FAILURES_PER_HOST)
    }

    /// Takes the end of a visit: what it brought, or why it failed.
    pub(super) fn finish(&mut self, target: Target, result: Result<Visited, String>) {
        if let Some(host) = origin_of(&target.address) {
            self.busy_hosts.remove(&host);
            let failures = self.failures.entry(host).or_default();
            *failures = if result.is_ok() { 0 } else { *failures + 1 };
        }
        let is_first = target.repeats == 0;
        // A node that came from the queue goes back, as it may have more addresses to try.
        if is_first && !target.is_bootnode {
            self.queue.extend(target.peer);
        }
        match result {
            Ok(visited) => self.take(&target.address, visited),
            Err(reason) if is_first => self.note_failure(&target, reason),
            Err(_) => {}
        }
    }

    fn note_failure(&mut self, target: &Target, reason: String) {
        if let Some(peer) = target.peer
            && !target.is_bootnode
        {
            self.census.nodes.entry(peer).or_default().failure.get_or_insert(reason);
        } else {
            let error = format!("cannot reach the bootnode {}: {reason}", target.address);
            self.census.bootnode_errors.push(error);
        }
    }

    fn take(&mut self, address: &Multiaddr, visited: Visited) {
        let sighting = self.census.nodes.entry(visited.peer).or_default();
        for list in [&mut sighting.addresses, &mut sighting.reached_at] {
            if !list.contains(address) {
                list.push(address.clone());
            }
        }
        let before = sighting.answer.take().unwrap_or_default();
        sighting.answer = Some(Answer {
            agent: visited.answer.agent.or(before.agent),
            status: visited.answer.status.or(before.status),
            is_full: visited.answer.is_full,
        });
        for contact in visited.contacts {
            self.learn(contact, Scope::of(address));
        }
    }

    fn learn(&mut self, contact: Contact, source: Option<Scope>) {
        let Contact { peer, mut addresses } = contact;
        addresses.retain(|address| may_dial(source, address));
        addresses.truncate(MAX_PEER_ADDRESSES);
        if addresses.is_empty() {
            return;
        }
        if self.census.nodes.len() >= MAX_NODES && !self.census.nodes.contains_key(&peer) {
            self.census.is_cut_short = true;
            return;
        }
        let known = &mut self.census.nodes.entry(peer).or_default().addresses;
        for address in addresses.into_iter().map(without_id) {
            if known.len() < MAX_ADDRESSES && !known.contains(&address) {
                known.push(address);
                if self.pending.insert(peer) {
                    self.queue.push_back(peer);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contact(peer: PeerId, addresses: &[&str]) -> Contact {
        Contact { peer, addresses: addresses.iter().map(|text| text.parse().unwrap()).collect() }
    }

    fn answer(peer: PeerId, contacts: Vec<Contact>) -> Result<Visited, String> {
        Ok(Visited { peer, answer: Answer::default(), contacts })
    }

    /// A crawl whose public bootnode has named these.
    fn told_of(contacts: Vec<Contact>) -> Crawl {
        let mut crawl = Crawl::default();
        crawl.add_bootnode("/ip4/192.0.2.1/tcp/9440".parse().unwrap());
        let bootnode = crawl.next_target().unwrap();
        crawl.finish(bootnode, answer(PeerId::random(), contacts));
        crawl
    }

    #[test]
    fn a_host_that_peers_name_many_times_gets_one_dial_at_a_time_and_few_in_all() {
        let port = |port| contact(PeerId::random(), &[&format!("/ip4/198.51.100.1/tcp/{port}")]);
        let mut contacts: Vec<Contact> = (1..=100).map(port).collect();
        contacts.push(contact(PeerId::random(), &["/ip4/127.0.0.1/tcp/1", "/ip4/10.0.0.1/tcp/1"]));
        let mut crawl = told_of(contacts);
        let mut dials = 0;
        while let Some(target) = crawl.next_target() {
            assert_eq!(crawl.next_target(), None);
            crawl.finish(target, Err("refused".into()));
            dials += 1;
        }
        assert_eq!(dials, MAX_FAILURES_PER_HOST);
        assert_eq!(crawl.census.nodes.len(), 101, "no private address was taken");
        assert_eq!(crawl.census.nodes.values().filter(|node| node.failure.is_some()).count(), 100);
    }

    #[test]
    fn a_node_that_leaves_questions_open_is_visited_again_but_not_for_ever() {
        let busy = PeerId::random();
        let mut crawl = told_of(vec![contact(busy, &["/ip4/198.51.100.1/tcp/1"])]);
        let mut visits = 0;
        while let Some(target) = crawl.next_target() {
            visits += 1;
            crawl.repeat(&target);
            let result = if visits == 2 { answer(busy, Vec::new()) } else { Err("silent".into()) };
            crawl.finish(target, result);
        }
        assert_eq!(visits, 1 + MAX_REPEATS);
        assert!(
            crawl.census.nodes[&busy].answer.is_some() && crawl.census.bootnode_errors.is_empty()
        );
    }

    #[test]
    fn a_false_address_hides_no_node_and_each_ip_version_is_tried_once() {
        let [sought, friend] = [PeerId::random(), PeerId::random()];
        let mut crawl = told_of(vec![
            contact(sought, &["/ip4/198.51.100.1/tcp/1"]),
            contact(friend, &["/ip4/198.51.100.2/tcp/1"]),
        ]);
        let relayed = format!("/ip4/198.51.100.2/tcp/1/p2p/{friend}/p2p-circuit");
        let direct = ["/ip4/198.51.100.3/tcp/1", "/ip6/2001:db8::3/tcp/1"];
        let listed = [&relayed, "/ip4/198.51.100.3/udp/1/quic-v1", direct[0], direct[1]];
        let mut visited = Vec::new();
        while let Some(target) = crawl.next_target() {
            let result = match (target.peer.unwrap(), visited.len()) {
                (_, 0) => Err("refused".into()),
                (peer, _) => answer(peer, vec![contact(sought, &listed)]),
            };
            visited.push(target.address.to_string());
            crawl.finish(target, result);
        }
        assert_eq!(visited[2..], direct);
        assert_eq!(crawl.census.nodes[&sought].reached_at.len(), 2);
    }
}
