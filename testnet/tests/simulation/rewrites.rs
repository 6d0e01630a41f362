//! Coming back from a rewrite, and what has gone wrong with checkpoints in other projects.

use zpu_consensus::{Address, ChainIndex, ChainSpec, Hash, Params, Pin, RuleError};
use zpu_p2p::{limits::MAX_HEADERS, sync::State};
use zpu_storage::{Durability, Store};
use zpu_testnet::{ChainBuilder, easy_params, easy_spec};

use crate::{host::peer_id, on_one_thread, world::World};

const BATCH: u64 = MAX_HEADERS as u64;
const OURS: usize = 0;
const HOUR_MS: u64 = 3_600_000;

/// Hosts that hold these chains, each wired to the first. The others are pinned to theirs.
fn world_of(chains: &[&ChainBuilder]) -> World {
    let mut world = World::new(chains[0].params().clone(), chains.len(), 1);
    for (host, chain) in chains.iter().enumerate() {
        let checkpoint = (host != OURS).then(|| Pin::from(chain.tip()));
        world.restart_with_checkpoints(host, checkpoint.as_slice());
        let mut blocks = chain.blocks().iter().cloned();
        let next = || Ok::<_, ()>(blocks.next());
        world.hosts[host].chain().import(next, u64::MAX, drop).unwrap();
        world.wire(OURS, host);
    }
    world
}

fn pin_at(chain: &ChainBuilder, height: u64) -> Pin {
    Pin { height, hash: chain.blocks()[height as usize - 1].header.hash() }
}

fn fork_of(chain: &ChainBuilder, miner: u8, blocks: u64) -> ChainBuilder {
    chain.clone().set_miner(Address([miner; 32])).grow(blocks).clone()
}

fn is_synced_at(world: &World, chain: &ChainBuilder) -> bool {
    let progress = world.hosts[OURS].running().syncer.progress();
    world.hosts[OURS].tip() == *chain.tip() && progress.state == State::Synced && progress.caught_up
}

fn is_stopped_at(world: &World, chain: &ChainBuilder) -> bool {
    let progress = world.hosts[OURS].running().syncer.progress();
    world.hosts[OURS].tip() == *chain.tip()
        && progress.state != State::Synced
        && !progress.caught_up
}

/// In BitShares, a node whose longest chain missed a checkpoint did not go to the next best.
#[test]
fn a_host_goes_by_itself_to_a_pinned_chain_that_is_a_thousand_times_lighter() {
    on_one_thread(|| {
        let spec = ChainSpec { block_time_ms: 1000, half_life_ms: 500, ..easy_spec() };
        let start = ChainBuilder::new(&Params::new(spec).unwrap());
        let honest = fork_of(&start, 1, 12);
        let mut rewritten = start.clone();
        rewritten.set_spacing_ms(1).grow(9);
        // That is all below the pin, so refusing one block at its height would not be enough.
        assert!(rewritten.tip().total_work > 1000 * honest.tip().total_work);
        rewritten.set_spacing_ms(20_000).grow(4);

        let mut world = world_of(&[&rewritten, &rewritten, &honest]);
        world.restart_with_checkpoints(OURS, &[pin_at(&honest, 10)]);
        assert!(world.run_until(10_000, |world| is_synced_at(world, &honest)));
        assert_eq!(world.hosts[OURS].chain().snapshot().final_height(), Some(10));
        // It has kept the branch that it left.
        world.crash(1);
        world.restart_with_checkpoints(OURS, &[]);
        assert_eq!(world.hosts[OURS].tip(), *rewritten.tip());
    });
}

/// In Bitcoin ABC, peers on the other branch took the slots.
#[test]
fn a_far_pin_is_reached_and_a_peer_on_the_other_branch_then_costs_little() {
    on_one_thread(|| {
        let start = fork_of(&ChainBuilder::new(&easy_params()), 1, 5);
        let mut honest = start.clone();
        for _ in 0..3 {
            honest.push(vec![honest.payment(0, Address([3; 32]), 1)]);
            honest.grow(BATCH / 2);
        }
        let mut rewritten = fork_of(&start, 2, 2 * BATCH);
        let mut world = world_of(&[&rewritten, &rewritten, &honest]);
        world.restart_with_checkpoints(OURS, &[pin_at(&honest, BATCH + 500)]);
        assert!(world.run_until(60_000, |world| is_synced_at(world, &honest)));
        let audit = |host: usize| world.hosts[host].chain().snapshot().audit();
        assert_eq!(audit(OURS), audit(2));

        world.run_for(10_000);
        assert_eq!(world.hosts[OURS].running().other_branches, [peer_id(1)]);
        let proofs = world.tally.proofs;
        let batches = world.tally.header_batches;
        for _ in 0..60 {
            let block = rewritten.push(Vec::new()).clone();
            world.submit(1, block).unwrap();
            world.run_for(HOUR_MS / 120);
            assert!(is_synced_at(&world, &honest));
        }
        assert_eq!(world.tally.proofs, proofs);
        let batches = world.tally.header_batches - batches;
        assert!((1..=12).contains(&batches), "{batches} batches in half an hour");

        // Its work falls when it comes round, and it counts again.
        world.restart_with_checkpoints(1, &[]);
        world.run_for(5000);
        world.exclude(1, pin_at(&rewritten, 6).hash);
        let has_come_round = |world: &World| {
            world.hosts[1].tip() == *honest.tip()
                && world.hosts[OURS].running().other_branches.is_empty()
        };
        assert!(world.run_until(20_000, has_come_round));
    });
}

