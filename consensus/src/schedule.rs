//! The one place where a rule is asked for at a height.
//!
//! The fields of a [`ChainSpec`] are the rules at genesis. Whatever concerns a later block asks
//! [`ChainSpec::rules`] or one of the functions here.

use crate::{ChainSpec, Hash, Header, RuleError, Rules, encode};

impl ChainSpec {
    /// The rules of the block at `height`.
    pub fn rules(&self, height: u64) -> Rules {
        let passed = self.upgrades.iter().take_while(|upgrade| upgrade.height <= height);
        passed.fold(self.genesis_rules(), |rules, upgrade| rules.upgraded(upgrade))
    }

    /// The rules that each upgrade brings, in order.
    pub fn upgraded_rules(&self) -> Vec<Rules> {
        let mut rules = self.genesis_rules();
        let mut all = Vec::new();
        for upgrade in &self.upgrades {
            rules = rules.upgraded(upgrade);
            all.push(rules);
        }
        all
    }

    /// The height of the first upgrade above `height`.
    pub fn next_upgrade(&self, height: u64) -> Option<u64> {
        self.upgrades.iter().map(|upgrade| upgrade.height).find(|&upgrade| upgrade > height)
    }

    /// A hash of the upgrades at or below `height`. Two specs of one chain give the same hash
    /// exactly if they judge every block up to that height alike.
    pub fn upgrades_digest(&self, height: u64) -> Hash {
        let mut passed = self.upgraded_rules();
        passed.retain(|rules| rules.first_height <= height);
        Hash::tagged("zpu/upgrades/", &[&encode(&passed)])
    }

    /// The new units that the block at `height` pays its miner.
    pub fn reward(&self, height: u64) -> u64 {
        self.rules(height).reward(height)
    }

    /// The first height above `height` at which the reward halves, unless an upgrade comes first.
    pub fn next_halving(&self, height: u64) -> Option<u64> {
        let halving = self.rules(height).next_halving(height)?;
        match self.next_upgrade(height) {
            Some(upgrade) if upgrade <= halving => None,
            _ => Some(halving),
        }
    }

    /// The sum of the rewards of the blocks up to `height`.
    pub fn issued(&self, height: u64) -> u128 {
        let mut issued = 0;
        let mut counted = 0;
        // Each turn adds a run of blocks that have the same reward.
        while counted < height {
            let first = counted + 1;
            let change = self.next_halving(first).or(self.next_upgrade(first));
            let last = change.map_or(height, |change| height.min(change - 1));
            issued += u128::from(last - counted) * u128::from(self.reward(first));
            counted = last;
        }
        issued
    }

    /// The most transactions that a block at any height may have.
    pub fn largest_block(&self) -> u32 {
        let upgraded = self.upgrades.iter().filter_map(|upgrade| upgrade.max_block_transactions);
        upgraded.fold(self.max_block_transactions, u32::max)
    }

    /// Rule: a header's version is that of the rules at its height.
    pub fn check_version(&self, header: &Header) -> Result<(), RuleError> {
        self.check_version_at(header.height, header.version)
    }

    /// Checks the version of any bytes that start with a header. A version that this spec does not
    /// know may have another layout, so this comes before decoding.
    pub fn check_encoded_version(&self, bytes: &[u8]) -> Result<(), RuleError> {
        let Some((version, rest)) = bytes.split_first_chunk() else { return Ok(()) };
        let version = u32::from_le_bytes(*version);
        match rest.first_chunk() {
            Some(height) => self.check_version_at(u64::from_le_bytes(*height), version),
            // Without a height, any version that the spec knows is left for decoding to refuse.
            None if (1..=self.rules(u64::MAX).version).contains(&version) => Ok(()),
            None => self.check_version_at(u64::MAX, version),
        }
    }

    fn check_version_at(&self, height: u64, found: u32) -> Result<(), RuleError> {
        let expected = self.rules(height).version;
        if found == expected {
            Ok(())
        } else if self.upgrades.is_empty() {
            Err(RuleError::BadVersion { found })
        } else {
            Err(RuleError::OtherRules { expected, found })
        }
    }
}
