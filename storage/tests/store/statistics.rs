//! Every statistic equals a recount from the blocks, whatever has happened to the database.

use std::{cmp::Reverse, collections::BTreeMap};

use zpu_consensus::*;
use zpu_storage::{
    Durability, Edit, MemoryDisk, Store,
    statistics::{Figures, Miners, Period, Point, Richest, Tracker},
};

use crate::support::{address, params};

/// So few that the leaders in memory overflow and run out.
const SHOWN: usize = 2;
const MINUTE_MS: u64 = 60_000;
/// Times between blocks, which put them in and out of every period.
const GAPS_MS: [u64; 6] = [1, 40_000, 600_000, 7_200_000, 86_400_000, 600_000_000];

/// A database, and every block that it was ever given.
struct World {
    random: fastrand::Rng,
    params: Params,
    disk: MemoryDisk,
    store: Store,
    tracker: Tracker,
    blocks: BTreeMap<Hash, Block>,
    /// The highest height that was ever pruned.
    pruned: u64,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let upgrade = Upgrade { height: 20, initial_reward: Some(7), ..Upgrade::default() };
        let spec = ChainSpec {
            allocations: (0..3).map(|key| (address(key), 100_000)).collect(),
            initial_reward: 4000,
            halving_interval: 8,
            tail_reward: 0,
            upgrades: vec![upgrade],
            ..(*params()).clone()
        };
        let params = Params::new(spec).unwrap();
        let disk = MemoryDisk::default();
        let store = Store::in_memory(&disk, &params).unwrap();
        let tracker = Tracker::new(SHOWN, random.u64(1..9));
        Self { random, params, disk, store, tracker, blocks: BTreeMap::new(), pruned: 0 }
    }

    fn someone(&mut self) -> Address {
        let crowd = if self.random.bool() { 3 } else { 60 };
        Address([self.random.u8(..crowd); 32])
    }

    /// The database checks no signature and no proof, so the blocks have none.
    fn add_block(&mut self, edit: &mut Edit) {
        let mut transactions: Vec<Transaction> = Vec::new();
        for _ in 0..self.random.usize(..4) {
            let from =
                if self.random.bool() { address(self.random.u32(..3)) } else { self.someone() };
            if transactions.iter().all(|earlier| earlier.from != from) {
                let Account { balance, nonce } = edit.account(&from).unwrap();
                let fee = self.random.u64(..=balance.min(9));
                let amount = (balance - fee) / self.random.u64(1..4);
                let to = self.someone();
                transactions.push(Transaction { from, to, amount, fee, nonce, signature: [0; 64] });
            }
        }
        let parent = *edit.tip();
        let longest_gap = GAPS_MS[self.random.usize(..GAPS_MS.len())];
        let timestamp_ms = parent.header.timestamp_ms + self.random.u64(1..=longest_gap);
        let miner = self.someone();
        let changes = Changes::load(&transactions, None, |wanted| edit.accounts(wanted)).unwrap();
        let draft =
            Draft::new(&parent, edit.accumulator().unwrap(), changes, &transactions).unwrap();
        let unsealed = draft.pay(&self.params, miner, edit.account(&miner).unwrap(), timestamp_ms);
        let header = Header { difficulty: self.random.u64(1..100), ..unsealed.unwrap().header };
        let total_work = parent.total_work + u128::from(header.difficulty);
        let entry = Entry { header, hash: header.hash(), total_work, ..parent };
        let ids = Transaction::ids(&transactions);
        edit.apply(&self.params, &entry, &transactions, &ids).unwrap().unwrap();
        edit.store_body(entry, &transactions);
        self.blocks.insert(entry.hash, Block { header, transactions });
    }

    fn change_chain(&mut self, reverted: u64, added: u64) {
        let mut edit = self.store.edit().unwrap();
        for _ in 0..reverted {
            edit.revert().unwrap();
        }
        for _ in 0..added {
            self.add_block(&mut edit);
        }
        let durability = if self.random.bool() { Durability::Synced } else { Durability::Lazy };
        self.store.commit(edit, durability).unwrap();
    }

    /// Takes up to `most` steps, and says whether the tip is counted.
    fn count(&mut self, most: usize) -> bool {
        for _ in 0..most {
            match self.tracker.step(&self.store.view().unwrap()).unwrap() {
                Some(update) => self.store.commit_statistics(update).unwrap(),
                None => return true,
            }
        }
        false
    }

    fn restart(&mut self) {
        self.store = Store::in_memory(&self.disk, &self.params).unwrap();
        self.tracker = Tracker::new(SHOWN, self.random.u64(1..9));
    }

    fn act(&mut self, may_prune: bool) {
        let view = self.store.view().unwrap();
        let height = view.tip().height();
        let revertible = height - view.earliest_body().saturating_sub(1);
        let depth = self.random.u64(..=revertible.min(12));
        let added = self.random.u64(..10);
        match self.random.u32(..12) {
            0..3 => self.change_chain(depth, added),
            3 if may_prune && height > 0 => {
                let earliest = height.saturating_sub(depth);
                self.store.prune(earliest).unwrap();
                self.pruned = self.pruned.max(earliest.saturating_sub(1));
            }
            4 => self.restart(),
            5 => {
                self.disk.lose_power();
                self.restart();
            }
            6 => {
                self.store.rewind(height - depth / 3, |_| true).unwrap();
                self.restart();
            }
            _ => self.change_chain(0, added),
        }
    }

    fn best_chain(&self) -> Vec<&Block> {
        let mut chain = Vec::new();
        let mut hash = self.store.view().unwrap().tip().hash;
        while let Some(block) = self.blocks.get(&hash) {
            chain.push(block);
            hash = block.header.parent;
        }
        chain.reverse();
        chain
    }
}

