//! A checked spec and the genesis block that follows from it.

use crate::{
    Account, Accumulator, ChainSpec, Change, Entry, Hash, Header, Pin, SpecError, spec::require,
};

/// A [`ChainSpec`] within its limits, with its genesis block. It dereferences to the spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Params {
    spec: ChainSpec,
    genesis: Entry,
    /// The sum of the allocations.
    allocated: u128,
}

impl Params {
    /// Checks the spec and derives its genesis block.
    pub fn new(mut spec: ChainSpec) -> Result<Self, SpecError> {
        spec.allocations.sort_unstable();
        spec.checkpoints.sort_unstable();
        spec.checkpoints.dedup();
        spec.check()?;
        let mut accumulator = Accumulator::default();
        accumulator.apply(&allocate(&spec));
        let header = Header {
            version: Header::FIRST_VERSION,
            parent: Hash::tagged("zpu/genesis/", &[&spec.identity()]),
            state_root: accumulator.root(),
            timestamp_ms: spec.genesis_timestamp_ms,
            difficulty: spec.base_difficulty,
            ..Header::default()
        };
        let hash = header.hash();
        let total_work = header.difficulty.into();
        let genesis = Entry { header, hash, total_work, due_ms: header.timestamp_ms, anchor: hash };
        if let Some(pin) = spec.checkpoints.first().filter(|pin| pin.height == 0) {
            let own = Pin::from(&genesis);
            let limit = format!("not contradict the genesis block {own}, as {pin} does");
            require("checkpoints", *pin == own, &limit)?;
        }
        let allocated = spec.allocations.iter().map(|&(_, units)| u128::from(units)).sum();
        Ok(Self { spec, genesis, allocated })
    }

    /// The genesis block. Its hash identifies the network.
    pub fn genesis(&self) -> &Entry {
        &self.genesis
    }

    /// The accounts that the genesis block creates.
    pub fn genesis_changes(&self) -> Vec<Change> {
        allocate(&self.spec)
    }

    /// The sum of all balances after the block at `height`.
    pub fn supply(&self, height: u64) -> u128 {
        self.allocated + self.issued(height)
    }

    /// The seed of the weights for blocks with this anchor.
    pub fn epoch_seed(&self, anchor: &Hash) -> [u8; 32] {
        zpu_pow::epoch_seed(&anchor.0, &self.pow_profile)
    }
}

impl std::ops::Deref for Params {
    type Target = ChainSpec;

    fn deref(&self) -> &ChainSpec {
        &self.spec
    }
}

fn allocate(spec: &ChainSpec) -> Vec<Change> {
    let create = |&(address, balance)| Change {
        address,
        before: Account::default(),
        after: Account { balance, nonce: 0 },
    };
    spec.allocations.iter().map(create).collect()
}
