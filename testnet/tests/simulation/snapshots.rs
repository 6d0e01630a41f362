//! Joining from snapshots, true and false, and following forks below what is kept.

use std::ops::Range;

use zpu_consensus::{
    Account, Accumulator, Address, Block, Branch, ChainIndex, ChainSpec, Change, Hash, Header,
    Params,
};
use zpu_node::snapshots::{SyncMode, least_kept};
use zpu_p2p::wire::snapshots::{Answer, Chunk, Question, latest_height};
use zpu_storage::{OldDatabase, Staging, Store};
use zpu_testnet::{ChainBuilder, easy_spec};

use crate::{
    host::{Forgery, Retention},
    on_one_thread,
    world::World,
};

pub(crate) const NEWCOMER: usize = 0;
const JOINS: Option<Retention> = Some(Retention { mode: SyncMode::Snapshot, kept: None });

/// Snapshots are 32 blocks apart, and a pruned node keeps 96 or more.
pub(crate) fn params(base_difficulty: u64) -> Params {
    Params::new(ChainSpec { epoch_length: 4, epoch_lag: 1, base_difficulty, ..easy_spec() })
        .unwrap()
}

pub(crate) fn grow(chain: &mut ChainBuilder, blocks: u64, salt: u8) {
    for number in 0..blocks {
        let payments =
            (number % 3 == 0).then(|| chain.payment(0, Address([salt + number as u8 % 7; 32]), 1));
        chain.set_miner(Address([salt; 32])).push(payments.into_iter().collect());
    }
}

pub(crate) fn busy(params: &Params, blocks: u64) -> ChainBuilder {
    let mut chain = ChainBuilder::new(params);
    grow(&mut chain, blocks, 1);
    chain
}

pub(crate) fn give(world: &mut World, host: usize, blocks: &[Block]) {
    world.start(host);
    for block in blocks {
        world.hosts[host].chain().submit(block.clone(), u64::MAX).unwrap();
    }
}

/// A newcomer, wired to this many hosts that do not run yet.
pub(crate) fn newcomer_among(params: &Params, others: usize) -> World {
    let mut world = World::new(params.clone(), 1 + others, 1);
    world.hosts[NEWCOMER].retention = JOINS;
    for host in 1..=others {
        world.wire(NEWCOMER, host);
    }
    world
}

pub(crate) fn is_verified_at(world: &World, host: usize, chain: &ChainBuilder) -> bool {
    let snapshot = world.hosts[host].chain().snapshot();
    snapshot.tip() == chain.tip() && snapshot.unverified_height().is_none()
}

pub(crate) fn has_joined(world: &World) -> bool {
    world.hosts[NEWCOMER].chain().snapshot().unverified_height().is_some()
}

/// Returns how many hosts were seen to have joined from a snapshot.
pub(crate) fn mixed_network(seed: u64) -> usize {
    let params = params(1);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut chain = busy(&params, random.u64(1..100));
    let mut fork = chain.clone();
    grow(&mut chain, 150, 1);
    grow(&mut fork, 200, 20);
    let count = 8;
    let mut world = World::new(params.clone(), count, seed);
    world.loss = random.f64() * 0.1;
    world.max_delay_ms = random.u64(10..400);
    for host in 2..count {
        let kept = random.bool().then(|| least_kept(&params) + random.u64(..20));
        let mode = if random.bool() { SyncMode::Snapshot } else { SyncMode::Full };
        world.hosts[host].retention = Some(Retention { mode, kept });
        world.wire(host, 0);
        world.wire(host, random.usize(2..count));
    }
    give(&mut world, 0, chain.blocks());
    give(&mut world, 1, fork.blocks());
    let fork_tick = random.usize(50..400);
    let mut joined = vec![false; count];
    for tick in 0..600 {
        if tick == fork_tick {
            world.wire(0, 1);
            world.reconnect();
        }
        let host = random.usize(2..count);
        match random.u32(..60) {
            0 => world.crash(host),
            1 => world.cut_power(host),
            2..4 => world.hosts[host].disk.fill_after(Some(random.usize(..12))),
            _ => world.start(host),
        }
        world.tick();
        for (host, joined) in world.hosts.iter().zip(&mut joined) {
            *joined |= host
                .process
                .as_ref()
                .is_some_and(|process| process.chain.snapshot().unverified_height().is_some());
        }
    }
    world.loss = 0.0;
    for host in 2..count {
        world.hosts[host].disk.fill_after(None);
        world.start(host);
    }
    let is_settled = |world: &World| (0..count).all(|host| is_verified_at(world, host, &fork));
    assert!(world.run_until(300_000, is_settled), "not every host has verified the heaviest chain");
    let archive = world.hosts[1].chain().snapshot().audit().unwrap();
    for host in &world.hosts {
        let audit = host.chain().snapshot().audit().unwrap();
        assert_eq!(audit.state_root, archive.state_root);
        assert_eq!(audit.supply, archive.supply);
        let is_pruned = host.retention.is_some_and(|retention| retention.kept.is_some());
        assert!(is_pruned || audit == archive);
    }
    joined.into_iter().filter(|&joined| joined).count()
}

