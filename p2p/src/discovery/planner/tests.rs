use super::*;
use crate::limits::{MAX_KNOWN_PER_GROUP, MAX_KNOWN_PER_SOURCE};

fn at(host: &str) -> Multiaddr {
    format!("/ip4/{host}/tcp/1").parse().unwrap()
}

fn peer_at(host: &str) -> Contact {
    Contact { peer: PeerId::random(), addresses: vec![at(host)] }
}

/// Lets every dial succeed, and gives what was dialled.
fn run(planner: &mut Planner, from_ms: u64, ticks: u64) -> Vec<Step> {
    let mut all = Vec::new();
    for tick in 0..ticks {
        for step in planner.tick(from_ms + 500 * tick, |_| true) {
            if let Step::Dial(Contact { peer, addresses }) = &step {
                planner.joined(*peer, Some(&addresses[0]));
            }
            all.push(step);
        }
    }
    all
}

#[test]
fn one_subnet_gets_one_slot_once_there_are_others_and_a_small_part_of_the_book() {
    let planner = &mut Planner::new(1);
    for host in 0..=255 {
        planner.add_own_addresses(peer_at(&format!("11.0.0.{host}")), &at("11.0.0.1"));
    }
    assert_eq!(planner.book.peers.len(), MAX_KNOWN_PER_GROUP);
    assert_eq!(run(planner, 0, 20).len(), 1 + TARGET_NEIGHBOURS);
    assert!(!planner.has_enough() && planner.anchors().len() == 1);
    for subnet in 0..=255 {
        planner.add_hearsay(peer_at(&format!("12.{subnet}.0.1")), &at("13.0.0.1"));
    }
    assert_eq!(planner.book.peers.len(), MAX_KNOWN_PER_GROUP + MAX_KNOWN_PER_SOURCE);
    run(planner, 10_000, 20);
    let groups = planner.slots.values().map(|slot| group_of(&slot.addresses[0]));
    assert_eq!(planner.slots.len(), TARGET_OUTBOUND);
    assert_eq!(groups.collect::<std::collections::BTreeSet<_>>().len(), TARGET_OUTBOUND);
}

#[test]
fn a_restart_dials_its_anchors_first_and_a_visit_ends() {
    let planner = &mut Planner::new(1);
    for subnet in 0..50 {
        planner.add_own_addresses(peer_at(&format!("11.{subnet}.0.1")), &at("12.0.0.1"));
    }
    assert_eq!(run(planner, 0, 20).len(), TARGET_OUTBOUND);
    let anchors = planner.anchors();
    let visit = run(planner, 200_000, 60);
    assert!(
        matches!(&visit[..], [Step::Dial(visited), Step::Leave(left)] if visited.peer == *left)
    );

    let mut next = Planner::new(2);
    for contact in planner.saved() {
        let was_tried = planner.is_tried(&contact.peer);
        next.restore(contact, was_tried);
    }
    for anchor in &anchors {
        next.restore_anchor(*anchor);
    }
    let first = run(&mut next, 0, 1);
    assert_eq!(first.len(), 2);
    for step in first {
        assert!(matches!(step, Step::Dial(contact) if anchors.contains(&contact.peer)));
    }
}

#[test]
fn neither_an_empty_list_nor_hearsay_erases_an_address_that_works() {
    let mut planner = Planner::new(1);
    let contact = peer_at("11.0.0.1");
    let moved_to = |host| Contact { peer: contact.peer, addresses: vec![at(host)] };
    planner.add_own_addresses(contact.clone(), &at("11.0.0.1"));
    planner.add_own_addresses(moved_to("192.168.0.2"), &at("11.0.0.1"));
    planner.add_hearsay(moved_to("12.0.0.1"), &at("13.0.0.1"));
    assert_eq!(planner.contacts_for(Some(Scope::Public)), [contact]);
    assert_eq!(planner.contacts_for(Some(Scope::Loopback)), []);
}

#[test]
fn peers_on_another_branch_give_up_their_slots_but_a_few_stay_until_others_come() {
    let planner = &mut Planner::new(1);
    let learn = |planner: &mut Planner, subnets: std::ops::Range<u8>| {
        for subnet in subnets {
            planner.add_own_addresses(peer_at(&format!("11.{subnet}.0.1")), &at("12.0.0.1"));
        }
    };
    learn(planner, 0..8);
    assert_eq!(run(planner, 0, 20).len(), TARGET_OUTBOUND);
    let elsewhere: Vec<PeerId> = planner.slots.keys().copied().collect();
    for peer in &elsewhere {
        planner.set_aside(peer, true);
    }
    assert!(!planner.has_enough() && planner.anchors().is_empty());
    run(planner, 10_000, 20);
    assert_eq!(planner.slots.len(), MAX_SET_ASIDE);

    learn(planner, 8..16);
    run(planner, 20_000, 20);
    assert_eq!(planner.slots.len(), TARGET_OUTBOUND);
    assert!(elsewhere.iter().all(|peer| !planner.slots.contains_key(peer)));
}
