//! Situations that random networks are too short to reach.

use zpu_consensus::{Address, ChainIndex, ChainSpec, Params, Terms, Transaction};
use zpu_p2p::{limits::MAX_HEADERS, sync::State};
use zpu_testnet::{ChainBuilder, FEE, easy_params, easy_spec};

use crate::{on_one_thread, world::World};

const BATCH: u64 = MAX_HEADERS as u64;

/// Hosts that hold these chains, each wired to the first.
fn world_of(chains: &[&ChainBuilder]) -> World {
    let mut world = World::new(chains[0].params().clone(), chains.len(), 1);
    for (host, chain) in chains.iter().enumerate() {
        world.start(host);
        for block in chain.blocks() {
            world.hosts[host].chain().submit(block.clone(), u64::MAX).unwrap();
        }
    }
    for host in 1..chains.len() {
        world.wire(0, host);
    }
    world.reconnect();
    world
}

fn with_payments(mut chain: ChainBuilder, blocks: u64) -> ChainBuilder {
    for _ in 0..blocks {
        chain.push(vec![chain.payment(0, Address([3; 32]), 1)]);
    }
    chain
}

fn is_caught_up(world: &World, host: usize) -> bool {
    world.hosts[host].running().syncer.progress().caught_up
}

fn state(world: &World) -> State {
    world.hosts[0].running().syncer.progress().state
}

#[test]
fn a_fork_deeper_than_two_batches_is_weighed_and_then_fetched() {
    on_one_thread(|| {
        let mut ours = with_payments(ChainBuilder::new(&easy_params()), 5);
        let mut theirs = with_payments(ours.clone(), 5);
        ours.set_miner(Address([1; 32])).grow(2 * BATCH + 100);
        theirs.grow(2 * BATCH + 100);
        let mut world = world_of(&[&ours, &theirs]);
        assert!(world.run_until(20_000, |world| world.hosts[0].tip() == *theirs.tip()));
        let audit = |host: usize| world.hosts[host].chain().snapshot().audit();
        assert_eq!(audit(0), audit(1));
    });
}

#[test]
fn most_work_wins_even_when_shorter() {
    on_one_thread(|| {
        let params =
            Params::new(ChainSpec { half_life_ms: 4000, base_difficulty: 2, ..easy_spec() })
                .unwrap();
        let mut long = ChainBuilder::new(&params);
        let mut quick = long.clone();
        long.grow(70);
        quick.set_spacing_ms(1).grow(20);
        let mut world = world_of(&[&long, &quick]);
        assert!(world.run_until(5000, |world| world.hosts[0].tip() == *quick.tip()));
    });
}

#[test]
fn a_chain_below_the_minimum_work_is_neither_proved_nor_stored() {
    on_one_thread(|| {
        let minimum_total_work = u128::from(BATCH) + 50;
        let fresh = ChainBuilder::new(
            &Params::new(ChainSpec { minimum_total_work, ..easy_spec() }).unwrap(),
        );
        let mut chain = fresh.clone();
        chain.grow(BATCH + 48);
        let mut world = world_of(&[&fresh, &chain]);
        assert!(!world.run_until(60_000, |world| state(world) == State::Synced));
        let first = world.hosts[0].chain().snapshot().entry(&chain.blocks()[0].header.hash());
        assert_eq!(world.tally.proofs, 0);
        assert_eq!(first, Ok(None));

        world.submit(1, chain.push(vec![]).clone()).unwrap();
        assert!(world.run_until(5000, |world| state(world) == State::Synced));
        assert_eq!(world.hosts[0].tip(), *chain.tip());
    });
}

#[test]
fn a_peer_that_goes_mute_is_replaced_long_before_its_requests_time_out() {
    on_one_thread(|| {
        let fresh = ChainBuilder::new(&easy_params());
        let chain = with_payments(fresh.clone(), 600);
        for mute in [1, 2] {
            let mut world = world_of(&[&fresh, &chain, &chain]);
            assert!(world.run_until(5000, |world| world.hosts[0].tip().height() > 0));
            assert_eq!(state(&world), State::Syncing);
            world.hosts[mute].is_mute = true;
            assert!(
                world.run_until(12_000, |world| world.hosts[0].tip() == *chain.tip()),
                "host {mute}"
            );
        }
    });
}