#[test]
fn a_state_that_is_altered_in_any_field_blames_its_sender_and_never_becomes_live() {
    let alterations: [fn(&mut Chunk); 8] = [
        |chunk| chunk[0].0.0[31] ^= 1,
        |chunk| chunk[0].1.balance += 1,
        |chunk| chunk[0].1.nonce += 1,
        |chunk| {
            chunk[0].1.balance -= 1;
            chunk[1].1.balance += 1;
        },
        |chunk| chunk.truncate(3),
        |chunk| chunk.swap(0, 1),
        |chunk| chunk.push((Address([0xff; 32]), Account::default())),
        |chunk| chunk.extend(chunk.last().copied()),
    ];
    on_one_thread(|| {
        let chain = busy(&params(1), 80);
        let forgeries = alterations.into_iter().flat_map(|alter| {
            [true, false].map(|has_matching_manifest| Forgery { alter, has_matching_manifest })
        });
        for forgery in forgeries {
            let mut world = newcomer_among(chain.params(), 2);
            world.hosts[1].is_liar = true;
            world.hosts[1].forgery = Some(forgery);
            give(&mut world, 1, chain.blocks());
            world.start(NEWCOMER);
            assert!(world.run_until(10_000, |world| !world.bans.is_empty()));
            assert_eq!(world.hosts[NEWCOMER].tip().height(), 0);
            give(&mut world, 2, chain.blocks());
            assert!(world.run_until(20_000, has_joined));
            assert!(world.run_until(20_000, |world| is_verified_at(world, NEWCOMER, &chain)));
        }
    });
}

fn losing_nonce(world: &World, header: &Header, seed: [u8; 32]) -> u64 {
    (0..).find(|&nonce| world.winning_nonce(header, seed, nonce) != nonce).unwrap()
}

/// Gives host 1 a chain of empty blocks, whose proofs in `forged` are false, and which at height
/// `theft` moves a unit between two accounts.
fn plant_liar(world: &mut World, length: u64, forged: Range<u64>, theft: u64) {
    let params = world.params.clone();
    let base = latest_height(&params, length);
    let mut accounts = params.genesis_changes();
    let mut branch = Branch::genesis(&params);
    let mut live = Store::in_memory(&world.hosts[1].disk, &params).unwrap();
    let mut staging = Staging::open(live.spare(&params).unwrap()).unwrap().unwrap();
    let mut later = Vec::new();
    for height in 1..=length {
        accounts[0].after.balance += params.reward(height);
        if height == theft {
            accounts[0].after.balance += 1;
            accounts[1].after.balance -= 1;
        }
        let mut accumulator = Accumulator::default();
        accumulator.apply(&accounts);
        let parent = *branch.last();
        let mut header = Header {
            height,
            parent: parent.hash,
            state_root: accumulator.root(),
            miner: accounts[0].address,
            timestamp_ms: parent.header.timestamp_ms + 1000,
            ..parent.header
        };
        let seed = params.epoch_seed(&branch.next_anchors(&params).0);
        header.nonce = if forged.contains(&height) {
            losing_nonce(world, &header, seed)
        } else {
            world.winning_nonce(&header, seed, 0)
        };
        let linked = branch.extend(&params, &header, u64::MAX).unwrap();
        if height <= base {
            staging.append(&[linked]).unwrap();
        } else {
            later.push(Block { header, transactions: Vec::new() });
        }
        if height == base {
            staging.begin(linked.hash, Hash::ZERO, 1).unwrap();
            let chunk: Chunk =
                accounts.iter().map(|Change { address, after, .. }| (*address, *after)).collect();
            staging.add_chunk(0, &chunk).unwrap();
            staging.finish(&params, &linked, accounts.len() as u64).unwrap().unwrap();
        }
    }
    live.promote(staging.store(), OldDatabase::Delete).unwrap();
    world.hosts[1].is_liar = true;
    give(world, 1, &later);
}

