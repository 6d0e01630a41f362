//! Random pins, exclusions, restarts and upgrades, against the definition of the best chain.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Hash, Pin, RuleError};
use zpu_node::{
    Chain, ChainError, PinSettings, PinsError, Tuning,
    snapshots::{SyncMode, least_kept},
};
use zpu_p2p::sync::State;
use zpu_storage::{MemoryDisk, Store};

use crate::{host::Retention, play_seeds, tree::Tree, world::World};

/// The hosts whose pins change. Each of the others holds one branch, to which it is pinned.
const SUBJECTS: usize = 3;
const BRANCHES: u8 = 3;
const TROUBLE_TICKS: usize = 300;
/// Room for a replay or two, a request that times out, and the longest wait before the next.
const SETTLING_MS: u64 = 200_000;

/// How many hosts ended so, to show that the seeds tested something.
#[derive(Debug, Default)]
struct Endings {
    on_lighter_chain: usize,
    overruling_steward: usize,
    pruned: usize,
}

#[test]
fn hosts_with_random_pins_exclusions_restarts_and_upgrades_end_on_the_defined_chain() {
    let mut total = Endings::default();
    for endings in play_seeds(pinned_network) {
        total.on_lighter_chain += endings.on_lighter_chain;
        total.overruling_steward += endings.overruling_steward;
        total.pruned += endings.pruned;
    }
    println!("{total:?}");
    assert!(total.on_lighter_chain > 0 && total.overruling_steward > 0, "{total:?}");
    assert!(total.pruned > 0, "{total:?}");
}

fn pinned_network(seed: u64) -> Endings {
    let mut random = fastrand::Rng::with_seed(seed);
    // Only long branches fork below the blocks that a pruned host keeps.
    let longest = if seed.is_multiple_of(2) { 160 } else { 30 };
    let tree = Tree::random(&mut random, BRANCHES, longest);
    let mut world = network(&tree, &mut random);
    for _ in 0..TROUBLE_TICKS {
        let host = random.usize(..SUBJECTS);
        disturb(&mut world, &tree, host, &mut random);
        world.tick();
        check_promises(&world);
    }

    world.loss = 0.0;
    for host in 0..SUBJECTS {
        world.hosts[host].disk.fill_after(None);
        world.start(host);
        correct_mistakes(&mut world, &tree, host, &mut random);
    }
    for host in 0..SUBJECTS {
        let is_settled = |world: &World| {
            let process = world.hosts[host].running();
            process.syncer.progress().state == State::Synced
                && process.chain.snapshot().unverified_height().is_none()
                && tree.is_best(&world.hosts[host].tip(), &world.hosts[host].pins)
        };
        let mut seconds = 0..SETTLING_MS / 1000;
        while !is_settled(&world) {
            assert!(seconds.next().is_some(), "{}", describe(&world, &tree, host));
            world.run_for(1000);
        }
    }
    world.run_for(2000);
    let mut endings = Endings::default();
    for (index, host) in world.hosts[..SUBJECTS].iter().enumerate() {
        let snapshot = host.chain().snapshot();
        assert!(tree.is_best(snapshot.tip(), &host.pins), "{}", describe(&world, &tree, index));
        tree.assert_equals_replay(&snapshot);
        let is_lighter = tree.ends.iter().any(|end| end.outweighs(snapshot.tip()));
        let is_lacking = |pin: Pin| snapshot.best_hash(pin.height).unwrap() != Some(pin.hash);
        endings.on_lighter_chain += usize::from(is_lighter);
        endings.overruling_steward += usize::from(host.pins.steward.is_some_and(is_lacking));
        endings.pruned += usize::from(snapshot.earliest_body() > 0);
    }
    endings
}

