//! The `testnet`, `dev` and `regtest` chains.

use zpu_consensus::{ChainSpec, Hash, Params, SecretKey, amount::UNITS_PER_ZPU};
use zpu_pow::Profile;

/// How many accounts the dev chain funds.
pub const DEV_ACCOUNTS: u32 = 10;
const DEV_BALANCE: u64 = 1_000_000 * UNITS_PER_ZPU;

/// The built-in chain with this name.
pub fn builtin(name: &str) -> Option<Params> {
    let spec = match name {
        "testnet" => testnet(),
        "dev" => dev(),
        "regtest" => regtest(),
        _ => return None,
    };
    Params::new(spec).ok()
}

/// The public test network: the production proof of work, and no allocations.
pub fn testnet() -> ChainSpec {
    ChainSpec {
        name: "testnet".into(),
        pow_profile: Profile::V01,
        // 2026-01-01 00:00 UTC.
        genesis_timestamp_ms: 1_767_225_600_000,
        block_time_ms: 10_000,
        base_difficulty: 4096,
        half_life_ms: 300_000,
        stall_ms: 120_000,
        max_future_ms: 30_000,
        epoch_length: 1024,
        epoch_lag: 64,
        max_block_transactions: 8192,
        initial_reward: 10 * UNITS_PER_ZPU,
        // Two years of blocks.
        halving_interval: 6_307_200,
        tail_reward: UNITS_PER_ZPU / 10,
        allocations: Vec::new(),
        bootnodes: Vec::new(),
        minimum_total_work: 0,
        steward: None,
        checkpoints: Vec::new(),
        upgrades: Vec::new(),
    }
}

/// A chain for development: a small proof of work, quick blocks and funded accounts.
pub fn dev() -> ChainSpec {
    ChainSpec {
        name: "dev".into(),
        pow_profile: Profile::DEV,
        block_time_ms: 1000,
        half_life_ms: 10_000,
        stall_ms: 12_000,
        epoch_length: 32,
        epoch_lag: 4,
        allocations: (0..DEV_ACCOUNTS).map(|i| (dev_key(i).address(), DEV_BALANCE)).collect(),
        ..testnet()
    }
}

/// A chain for tests: `dev` at a fixed difficulty of 1, where any nonce wins.
pub fn regtest() -> ChainSpec {
    ChainSpec { name: "regtest".into(), base_difficulty: 1, half_life_ms: 0, ..dev() }
}

/// Whether this is [`regtest`], built in or from a file.
pub fn is_regtest(params: &Params) -> bool {
    params.name == "regtest"
        && builtin("regtest").is_some_and(|it| it.genesis() == params.genesis())
}

/// A key that anyone can derive. The dev chain funds the first [`DEV_ACCOUNTS`].
pub fn dev_key(index: u32) -> SecretKey {
    SecretKey::from_bytes(&Hash::tagged("zpu/dev-key/", &[&index.to_le_bytes()]).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn genesis_hashes_are_pinned() {
        let hash = |name| builtin(name).unwrap().genesis().hash.to_string();
        assert_eq!(
            hash("testnet"),
            "c00a69af378dfd6df22e111184a0588e9ce06bb80cb93b3620d1560854011a03"
        );
        assert_eq!(hash("dev"), "b08c8f95d8dd0f280b8e7cdcb3c5f7255ea21b116247430cc117f2df380130e2");
    }
}