fn largest(values: BTreeMap<Address, u64>) -> Vec<(Address, u64)> {
    let mut all: Vec<_> = values.into_iter().filter(|(_, value)| *value > 0).collect();
    all.sort_by_key(|&(address, value)| (Reverse(value), address));
    all.truncate(SHOWN);
    all
}

fn recount_accounts(params: &Params, chain: &[&Block]) -> (Richest, u128) {
    let mut balances: BTreeMap<Address, u64> = params.allocations.iter().copied().collect();
    let mut senders = Vec::new();
    for Block { header, transactions } in chain {
        for payment in transactions {
            *balances.entry(payment.from).or_default() -= payment.amount + payment.fee;
            *balances.entry(payment.to).or_default() += payment.amount;
            senders.push(payment.from);
        }
        let fees: u64 = transactions.iter().map(|payment| payment.fee).sum();
        *balances.entry(header.miner).or_default() += fees + params.reward(header.height);
    }
    let existing =
        balances.iter().filter(|(address, units)| **units > 0 || senders.contains(address));
    let accounts = existing.count() as u64;
    let supply = balances.values().map(|units| u128::from(*units)).sum();
    (Richest { accounts, largest: largest(balances) }, supply)
}

fn recount_point(chain: &[&Block], start_ms: u64, step_ms: u64, payments_from: u64) -> Point {
    let blocks_before =
        |time_ms| chain.partition_point(|block| block.header.timestamp_ms < time_ms);
    let first = blocks_before(start_ms);
    let end = blocks_before(start_ms + step_ms);
    let blocks = &chain[first..end];
    let gap =
        |index: usize| chain[index].header.timestamp_ms - chain[index - 1].header.timestamp_ms;
    let payments = blocks.iter().flat_map(|block| &block.transactions);
    let fees = payments.clone().map(|payment| u128::from(payment.fee)).sum();
    Point {
        start_ms,
        blocks: blocks.len() as u64,
        height: end as u64,
        work: blocks.iter().map(|block| u128::from(block.header.difficulty)).sum(),
        gaps_ms: (first.max(1)..end).map(gap).sum(),
        payments: (first as u64 + 1 >= payments_from).then(|| (payments.count() as u64, fees)),
    }
}