#[test]
fn a_slow_link_is_filled_without_fetching_any_body_twice() {
    on_one_thread(|| {
        let fresh = ChainBuilder::new(&easy_params());
        let mut chain = fresh.clone();
        let key = zpu_genesis::dev_key(0);
        let genesis = chain.params().genesis().hash;
        for block in 0..4 {
            let nonces = block * 1000..(block + 1) * 1000;
            chain.push(
                nonces
                    .map(|nonce| {
                        key.transfer(
                            &genesis,
                            Terms { to: Address([3; 32]), amount: 1, fee: FEE, nonce },
                        )
                    })
                    .collect(),
            );
        }
        let mut world = world_of(&[&fresh, &chain, &chain]);
        // Each body takes nearly four seconds, which is longer than sync waits for a silent peer.
        world.bytes_per_ms = 40;
        assert!(world.run_until(30_000, |world| world.hosts[0].tip() == *chain.tip()));
        world.run_for(30_000);
        let peers = world.hosts[0].running_mut().peer_reports(u64::MAX);
        let received_bytes: u64 = peers.iter().map(|peer| peer.received_bytes).sum();
        let transactions_received = received_bytes / Transaction::SIZE as u64;
        assert!((4000..5000).contains(&transactions_received), "{transactions_received}");
    });
}

#[test]
fn a_node_is_synced_only_while_it_has_a_peer() {
    on_one_thread(|| {
        let fresh = ChainBuilder::new(&easy_params());
        let mut world = world_of(&[&fresh, &fresh]);
        assert!(world.run_until(1000, |world| state(world) == State::Synced));
        world.crash(1);
        assert!(!world.run_until(60_000, |world| state(world) != State::Waiting));
    });
}

#[test]
fn newcomers_catch_up_only_through_a_node_that_has() {
    on_one_thread(|| {
        let mut world = World::new(easy_params(), 3, 1);
        world.wire(0, 1);
        world.wire(1, 2);
        for host in [0, 1] {
            world.hosts[host].has_caught_up = false;
            world.start(host);
        }
        assert!(!world.run_until(60_000, |world| is_caught_up(world, 0) || is_caught_up(world, 1)));
        world.start(2);
        assert!(world.run_until(2000, |world| is_caught_up(world, 0) && is_caught_up(world, 1)));
    });
}

#[test]
fn mining_pauses_while_a_far_heavier_chain_arrives_and_then_resumes() {
    on_one_thread(|| {
        let fresh = ChainBuilder::new(&easy_params());
        let chain = with_payments(fresh.clone(), 3000);
        let mut world = world_of(&[&fresh, &fresh, &chain]);
        world.hosts[2].group = 1;
        world.reconnect();
        assert!(world.run_until(1000, |world| is_caught_up(world, 0)));
        world.hosts[2].group = 0;
        world.reconnect();
        assert!(world.run_until(20_000, |world| !is_caught_up(world, 0)));
        assert!(world.run_until(20_000, |world| is_caught_up(world, 0)
            && world.hosts[0].tip() == *chain.tip()));
    });
}

#[test]
fn a_chain_is_stored_as_it_is_proved_though_the_minimum_work_is_near_its_tip() {
    on_one_thread(|| {
        let minimum_total_work = u128::from(3 * BATCH);
        let fresh = ChainBuilder::new(
            &Params::new(ChainSpec { minimum_total_work, ..easy_spec() }).unwrap(),
        );
        let mut chain = fresh.clone();
        chain.grow(3 * BATCH + 10);
        let mut world = world_of(&[&fresh, &chain, &chain]);
        world.bytes_per_ms = 1000;
        assert!(world.run_until(60_000, |world| world.hosts[0].tip().height() > 0));
        assert!(
            world.tally.proofs < 3 * BATCH,
            "{} proofs came before a block",
            world.tally.proofs
        );
        assert!(world.run_until(60_000, |world| world.hosts[0].tip() == *chain.tip()));
    });
}

#[test]
fn relay_alone_carries_a_block_whose_short_ids_are_false_and_corrects_them() {
    on_one_thread(|| {
        let mut chain = ChainBuilder::new(&easy_params());
        let mut world = world_of(&[&chain, &chain, &chain]);
        world.run_for(1000);
        world.tampering = 1.0;
        world.max_delay_ms = 5;
        for round in 1..=8 {
            let payments = [0, 1].map(|payer| chain.payment(payer, Address([3; 32]), 1));
            for payment in &payments {
                world.offer(1, payment.clone());
            }
            world.tick();
            world.submit(1, chain.push(payments.into()).clone()).unwrap();
            assert!(world.run_until(1000, |world| world.hosts[2].tip() == *chain.tip()));
            assert_eq!(world.tally.corrected, 2 * round);
            assert_eq!(world.tally.proofs, 0);
        }
    });
}