#[test]
fn forged_work_is_caught_by_the_samples_wherever_it_hides() {
    on_one_thread(|| {
        // Each is a third of its distance from the tip, or more.
        for forged in [1..100, 100..170, 200..240, 270..282, 285..289] {
            let mut world = newcomer_among(&params(4), 1);
            plant_liar(&mut world, 295, forged.clone(), 0);
            world.start(NEWCOMER);
            assert!(world.run_until(10_000, |world| !world.bans.is_empty()), "{forged:?}");
            assert_eq!(world.bans[0].code, "bad_pow");
            assert_eq!(world.hosts[NEWCOMER].tip().height(), 0);
        }
    });
}

#[test]
fn a_chain_that_passes_the_samples_and_is_false_is_left_for_the_honest_one_for_good() {
    on_one_thread(|| {
        // The second has lost its only source by the time that the background pass begins.
        for (forged, theft, code) in [(0..0, 40, "bad_state_root"), (3..4, 0, "bad_pow")] {
            let honest = busy(&params(4), 100);
            let mut world = newcomer_among(honest.params(), 2);
            plant_liar(&mut world, 1000, forged, theft);
            world.start(NEWCOMER);
            assert!(world.run_until(20_000, has_joined), "{:?}", world.bans);
            if theft == 0 {
                world.crash(1);
            }
            assert!(world.run_until(20_000, |world| world.report(NEWCOMER).refutation.is_some()));
            assert!(world.report(NEWCOMER).refutation.as_ref().unwrap().contains(code));
            give(&mut world, 2, honest.blocks());
            assert!(world.run_until(20_000, |world| is_verified_at(world, NEWCOMER, &honest)));

            world.crash(NEWCOMER);
            world.hosts[1].group = 0;
            world.bans.clear();
            world.start(1);
            world.start(NEWCOMER);
            assert!(world.run_until(20_000, |world| !world.bans.is_empty()));
            assert_eq!(world.hosts[NEWCOMER].tip(), *honest.tip());
        }
    });
}

#[test]
fn old_bodies_that_nobody_has_raise_a_warning_until_they_come() {
    on_one_thread(|| {
        let chain = busy(&params(1), 200);
        let mut world = newcomer_among(chain.params(), 2);
        world.hosts[1].retention = Some(Retention { mode: SyncMode::Full, kept: Some(96) });
        give(&mut world, 1, chain.blocks());
        world.start(NEWCOMER);
        assert!(!world.run_until(590_000, |world| world.report(NEWCOMER).is_stalled));
        assert_eq!(world.hosts[NEWCOMER].tip(), *chain.tip());
        assert!(world.run_until(30_000, |world| world.report(NEWCOMER).is_stalled));
        give(&mut world, 2, chain.blocks());
        assert!(world.run_until(60_000, |world| is_verified_at(world, NEWCOMER, &chain)));
        world.run_for(500);
        assert!(!world.report(NEWCOMER).is_stalled);
    });
}

#[test]
fn a_download_on_a_slow_link_outlasts_restarts_and_a_snapshot_point_that_moves() {
    let allocations =
        (1..=30_000u32).map(|number| (Address(Hash::tagged("", &[&number.to_le_bytes()]).0), 1));
    let params =
        Params::new(ChainSpec { allocations: allocations.collect(), ..(*params(1)).clone() })
            .unwrap();
    for moved_by in [0, 100] {
        let mut chain = ChainBuilder::new(&params);
        let mut world = newcomer_among(&params, 1);
        // Each of the eight chunks takes 20 s, and the newcomer never runs for longer than 70.
        world.bytes_per_ms = 10;
        give(&mut world, 1, chain.grow(40).blocks());
        let is_done = (0..12).any(|run| {
            world.crash(NEWCOMER);
            if run == 2 {
                give(&mut world, 1, &chain.grow(moved_by).blocks()[40..]);
            }
            world.start(NEWCOMER);
            world.run_until(70_000, has_joined)
        });
        assert!(is_done);
        assert_eq!(world.hosts[NEWCOMER].tip().height(), latest_height(&params, 40 + moved_by));
    }
}

#[test]
fn a_snapshot_of_an_unknown_or_unserved_block_is_unavailable() {
    let chain = busy(&params(1), 120);
    let mut world = newcomer_among(chain.params(), 1);
    give(&mut world, 1, chain.blocks());
    let at =
        |height| world.hosts[1].chain().snapshot().best_hash(height).unwrap().unwrap_or_default();
    let answers = [0, 32, 64, 65, 96, 500]
        .map(|height| world.served(1, Question::Manifest(at(height))) == Answer::Busy);
    assert_eq!(answers, [false, false, true, false, true, false]);
    assert_eq!(world.served(1, Question::Headers(u64::MAX)), Answer::Unavailable);
}