fn assert_equals_a_recount(world: &World, figures: &Figures, case: &str) {
    let chain = world.best_chain();
    let height = chain.len() as u64;
    let (richest, supply) = recount_accounts(&world.params, &chain);
    assert_eq!(figures.richest(), Some(&richest), "{case}");
    assert_eq!(world.params.supply(height), supply, "{case}");
    assert_eq!(figures.counted_height(), height, "{case}");
    assert!(figures.payments_from() <= world.pruned + 1, "{case}");

    let last_ms = figures.view().tip().header.timestamp_ms;
    let hours = [Some(1), Some(24), Some(7 * 24), Some(30 * 24), None];
    for (period, hours) in Period::ALL.into_iter().zip(hours) {
        let case = format!("{case}, {period:?}");
        let (step_ms, points) = figures.series(period).unwrap();
        let start_ms = points[0].start_ms;
        let end_ms = start_ms + points.len() as u64 * step_ms;
        assert!((end_ms - step_ms..end_ms).contains(&last_ms) && points.len() <= 300, "{case}");
        let first_ms = chain.first().map_or(last_ms, |block| block.header.timestamp_ms);
        let expected_start = hours
            .map_or(first_ms - first_ms % MINUTE_MS, |hours: u64| end_ms - hours * 60 * MINUTE_MS);
        assert_eq!(start_ms, expected_start, "{case}");
        for (point, step) in points.iter().zip(0..) {
            let start_ms = start_ms + step * step_ms;
            let expected = recount_point(&chain, start_ms, step_ms, figures.payments_from());
            assert_eq!(*point, expected, "{case}");
        }

        let mut mined: BTreeMap<Address, u64> = BTreeMap::new();
        for block in chain.iter().filter(|block| block.header.timestamp_ms >= start_ms) {
            *mined.entry(block.header.miner).or_default() += 1;
        }
        let expected = Miners { start_ms, blocks: mined.values().sum(), leaders: largest(mined) };
        assert_eq!(figures.miners(period), Some(&expected), "{case}");
    }
}

/// `ZPU_SEEDS=FROM..TO` chooses other seeds.
fn seeds() -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("ZPU_SEEDS") else { return 0..12 };
    let (from, to) = text.split_once("..").expect("ZPU_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn every_statistic_equals_a_recount_after_reorganisations_pruning_and_restarts() {
    let mut checks_with_a_gap = 0;
    for seed in seeds() {
        let mut world = World::new(seed);
        for round in 0..50 {
            world.act(seed % 2 == 1);
            if world.random.u32(..3) > 0 {
                // The statistics stay behind, anywhere between two of their steps.
                let steps = world.random.usize(..4);
                world.count(steps);
                continue;
            }
            assert!(world.count(10_000), "seed {seed}");
            let figures = world.tracker.figures(&world.store.view().unwrap()).unwrap();
            assert_equals_a_recount(&world, &figures, &format!("seed {seed}, round {round}"));
            checks_with_a_gap += u32::from(figures.payments_from() > 1);
        }
    }
    assert!(checks_with_a_gap > 0 || seeds().count() < 12, "pruning never got ahead of the count");
}

#[test]
fn a_database_that_is_counted_before_it_is_pruned_keeps_every_payment() {
    let mut world = World::new(1);
    for _ in 0..10 {
        world.change_chain(0, 5);
        assert!(world.count(100));
        world.store.prune(world.store.view().unwrap().tip().height()).unwrap();
    }
    let figures = world.tracker.figures(&world.store.view().unwrap()).unwrap();
    assert_eq!((figures.view().earliest_body(), figures.payments_from()), (50, 1));
    assert_equals_a_recount(&world, &figures, "pruned");
}