fn describe(world: &World, tree: &Tree, host: usize) -> String {
    let process = world.hosts[host].running();
    let snapshot = process.chain.snapshot();
    let ends: Vec<Pin> = tree.ends.iter().map(Pin::from).collect();
    format!(
        "host {host} is at {}, with bodies from {}, and is not settled on the best chain.\n\
         given {:?}\nin force {:?}\n{:?}\n{:?}\nthe branches end at {ends:?}",
        Pin::from(snapshot.tip()),
        snapshot.earliest_body(),
        world.hosts[host].pins,
        snapshot.pins(),
        process.syncer.progress(),
        process.archivist.as_ref().map(|archivist| archivist.report()),
    )
}

fn network(tree: &Tree, random: &mut fastrand::Rng) -> World {
    let count = SUBJECTS + tree.ends.len();
    let mut world = World::new(tree.params.clone(), count, random.u64(..));
    world.loss = random.f64() * 0.1;
    world.max_delay_ms = random.u64(10..300);
    for (end, host) in tree.ends.iter().zip(SUBJECTS..) {
        world.restart_with_checkpoints(host, &[end.into()]);
        for (_, block) in tree.blocks_to(&end.hash) {
            world.hosts[host].chain().submit(block.clone(), u64::MAX).unwrap();
        }
    }
    for host in 0..SUBJECTS {
        let mode = if random.u8(..3) == 0 { SyncMode::Snapshot } else { SyncMode::Full };
        let kept = random.bool().then(|| least_kept(&tree.params));
        world.hosts[host].retention = Some(Retention { mode, kept });
        world.hosts[host].commit_memory = random.bool().then(|| random.usize(..4000));
        for other in 0..count {
            world.wire(host, other);
        }
    }
    world
}

fn disturb(world: &mut World, tree: &Tree, host: usize, random: &mut fastrand::Rng) {
    if world.hosts[host].process.is_none() {
        return world.start(host);
    }
    let settings = world.hosts[host].pins.clone();
    let pin = tree.random_pin(random);
    let mistyped = Pin { hash: Hash([random.u8(..); 32]), ..pin };
    match random.u32(..200) {
        0..6 => world.set_steward_pin(host, Some(pin)),
        6 => world.set_steward_pin(host, Some(mistyped)),
        7 => world.set_steward_pin(host, None),
        8..12 => {
            let mut excluded = settings.excluded;
            excluded.insert(pin.hash);
            if tree.agree(&settings.checkpoints, &excluded) {
                world.exclude(host, pin.hash);
            }
        }
        12..15 => {
            let hash = random.choice(settings.excluded).unwrap_or(pin.hash);
            world.reconsider(host, hash);
        }
        15..18 => {
            let mut checkpoints = vec![pin, tree.random_pin(random)];
            checkpoints.truncate(random.usize(..=2));
            if tree.agree(&checkpoints, &settings.excluded) {
                world.restart_with_checkpoints(host, &checkpoints);
            }
        }
        18..20 => world.crash(host),
        20..22 => world.cut_power(host),
        22..26 => world.hosts[host].disk.fill_after(Some(random.usize(..6))),
        26..29 => offer_invalid_blocks(world, tree, host),
        _ => {}
    }
}

/// No peer serves these, so they come as through the API.
fn offer_invalid_blocks(world: &mut World, tree: &Tree, host: usize) {
    for (entry, block) in tree.blocks.iter().filter(|(entry, _)| !tree.is_valid(&entry.hash)) {
        if let Err(ChainError::Store(_)) = world.submit(host, block.clone()) {
            return;
        }
        assert_ne!(world.hosts[host].tip(), *entry, "host {host} has taken an invalid block");
    }
}

/// What holds at every moment.
fn check_promises(world: &World) {
    for (index, host) in world.hosts[..SUBJECTS].iter().enumerate() {
        let Some(process) = &host.process else { continue };
        let snapshot = process.chain.snapshot();
        let has = |pin: &Pin| snapshot.best_hash(pin.height).unwrap() == Some(pin.hash);
        let mut excluded =
            host.pins.excluded.iter().filter_map(|hash| snapshot.entry(hash).unwrap());
        let has_excluded = excluded.any(|entry| has(&Pin::from(&entry)));
        if process.syncer.progress().caught_up {
            assert!(host.pins.checkpoints.iter().all(has), "host {index} mines without a pin");
            assert!(!has_excluded, "host {index} mines on an excluded block");
        }
        let is_pruned = snapshot.earliest_body() > 0;
        assert!(!has_excluded || is_pruned, "host {index} keeps an excluded block");
    }
}

