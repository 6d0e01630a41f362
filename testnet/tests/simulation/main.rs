//! Networks in virtual time, running the real sync, relay, fork choice, storage, mempool and
//! templates.
//!
//! `ZPU_SEEDS=FROM..TO` chooses the seeds of the random networks. A seed always plays the same.

mod archive;
mod chaos;
mod discovery;
mod event;
mod gossip;
mod host;
mod mempool;
mod mining;
mod pinning;
mod random_pins;
mod rejoining;
mod rewrites;
mod scripted;
mod snapshots;
mod tree;
mod world;

use std::panic::catch_unwind;

use rayon::prelude::*;

const DEFAULT_SEEDS: std::ops::Range<u64> = 0..8;

/// Plays each chosen seed, and gives their results.
fn play_seeds<T: Send>(run: fn(u64) -> T) -> Vec<T> {
    let seeds = std::env::var("ZPU_SEEDS").map_or(DEFAULT_SEEDS, |text| {
        let (from, to) = text.split_once("..").expect("ZPU_SEEDS is FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let play = |seed| catch_unwind(|| on_one_thread(|| run(seed))).map_err(|_| seed);
    let results: Vec<_> = seeds.into_par_iter().map(play).collect();
    let failed: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}; replay one with ZPU_SEEDS=N..N+1");
    results.into_iter().flatten().collect()
}

#[test]
fn archive_pruned_and_snapshot_nodes_converge_through_restarts_and_deep_forks() {
    let joined: usize = play_seeds(snapshots::mixed_network).into_iter().sum();
    assert!(joined > 0, "no host joined from a snapshot");
}

#[test]
fn random_networks_converge_on_the_heaviest_valid_chain() {
    let total =
        play_seeds(chaos::run).into_iter().fold(world::Tally::default(), world::Tally::plus);
    println!("{total:?}");
    assert!(total.relayed > 0 && total.fetched > 0 && total.corrected > 0, "{total:?}");
    assert!(total.reorganisations > 0 && total.restarts > 0 && total.confirmed > 0, "{total:?}");
}

#[test]
fn a_seed_always_plays_the_same() {
    assert_eq!(on_one_thread(|| chaos::run(99)), on_one_thread(|| chaos::run(99)));
}

/// Runs on one thread, which is quicker than sharing out a network's many small jobs.
fn on_one_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join().unwrap())
}
