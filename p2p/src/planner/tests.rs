use super::*;
use crate::limits::{MAX_KNOWN_PER_GROUP, MAX_KNOWN_PER_SOURCE};

fn at(host: &str) -> Multiaddr {
    format!("/ip4/{host}/tcp/1").parse().unwrap()
}

fn peer_at(host: &str) -> Contact {
    (PeerId::random(), vec![at(host)])
}

/// Lets every dial succeed, and gives what was dialled.
fn run(planner: &mut Planner, from_ms: u64, ticks: u64) -> Vec<Step> {
    let mut all = Vec::new();
    for tick in 0..ticks {
        for step in planner.tick(from_ms + 500 * tick, |_| true) {
            if let Step::Dial((peer, addresses)) = &step {
                planner.joined(*peer, Some(&addresses[0]));
            }
            all.push(step);
        }
    }
    all
}

#[test]
fn one_subnet_gets_one_slot_and_a_small_part_of_the_book() {
    let planner = &mut Planner::new(1);
    for host in 0..=255 {
        planner.meet(peer_at(&format!("11.0.0.{host}")), &at("11.0.0.1"));
    }
    assert_eq!((planner.book.0.len(), run(planner, 0, 20).len()), (MAX_KNOWN_PER_GROUP, 1));
    for subnet in 0..=255 {
        planner.hear(peer_at(&format!("12.{subnet}.0.1")), &at("13.0.0.1"));
    }
    assert_eq!(planner.book.0.len(), MAX_KNOWN_PER_GROUP + MAX_KNOWN_PER_SOURCE);
}

#[test]
fn a_restart_dials_its_anchors_first_and_a_visit_ends() {
    let planner = &mut Planner::new(1);
    (0..50).for_each(|subnet| planner.meet(peer_at(&format!("11.{subnet}.0.1")), &at("12.0.0.1")));
    assert_eq!(run(planner, 0, 20).len(), TARGET_OUTBOUND);
    let anchors = planner.anchors();
    let visit = run(planner, 200_000, 60);
    assert!(matches!(&visit[..], [Step::Dial((visited, _)), Step::Leave(left)] if visited == left));

    let mut next = Planner::new(2);
    for (contact, was_tried) in planner.saved() {
        let is_anchor = anchors.contains(&contact.0);
        next.remember(contact, was_tried, is_anchor);
    }
    let first = run(&mut next, 0, 1);
    assert!(
        first.len() == 2
            && first
                .iter()
                .all(|step| matches!(step, Step::Dial((peer, _)) if anchors.contains(peer)))
    );
}

#[test]
fn neither_an_empty_list_nor_hearsay_erases_an_address_that_works() {
    let (planner, (peer, addresses)) = (&mut Planner::new(1), peer_at("11.0.0.1"));
    planner.meet((peer, addresses.clone()), &addresses[0]);
    planner.meet((peer, vec![at("192.168.0.2")]), &addresses[0]);
    planner.hear((peer, vec![at("12.0.0.1")]), &at("13.0.0.1"));
    assert_eq!(planner.contacts_for(Some(Scope::Public)), [(peer, addresses)]);
    assert_eq!(planner.contacts_for(Some(Scope::Loopback)), []);
}
