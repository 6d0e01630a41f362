//! The values that an upgrade may change, and which of them hold at a height.

use borsh::{BorshDeserialize, BorshSerialize};

/// A change of rules from one height on. A value that is `None` stays as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Upgrade {
    /// The first block under the changed rules.
    pub height: u64,
    /// See [`Rules::block_time_ms`].
    pub block_time_ms: Option<u32>,
    /// See [`Rules::base_difficulty`].
    pub base_difficulty: Option<u64>,
    /// See [`Rules::max_block_transactions`].
    pub max_block_transactions: Option<u32>,
    /// See [`Rules::initial_reward`].
    pub initial_reward: Option<u64>,
    /// See [`Rules::halving_interval`].
    pub halving_interval: Option<u64>,
    /// See [`Rules::tail_reward`].
    pub tail_reward: Option<u64>,
}

/// The rules of a run of blocks, from genesis or an upgrade up to the next upgrade.
///
/// Databases store this type and peers compare hashes of it, so its encoding is permanent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Rules {
    /// The first block of the run.
    pub first_height: u64,
    /// The version of the headers: 1, plus the number of upgrades so far.
    pub version: u32,
    /// The intended time between blocks.
    pub block_time_ms: u32,
    /// The difficulty of a chain that is on schedule, and the lowest there is.
    pub base_difficulty: u64,
    /// The most transactions in a block.
    pub max_block_transactions: u32,
    /// The reward before any halving.
    pub initial_reward: u64,
    /// Blocks between halvings of the reward. They count from genesis.
    pub halving_interval: u64,
    /// The lowest reward.
    pub tail_reward: u64,
}

impl Rules {
    /// The rules that follow from these by `upgrade`.
    pub(crate) fn upgraded(&self, upgrade: &Upgrade) -> Self {
        Self {
            first_height: upgrade.height,
            version: self.version + 1,
            block_time_ms: upgrade.block_time_ms.unwrap_or(self.block_time_ms),
            base_difficulty: upgrade.base_difficulty.unwrap_or(self.base_difficulty),
            max_block_transactions: upgrade
                .max_block_transactions
                .unwrap_or(self.max_block_transactions),
            initial_reward: upgrade.initial_reward.unwrap_or(self.initial_reward),
            halving_interval: upgrade.halving_interval.unwrap_or(self.halving_interval),
            tail_reward: upgrade.tail_reward.unwrap_or(self.tail_reward),
        }
    }

    /// The reward of the block at `height`, if these are its rules.
    pub(crate) fn reward(&self, height: u64) -> u64 {
        let halvings = height.saturating_sub(1) / self.halving_interval;
        let halved = if halvings < 64 { self.initial_reward >> halvings } else { 0 };
        halved.max(self.tail_reward)
    }

    /// The first height above `height` whose reward is lower, if these rules held for ever.
    pub(crate) fn next_halving(&self, height: u64) -> Option<u64> {
        if self.reward(height) == self.tail_reward {
            return None;
        }
        let halvings = height.saturating_sub(1) / self.halving_interval;
        (halvings + 1).checked_mul(self.halving_interval)?.checked_add(1)
    }
}
