//! Situations that random networks are too short to reach.

use zpu_consensus::{Address, ChainIndex, ChainSpec, Params};
use zpu_p2p::{limits::MAX_HEADERS, sync::State};
use zpu_testnet::{ChainBuilder, easy_params, easy_spec};

use crate::{alone, world::World};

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
    (1..chains.len()).for_each(|host| world.wire(0, host));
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
    world.hosts[host].process.as_ref().unwrap().syncer.progress().caught_up
}

fn state(world: &World) -> State {
    world.hosts[0].process.as_ref().unwrap().syncer.progress().state
}

#[test]
fn a_fork_deeper_than_two_batches_is_weighed_and_then_fetched() {
    alone(|| {
        let mut ours = with_payments(ChainBuilder::new(&easy_params()), 5);
        let mut theirs = with_payments(ours.clone(), 5);
        ours.set_miner(Address([1; 32])).grow(2 * BATCH + 100);
        theirs.grow(2 * BATCH + 100);
        let mut world = world_of(&[&ours, &theirs]);
        assert!(world.run_until(20_000, |it| it.hosts[0].tip() == *theirs.tip()));
        let audit = |host: usize| world.hosts[host].chain().snapshot().audit();
        assert_eq!(audit(0), audit(1));
    });
}

#[test]
fn most_work_wins_even_when_shorter() {
    alone(|| {
        let params =
            Params::new(ChainSpec { half_life_ms: 4000, base_difficulty: 2, ..easy_spec() })
                .unwrap();
        let [mut long, mut quick] = [(); 2].map(|()| ChainBuilder::new(&params));
        long.grow(70);
        quick.set_spacing_ms(1).grow(20);
        let mut world = world_of(&[&long, &quick]);
        assert!(world.run_until(5000, |it| it.hosts[0].tip() == *quick.tip()));
    });
}

#[test]
fn a_chain_below_the_minimum_work_is_neither_proved_nor_stored() {
    alone(|| {
        let minimum_total_work = u128::from(BATCH) + 50;
        let fresh = ChainBuilder::new(
            &Params::new(ChainSpec { minimum_total_work, ..easy_spec() }).unwrap(),
        );
        let mut chain = fresh.clone();
        chain.grow(BATCH + 48);
        let mut world = world_of(&[&fresh, &chain]);
        assert!(!world.run_until(60_000, |it| state(it) == State::Synced));
        let first = world.hosts[0].chain().snapshot().entry(&chain.blocks()[0].header.hash());
        assert_eq!((world.tally.proofs, first), (0, Ok(None)));

        world.submit(1, chain.push(vec![]).clone().into()).unwrap();
        assert!(world.run_until(5000, |it| state(it) == State::Synced));
        assert_eq!(world.hosts[0].tip(), *chain.tip());
    });
}

#[test]
fn a_peer_that_goes_mute_is_replaced_long_before_its_requests_time_out() {
    alone(|| {
        let fresh = ChainBuilder::new(&easy_params());
        let chain = with_payments(fresh.clone(), 600);
        for mute in [1, 2] {
            let mut world = world_of(&[&fresh, &chain, &chain]);
            assert!(world.run_until(5000, |it| it.hosts[0].tip().height() > 0));
            assert_eq!(state(&world), State::Syncing);
            world.hosts[mute].mute = true;
            assert!(world.run_until(12_000, |it| it.hosts[0].tip() == *chain.tip()), "host {mute}");
        }
    });
}

#[test]
fn a_node_is_synced_only_while_it_has_a_peer() {
    alone(|| {
        let fresh = ChainBuilder::new(&easy_params());
        let mut world = world_of(&[&fresh, &fresh]);
        assert!(world.run_until(1000, |it| state(it) == State::Synced));
        world.crash(1);
        assert!(!world.run_until(60_000, |it| state(it) != State::Waiting));
    });
}

#[test]
fn newcomers_catch_up_only_through_a_node_that_has() {
    alone(|| {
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
    alone(|| {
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
    alone(|| {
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
    alone(|| {
        let mut chain = ChainBuilder::new(&easy_params());
        let mut world = world_of(&[&chain, &chain, &chain]);
        world.run_until(1000, |_| false);
        (world.tampering, world.max_delay_ms) = (1.0, 5);
        for round in 1..=8 {
            let payments = [0, 1].map(|payer| chain.payment(payer, Address([3; 32]), 1));
            payments.iter().for_each(|payment| world.offer(1, payment.clone()));
            world.tick();
            world.submit(1, chain.push(payments.into()).clone().into()).unwrap();
            assert!(world.run_until(1000, |world| world.hosts[2].tip() == *chain.tip()));
            assert_eq!((world.tally.corrected, world.tally.proofs), (2 * round, 0));
        }
    });
}
