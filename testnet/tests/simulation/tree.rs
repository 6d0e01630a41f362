//! A random tree of blocks, and the best chain in it by the definition. Nothing here uses the node's
//! own fork choice.

use std::collections::{BTreeSet, HashMap};

use zpu_consensus::{Address, Block, ChainSpec, Entry, Hash, Params, Pin, Transaction, Upgrade};
use zpu_node::{PinSettings, Snapshot};
use zpu_storage::{Audit, Durability, MemoryDisk, Store};
use zpu_testnet::{ChainBuilder, easy_spec};

pub(crate) struct Tree {
    pub params: Params,
    /// Every block but genesis, parents first.
    pub blocks: Vec<(Entry, Block)>,
    /// The last valid block of each branch.
    pub ends: Vec<Entry>,
    entries: HashMap<Hash, Entry>,
    /// A block with a wrong state root, and its descendants.
    invalid: BTreeSet<Hash>,
}

/// Up to three upgrades. Snapshots are 32 blocks apart, and a pruned node keeps 96.
fn random_params(random: &mut fastrand::Rng, longest: u64) -> Params {
    let heights: BTreeSet<u64> = (0..random.usize(..4)).map(|_| random.u64(1..longest)).collect();
    let upgrade = |height| Upgrade {
        height,
        block_time_ms: random.bool().then(|| random.u32(500..3000)),
        base_difficulty: random.bool().then(|| random.u64(1..3)),
        initial_reward: random.bool().then(|| random.u64(..1 << 30)),
        ..Upgrade::default()
    };
    let upgrades = heights.into_iter().map(upgrade).collect();
    Params::new(ChainSpec { epoch_length: 4, epoch_lag: 1, upgrades, ..easy_spec() }).unwrap()
}

impl Tree {
    /// Each branch leaves an earlier one at a random block, and has up to `longest` of its own.
    pub(crate) fn random(random: &mut fastrand::Rng, branches: u8, longest: u64) -> Self {
        let params = random_params(random, longest);
        let genesis = *params.genesis();
        let mut forks = vec![ChainBuilder::new(&params)];
        let mut tree = Self {
            params,
            blocks: Vec::new(),
            ends: Vec::new(),
            entries: HashMap::from([(genesis.hash, genesis)]),
            invalid: BTreeSet::new(),
        };
        for branch in 1..=branches {
            let mut chain = forks[random.usize(..forks.len())].clone();
            chain.set_miner(Address([branch; 32]));
            for _ in 0..random.u64(longest / 8..=longest).max(1) {
                let payee = Address([random.u8(..8); 32]);
                let payment = (random.u8(..8) == 0).then(|| chain.payment(0, payee, 1));
                chain.push(Vec::from_iter(payment));
                tree.add_tip_of(&chain);
                if random.u64(..longest) < 4 {
                    forks.push(chain.clone());
                }
            }
            tree.ends.push(*chain.tip());
            if random.u8(..4) == 0 {
                tree.add_invalid_blocks(chain, random.u64(1..8));
            }
        }
        tree
    }

    fn add_tip_of(&mut self, chain: &ChainBuilder) {
        self.entries.insert(chain.tip().hash, *chain.tip());
        self.blocks.push((*chain.tip(), chain.blocks().last().unwrap().clone()));
    }

    fn add_invalid_blocks(&mut self, mut chain: ChainBuilder, count: u64) {
        for _ in 0..count {
            chain.push_wrong(Vec::new(), |header| header.state_root.0[0] ^= 1);
            self.add_tip_of(&chain);
            self.invalid.insert(chain.tip().hash);
        }
    }

    pub(crate) fn is_valid(&self, hash: &Hash) -> bool {
        self.entries.contains_key(hash) && !self.invalid.contains(hash)
    }

    pub(crate) fn random_pin(&self, random: &mut fastrand::Rng) -> Pin {
        Pin::from(&self.blocks[random.usize(..self.blocks.len())].0)
    }

    /// The hashes from genesis to a block, by height.
    fn chain_to(&self, tip: &Hash) -> Vec<Hash> {
        let mut hashes = vec![*tip];
        let mut entry = self.entries[tip];
        while entry.height() > 0 {
            entry = self.entries[&entry.header.parent];
            hashes.push(entry.hash);
        }
        hashes.reverse();
        hashes
    }

    /// The blocks from height 1 to this one.
    pub(crate) fn blocks_to(&self, tip: &Hash) -> impl Iterator<Item = &(Entry, Block)> {
        let chain = self.chain_to(tip);
        self.blocks
            .iter()
            .filter(move |(entry, _)| chain.get(entry.height() as usize) == Some(&entry.hash))
    }

    fn meets(&self, tip: &Hash, pins: &[Pin], excluded: &BTreeSet<Hash>) -> bool {
        let chain = self.chain_to(tip);
        pins.iter().all(|pin| chain.get(pin.height as usize) == Some(&pin.hash))
            && chain.iter().all(|hash| !excluded.contains(hash))
    }

    /// Whether some chain, valid or not, has all these pins and no excluded block.
    pub(crate) fn agree(&self, pins: &[Pin], excluded: &BTreeSet<Hash>) -> bool {
        let Some(highest) = pins.iter().max() else { return true };
        self.entries.contains_key(&highest.hash) && self.meets(&highest.hash, pins, excluded)
    }

    /// The operator's pins, and the steward's unless it contradicts the operator.
    fn pins_in_force(&self, settings: &PinSettings) -> Vec<Pin> {
        let mut pins = settings.checkpoints.clone();
        pins.extend(settings.steward);
        if self.agree(&pins, &settings.excluded) { pins } else { settings.checkpoints.clone() }
    }

    /// Whether this is the tip of a heaviest valid chain with every pin and no excluded block. Every
    /// pin must name a valid block.
    pub(crate) fn is_best(&self, tip: &Entry, settings: &PinSettings) -> bool {
        let pins = self.pins_in_force(settings);
        let is_candidate =
            |hash: &Hash| self.is_valid(hash) && self.meets(hash, &pins, &settings.excluded);
        let mut heavier = self.entries.values().filter(|other| other.total_work > tip.total_work);
        is_candidate(&tip.hash) && !heavier.any(|other| is_candidate(&other.hash))
    }

    /// Checks a database against one that has only ever applied the blocks up to the same tip.
    pub(crate) fn assert_equals_replay(&self, snapshot: &Snapshot) {
        let expected = self.replay(&snapshot.tip().hash);
        let found = snapshot.audit().unwrap();
        if snapshot.earliest_body() == 0 {
            assert_eq!(found, expected);
        } else {
            // The other columns have lost their older rows.
            let best_chain = |audit: &Audit| audit.columns[0];
            assert_eq!(best_chain(&found), best_chain(&expected));
            assert_eq!(found.state_root, expected.state_root);
            assert_eq!(found.supply, expected.supply);
        }
    }

    fn replay(&self, tip: &Hash) -> Audit {
        let store = Store::in_memory(&MemoryDisk::default(), &self.params).unwrap();
        let mut edit = store.edit().unwrap();
        for (entry, block) in self.blocks_to(tip) {
            let ids = Transaction::ids(&block.transactions);
            edit.apply(&self.params, entry, &block.transactions, &ids).unwrap().unwrap();
            edit.store_body(*entry, &block.transactions);
        }
        store.commit(edit, Durability::Lazy).unwrap();
        store.view().unwrap().audit().unwrap()
    }
}
