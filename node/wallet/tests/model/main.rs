//! The real payer against a model of two nodes and of everything that goes wrong around them.
//!
//! Each seed is one run. `ZPU_SEEDS=FROM..TO` chooses the seeds, and a seed always plays the same.
//! `scripts/plant-bugs` breaks each invariant on purpose, and expects this test to name it.

mod customer;
mod ledger;
mod link;
mod run;
mod world;

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use crate::world::Findings;

const SHORT_FORM: u64 = 150;

/// Every kind of trouble that the runs together must have met.
const TROUBLES: [&str; 25] = [
    "a kill at a request",
    "a kill at the record",
    "a dropped request",
    "a dropped answer",
    "a repeated request",
    "a false refusal",
    "a false refusal, and then a rival",
    "no reservation",
    "another's payment sent again",
    "a forged answer",
    "a lost mempool",
    "a reorganisation",
    "a pin",
    "a node that is behind",
    "a bump",
    "a bump by another program",
    "a cancellation",
    "an equal payment of another's",
    "a new nonce",
    "a new fee",
    "a filled gap",
    "a gap that is left",
    "an obstacle",
    "displaced",
    "unknown",
];

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("ZPU_SEEDS") else { return 0..SHORT_FORM };
    let (from, to) = text.split_once("..").expect("ZPU_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

fn play_on_every_core(seeds: &Range<u64>) -> BTreeMap<u64, Findings> {
    let next_seed = AtomicU64::new(seeds.start);
    let played = Mutex::new(BTreeMap::new());
    let play = || {
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end {
                return;
            }
            let findings = run::play(seed);
            played.lock().unwrap().insert(seed, findings);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(play);
        }
    });
    played.into_inner().unwrap()
}

#[test]
fn every_intent_is_paid_once_whatever_happens() {
    let seeds = seeds();
    let mut failures = BTreeMap::<u8, Vec<(u64, String)>>::new();
    let mut met = BTreeMap::<&str, u64>::new();
    for (seed, findings) in play_on_every_core(&seeds) {
        for (invariant, detail) in findings.broken {
            failures.entry(invariant).or_default().push((seed, detail));
        }
        for trouble in findings.met {
            *met.entry(trouble).or_default() += 1;
        }
    }
    println!("in the seeds {seeds:?}, so many met each trouble: {met:#?}");
    for (invariant, failed) in &failures {
        let (seed, detail) = &failed[0];
        println!("invariant {invariant} fails in {} seeds; in seed {seed}, {detail}", failed.len());
    }
    assert!(failures.is_empty());
    if seeds.end - seeds.start >= SHORT_FORM {
        for trouble in TROUBLES {
            assert!(met.contains_key(trouble), "no run met {trouble}");
        }
    }
}

/// In this run another payer's equal payment takes the nonce while a bump is under way.
#[test]
fn a_bump_does_not_count_an_equal_payment_of_another_payers() {
    assert_eq!(run::play(6314).broken, BTreeMap::new());
}
