//! Networks in virtual time, running the real sync, relay, fork choice, storage, pool and templates.
//!
//! `ZPU_SEEDS=FROM..TO` chooses the seeds of the random networks. A seed always plays the same.

mod chaos;
mod finding;
mod gossip;
mod host;
mod mining;
mod pool;
mod scripted;
mod world;

use std::panic::catch_unwind;

use rayon::prelude::*;

const DEFAULT_SEEDS: std::ops::Range<u64> = 0..8;

#[test]
fn random_networks_converge_on_the_heaviest_valid_chain() {
    let seeds = std::env::var("ZPU_SEEDS").map_or(DEFAULT_SEEDS, |text| {
        let (from, to) = text.split_once("..").expect("ZPU_SEEDS is FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let play = |seed| catch_unwind(|| alone(|| chaos::run(seed))).map_err(|_| seed);
    let results: Vec<_> = seeds.into_par_iter().map(play).collect();
    let failed: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}; replay one with ZPU_SEEDS=N..N+1");

    let total = results.into_iter().flatten().fold(world::Tally::default(), world::Tally::plus);
    println!("{total:?}");
    assert!(total.relayed > 0 && total.fetched > 0 && total.corrected > 0, "{total:?}");
    assert!(total.reorganisations > 0 && total.restarts > 0 && total.confirmed > 0, "{total:?}");
}

#[test]
fn a_seed_always_plays_the_same() {
    assert_eq!(alone(|| chaos::run(99)), alone(|| chaos::run(99)));
}

/// Runs on one thread, which is quicker than sharing out a network's many small jobs.
fn alone<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join().unwrap())
}