#[test]
fn a_newcomer_gets_through_while_the_stewards_pin_keeps_moving() {
    on_one_thread(|| {
        let start = ChainBuilder::new(&easy_params());
        let honest = fork_of(&start, 1, 2 * BATCH + 600);
        let rewritten = fork_of(&start, 2, 2 * BATCH + 700);
        let mut world = world_of(&[&start, &rewritten, &honest]);
        world.bytes_per_ms = 400;
        let first_of_rewrite = pin_at(&rewritten, 1).hash;
        let mut heights = 2 * BATCH - 10..honest.tip().height();
        while !is_synced_at(&world, &honest) {
            let height = heights.next().expect("the newcomer is not held up by each new pin");
            world.set_steward_pin(OURS, Some(pin_at(&honest, height)));
            world.reconnect();
            world.tick();
            assert_eq!(world.hosts[OURS].chain().snapshot().entry(&first_of_rewrite), Ok(None));
        }
        assert!(world.tally.proofs < honest.tip().height() + 100, "{:?}", world.tally);
    });
}

/// In BitShares, a mistyped checkpoint forced a full replay.
#[test]
fn a_pin_that_nobody_has_stops_a_host_and_loses_nothing() {
    on_one_thread(|| {
        let ours = fork_of(&ChainBuilder::new(&easy_params()), 1, 20);
        let longer = fork_of(&ours, 1, 10);
        for height in [10, 25, 1000] {
            let mut world = world_of(&[&ours, &longer]);
            world.restart_with_checkpoints(OURS, &[Pin { height, hash: Hash([7; 32]) }]);
            world.run_for(20_000);
            assert!(is_stopped_at(&world, &ours));
            assert_eq!(world.hosts[OURS].running().other_branches, [peer_id(1)]);
            assert_eq!(world.tally.proofs, 0);

            world.restart_with_checkpoints(OURS, &[]);
            assert!(world.run_until(5000, |world| is_synced_at(world, &longer)));
            assert_eq!(world.tally.proofs, 10);
        }
    });
}

#[test]
fn a_pin_never_makes_a_block_valid() {
    on_one_thread(|| {
        let start = fork_of(&ChainBuilder::new(&easy_params()), 1, 3);
        let ours = fork_of(&start, 1, 10);
        let mut forged = fork_of(&start, 2, 2);
        forged.push_wrong(Vec::new(), |header| header.state_root.0[0] ^= 1);
        let mut world = world_of(&[&ours, &ours]);
        for block in &forged.blocks()[3..] {
            world.submit(OURS, block.clone()).unwrap();
        }
        world.set_steward_pin(OURS, Some(forged.tip().into()));
        world.reconnect();
        world.run_for(10_000);
        assert!(is_stopped_at(&world, &ours));
        let invalidity = world.hosts[OURS].chain().snapshot().invalidity(&forged.tip().hash);
        assert!(matches!(invalidity, Ok(Some(RuleError::BadStateRoot { .. }))));
    });
}

#[test]
fn the_operator_holds_against_a_steward_who_goes_on_along_an_excluded_branch() {
    on_one_thread(|| {
        let start = fork_of(&ChainBuilder::new(&easy_params()), 1, 3);
        let ours = fork_of(&start, 1, 10);
        let excluded = fork_of(&start, 2, 30);
        let lightest = fork_of(&start, 3, 5);
        let mut world = world_of(&[&ours, &excluded, &lightest]);
        world.exclude(OURS, pin_at(&excluded, 4).hash);
        world.set_steward_pin(OURS, Some(pin_at(&excluded, 20)));
        world.reconnect();
        assert!(world.run_until(10_000, |world| is_synced_at(world, &ours)));
        for height in 21..30 {
            world.set_steward_pin(OURS, Some(pin_at(&excluded, height)));
            assert!(!world.run_until(1000, |world| !is_synced_at(world, &ours)));
        }
        // A pin that agrees counts again, though the host has never seen its branch.
        world.set_steward_pin(OURS, Some(pin_at(&lightest, 6)));
        assert!(world.run_until(40_000, |world| is_synced_at(world, &lightest)));
    });
}

/// In btcd, a block that a faulty release had refused stayed refused after the fix.
#[test]
fn reconsidering_checks_a_block_that_was_marked_invalid_again() {
    on_one_thread(|| {
        let chain = fork_of(&ChainBuilder::new(&easy_params()), 1, 10);
        let mut world = world_of(&[&chain]);
        world.crash(OURS);
        let store = Store::in_memory(&world.hosts[OURS].disk, &world.params).unwrap();
        let mut edit = store.edit().unwrap();
        for _ in 0..4 {
            let hash = edit.tip().hash;
            edit.mark_invalid(&hash, &RuleError::Overflow);
            edit.revert().unwrap();
        }
        // An earlier release kept no index of branches.
        edit.forget_branch_ends();
        store.commit(edit, Durability::Synced).unwrap();
        drop(store);

        world.start(OURS);
        assert_eq!(world.hosts[OURS].tip().height(), 6);
        world.reconsider(OURS, pin_at(&chain, 8).hash);
        assert_eq!(world.hosts[OURS].tip(), *chain.tip());
        assert_eq!(world.hosts[OURS].chain().snapshot().invalid_blocks(), Ok(Vec::new()));
    });
}
