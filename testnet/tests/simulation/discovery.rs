//! Networks that the real planner wires up, from one bootnode.

use std::collections::BTreeSet;

use zpu_p2p::{
    Multiaddr, PeerId, Scope,
    discovery::{Planner, Step},
    limits::{MAX_INBOUND, TARGET_OUTBOUND},
    wire::contacts::Contact,
};
use zpu_testnet::easy_params;

use crate::{
    host::{host_of, peer_id},
    on_one_thread,
    world::World,
};

const TICK_MS: u64 = 500;
/// In ticks, as the driver does once it has asked a few times.
const ASKING_INTERVAL: usize = 30;
const BOOTNODE: usize = 0;

struct Member {
    planner: Planner,
    address: Multiaddr,
    is_reachable: bool,
    /// It names only its own kind, and dials only its victim.
    is_hostile: bool,
    outbound: BTreeSet<usize>,
    inbound: BTreeSet<usize>,
}

struct Network {
    members: Vec<Member>,
    random: fastrand::Rng,
    ticks: usize,
}

impl Network {
    /// Each member is in a subnet of its own.
    fn new(count: usize, is_reachable: impl Fn(usize) -> bool) -> Self {
        let member = |index: usize| Member {
            planner: Planner::new(index as u64),
            address: format!("/ip4/{}.{}.0.1/tcp/9440", 20 + index / 256, index % 256)
                .parse()
                .unwrap(),
            is_reachable: is_reachable(index),
            is_hostile: false,
            outbound: BTreeSet::new(),
            inbound: BTreeSet::new(),
        };
        Self {
            members: (0..count).map(member).collect(),
            random: fastrand::Rng::with_seed(1),
            ticks: 0,
        }
    }

    fn contact(&self, index: usize) -> Contact {
        Contact { peer: peer_id(index), addresses: vec![self.members[index].address.clone()] }
    }

    fn ask(&mut self, asker: usize, source: usize) {
        let contacts = if self.members[source].is_hostile {
            let hostile = (0..self.members.len()).filter(|&other| self.members[other].is_hostile);
            hostile.map(|other| self.contact(other)).collect()
        } else {
            self.members[source].planner.contacts_for(Some(Scope::Public))
        };
        let from = self.members[source].address.clone();
        for contact in contacts.into_iter().filter(|contact| contact.peer != peer_id(asker)) {
            self.members[asker].planner.add_hearsay(contact, &from);
        }
    }

    /// `member` tells `listener` its address, if it has one that can be dialled.
    fn identify(&mut self, member: usize, listener: usize) {
        if self.members[member].is_reachable {
            let contact = self.contact(member);
            let address = self.members[member].address.clone();
            self.members[listener].planner.add_own_addresses(contact, &address);
        }
    }

    /// A full member still takes the caller's address, and gives others.
    fn dial(&mut self, from: usize, to: usize) {
        if !self.members[to].is_reachable {
            return self.members[from].planner.ended(&peer_id(to));
        }
        self.identify(from, to);
        if self.members[to].inbound.len() >= MAX_INBOUND {
            let now_ms = self.ticks as u64 * TICK_MS;
            self.members[from].planner.turned_away(&peer_id(to), now_ms + 60_000);
        } else {
            self.identify(to, from);
            let dialled = self.members[to].address.clone();
            self.members[from].outbound.insert(to);
            self.members[from].planner.joined(peer_id(to), Some(&dialled));
            self.members[to].inbound.insert(from);
            self.members[to].planner.joined(peer_id(from), None);
        }
        self.ask(from, to);
    }

    fn part(&mut self, from: usize, to: usize) {
        self.members[from].outbound.remove(&to);
        self.members[from].planner.ended(&peer_id(to));
        self.members[to].inbound.remove(&from);
    }

    fn tick(&mut self, index: usize) {
        let Member { planner, outbound, inbound, .. } = &mut self.members[index];
        let is_free =
            |other| other != index && !outbound.contains(&other) && !inbound.contains(&other);
        let has_enough = planner.has_enough();
        let needs_bootnode = is_free(BOOTNODE) && !has_enough;
        let may_dial = |peer: &PeerId| host_of(*peer) != BOOTNODE && is_free(host_of(*peer));
        for step in planner.tick(self.ticks as u64 * TICK_MS, may_dial) {
            match step {
                Step::Dial(contact) => self.dial(index, host_of(contact.peer)),
                Step::Leave(peer) => self.part(index, host_of(peer)),
            }
        }
        if has_enough {
            self.part(index, BOOTNODE);
        }
        if (self.ticks + index).is_multiple_of(ASKING_INTERVAL) {
            if needs_bootnode {
                self.dial(index, BOOTNODE);
            }
            let member = &self.members[index];
            let peers = Vec::from_iter(member.outbound.union(&member.inbound).copied());
            if let Some(source) = self.random.choice(peers)
                && member.planner.wants_more()
            {
                self.ask(index, source);
            }
        }
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds * 1000 / TICK_MS {
            self.ticks += 1;
            for index in 0..self.members.len() {
                if !self.members[index].is_hostile {
                    self.tick(index);
                }
            }
        }
    }
}

/// A tenth can be reached. The bootnode is left out of the network that then has to agree.
fn form_one_network(count: usize) {
    let mut network = Network::new(count, |index| index % 10 == 0);
    network.run(300);
    let mut world = World::new(easy_params(), count, 1);
    for (index, member) in network.members.iter().enumerate().skip(1) {
        assert!(member.outbound.len() <= TARGET_OUTBOUND + 1);
        for &to in member.outbound.iter().filter(|&&to| to != BOOTNODE) {
            world.wire(index, to);
        }
    }
    let degrees = || world.hosts[1..].iter().map(|host| host.neighbours.len());
    println!(
        "peers: {:?} to {:?}, {} on average",
        degrees().min(),
        degrees().max(),
        degrees().sum::<usize>() / count
    );
    for host in 1..count {
        world.hosts[host].start(&world.params, host as u64);
    }
    world.reconnect();
    for miner in [1, count / 2, count - 1] {
        let block = world.mine(miner).unwrap();
        let all_have_it = |world: &World| world.hosts[1..].iter().all(|host| host.tip() == block);
        assert!(
            world.run_until(10_000, all_have_it),
            "the block of host {miner} does not reach everyone"
        );
    }
}

#[test]
fn a_thousand_nodes_of_which_a_tenth_can_be_reached_agree_on_the_tip() {
    on_one_thread(|| form_one_network(1000));
}

#[test]
fn peers_from_two_subnets_take_two_outbound_slots_at_most() {
    let mut network = Network::new(200, |_| true);
    for (index, member) in network.members.iter_mut().enumerate().skip(20) {
        member.is_hostile = true;
        member.address = format!("/ip4/66.{}.{index}.1/tcp/9440", index % 2).parse().unwrap();
    }
    // They have filled the victim's inbound slots, and its book, before it has dialled anyone.
    let victim = 1;
    for hostile in 20..200 {
        network.dial(hostile, victim);
        network.ask(victim, hostile);
    }
    for honest in 2..20 {
        network.dial(honest, BOOTNODE);
    }
    network.run(60);
    let outbound = &network.members[victim].outbound;
    let hostile = outbound.iter().filter(|&&peer| network.members[peer].is_hostile).count();
    assert!(hostile <= 2 && outbound.len() - hostile >= 4, "{outbound:?}");
}