/// Replaces the pins that name no valid block, for which a host would rightly wait for ever.
fn correct_mistakes(world: &mut World, tree: &Tree, host: usize, random: &mut fastrand::Rng) {
    let settings = world.hosts[host].pins.clone();
    if settings.checkpoints.iter().any(|pin| !tree.is_valid(&pin.hash)) {
        world.restart_with_checkpoints(host, &[]);
    }
    if settings.steward.is_some_and(|pin| !tree.is_valid(&pin.hash)) {
        let later = Some(tree.random_pin(random)).filter(|pin| tree.is_valid(&pin.hash));
        world.set_steward_pin(host, later);
    }
}

/// Bitcoin Core and Zcash have crashed on mixing `invalidateblock` and `reconsiderblock`.
#[test]
fn any_sequence_of_exclusions_pins_and_restarts_equals_a_replay_after_each() {
    let refusals: usize = play_seeds(sequence_on_one_chain).into_iter().sum();
    assert!(refusals > 0, "no exclusion contradicted a pin");
}

/// Gives how many exclusions were refused.
fn sequence_on_one_chain(seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let tree = Tree::random(&mut random, 6, 12);
    let disk = MemoryDisk::default();
    let params = Arc::new(tree.params.clone());
    let commit_memory = random.usize(..20_000);
    let open = |settings: &PinSettings| {
        let store = Store::in_memory(&disk, &params).unwrap();
        let tuning = Tuning { commit_memory, ..Tuning::default() };
        let chain = Chain::open(params.clone(), store, tuning).unwrap();
        chain.set_pin_settings(settings.clone()).unwrap();
        chain
    };
    let mut settings = PinSettings::default();
    let mut chain = open(&settings);
    for (entry, block) in &tree.blocks {
        match chain.submit(block.clone(), u64::MAX) {
            Ok(_) => {}
            Err(ChainError::Rule(
                RuleError::BadStateRoot { .. } | RuleError::UnknownParent { .. },
            )) if !tree.is_valid(&entry.hash) => {}
            Err(error) => panic!("{error}"),
        }
    }

    let mut refusals = 0;
    for _ in 0..40 {
        let pin = tree.random_pin(&mut random);
        let valid_pin = Some(pin).filter(|pin| tree.is_valid(&pin.hash));
        match random.u32(..10) {
            0..3 => match chain.exclude(pin.hash) {
                Ok(is_new) => assert_eq!(settings.excluded.insert(pin.hash), is_new),
                Err(PinsError::Contradiction(message)) => {
                    assert!(message.contains(&pin.hash.to_string()), "{message}");
                    assert!(message.contains(&settings.checkpoints[0].to_string()), "{message}");
                    refusals += 1;
                }
                Err(error) => panic!("{error}"),
            },
            3..6 => {
                let excluded = random.choice(&settings.excluded).copied();
                let hash = excluded.filter(|_| random.u8(..4) > 0).unwrap_or(pin.hash);
                settings.excluded.remove(&hash);
                chain.reconsider(hash).unwrap();
            }
            6..8 => {
                settings.steward = valid_pin;
                chain.set_steward_pin(valid_pin).unwrap();
            }
            _ => {
                let agrees = |pin: &Pin| tree.agree(&[*pin], &settings.excluded);
                settings.checkpoints = Vec::from_iter(valid_pin.filter(agrees));
                drop(chain);
                chain = open(&settings);
            }
        }
        let snapshot = chain.snapshot();
        assert!(tree.agree(&settings.checkpoints, &settings.excluded), "{settings:?}");
        assert!(tree.is_best(snapshot.tip(), &settings), "{settings:?}");
        tree.assert_equals_replay(&snapshot);
    }
    refusals
}
