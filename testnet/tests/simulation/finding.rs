//! Networks that the real planner wires up, from one bootnode.

use std::collections::BTreeSet;

use zpu_p2p::{
    Multiaddr, Scope,
    contacts::Contact,
    limits::{MAX_INBOUND, TARGET_OUTBOUND},
    planner::{Planner, Step},
};
use zpu_testnet::easy_params;

use crate::{
    alone,
    host::{host_of, peer_id},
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

struct Crowd {
    members: Vec<Member>,
    random: fastrand::Rng,
    ticks: usize,
}

impl Crowd {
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
        (peer_id(index), vec![self.members[index].address.clone()])
    }

    fn ask(&mut self, asker: usize, teller: usize) {
        let contacts = match self.members[teller].is_hostile {
            true => (0..self.members.len())
                .filter(|&other| self.members[other].is_hostile)
                .map(|other| self.contact(other))
                .collect(),
            false => self.members[teller].planner.contacts_for(Some(Scope::Public)),
        };
        let from = self.members[teller].address.clone();
        for contact in contacts.into_iter().filter(|(peer, _)| *peer != peer_id(asker)) {
            self.members[asker].planner.hear(contact, &from);
        }
    }

    /// A full member still takes the caller's address, and gives others.
    fn dial(&mut self, from: usize, to: usize) {
        let (callee, now_ms) = (&self.members[to], self.ticks as u64 * TICK_MS);
        let (is_reachable, is_full) = (callee.is_reachable, callee.inbound.len() >= MAX_INBOUND);
        if is_reachable && !is_full {
            self.members[from].outbound.insert(to);
            self.members[to].inbound.insert(from);
            for (one, other) in [(from, to), (to, from)] {
                let (contact, address) = (self.contact(other), self.members[other].address.clone());
                if self.members[other].is_reachable {
                    self.members[one].planner.meet(contact, &address);
                }
                self.members[one].planner.joined(peer_id(other), (one == from).then_some(&address));
            }
        } else if is_reachable {
            self.members[from].planner.turned_away(&peer_id(to), now_ms + 60_000);
        } else {
            self.members[from].planner.ended(&peer_id(to));
        }
        if is_reachable && is_full && self.members[from].is_reachable {
            let (contact, address) = (self.contact(from), self.members[from].address.clone());
            self.members[to].planner.meet(contact, &address);
        }
        if is_reachable {
            self.ask(from, to);
        }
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
        let (has_enough, needs_bootnode) = (planner.has_enough(), is_free(BOOTNODE));
        for step in planner.tick(self.ticks as u64 * TICK_MS, |peer| {
            host_of(*peer) != BOOTNODE && is_free(host_of(*peer))
        }) {
            match step {
                Step::Dial((peer, _)) => self.dial(index, host_of(peer)),
                Step::Leave(peer) => self.part(index, host_of(peer)),
            }
        }
        if has_enough {
            self.part(index, BOOTNODE);
        }
        if (self.ticks + index).is_multiple_of(ASKING_INTERVAL) {
            if needs_bootnode && !has_enough {
                self.dial(index, BOOTNODE);
            }
            let member = &self.members[index];
            let peers = Vec::from_iter(member.outbound.union(&member.inbound).copied());
            if let Some(teller) = self.random.choice(peers).filter(|_| member.planner.wants_more())
            {
                self.ask(index, teller);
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
    let mut crowd = Crowd::new(count, |index| index % 10 == 0);
    crowd.run(300);
    let mut world = World::new(easy_params(), count, 1);
    for (index, member) in crowd.members.iter().enumerate().skip(1) {
        assert!(member.outbound.len() <= TARGET_OUTBOUND + 1);
        member.outbound.iter().filter(|&&to| to != BOOTNODE).for_each(|&to| world.wire(index, to));
    }
    let degrees = || world.hosts[1..].iter().map(|host| host.neighbours.len());
    println!(
        "peers: {:?} to {:?}, {} on average",
        degrees().min(),
        degrees().max(),
        degrees().sum::<usize>() / count
    );
    (1..count).for_each(|host| world.hosts[host].start(&world.params, host as u64));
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
    alone(|| form_one_network(1000));
}

#[test]
fn peers_from_two_subnets_take_two_outbound_slots_at_most() {
    let mut crowd = Crowd::new(200, |_| true);
    for (index, member) in crowd.members.iter_mut().enumerate().skip(20) {
        member.is_hostile = true;
        member.address = format!("/ip4/66.{}.{index}.1/tcp/9440", index % 2).parse().unwrap();
    }
    // They have filled the victim's inbound slots, and its book, before it has dialled anyone.
    let victim = 1;
    (20..200).for_each(|hostile| {
        crowd.dial(hostile, victim);
        crowd.ask(victim, hostile);
    });
    (2..20).for_each(|honest| crowd.dial(honest, BOOTNODE));
    crowd.run(60);
    let outbound = &crowd.members[victim].outbound;
    let hostile = outbound.iter().filter(|&&peer| crowd.members[peer].is_hostile).count();
    assert!(hostile <= 2 && outbound.len() - hostile >= 4, "{outbound:?}");
}
