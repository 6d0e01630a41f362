//! Chain specs as TOML.

use serde::{Deserialize, Serialize, de::Error};
use zpu_consensus::{Address, ChainSpec, Hash, Params, Pin, SpecError, Upgrade};
use zpu_pow::Profile;
use zpu_support::text::{self, quote};

/// The parser takes some 100 bytes of memory for each space and punctuation mark, so a hostile file
/// could exhaust memory. A file may have this many of those *separators*.
const BASE_SEPARATORS: usize = 100_000;
/// It may have this many more for each address in it, as only allocations make a spec large.
const SEPARATORS_PER_ADDRESS: usize = 64;

/// Why a file is not a chain spec.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// It is not text.
    #[error("{}", text::NOT_TEXT)]
    Encoding,
    /// Its syntax, a key or a type is wrong. The message shows the line.
    #[error(transparent)]
    Toml(#[from] toml::de::Error),
    /// It names this unknown profile.
    #[error("`pow_profile` must be \"v01\" or \"dev\", not {0:?}")]
    Profile(String),
    /// It gives this as the least work.
    #[error("`minimum_total_work` must be decimal digits, below 2^128, not {0:?}")]
    Work(String),
    /// A value is outside its limits.
    #[error(transparent)]
    Limit(#[from] SpecError),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SpecFile {
    name: String,
    pow_profile: String,
    genesis_timestamp_ms: u64,
    block_time_ms: u32,
    base_difficulty: u64,
    half_life_ms: u32,
    stall_ms: u32,
    max_future_ms: u32,
    epoch_length: u32,
    epoch_lag: u32,
    max_block_transactions: u32,
    initial_reward: u64,
    halving_interval: u64,
    tail_reward: u64,
    #[serde(default)]
    bootnodes: Vec<String>,
    minimum_total_work: Option<String>,
    steward: Option<Address>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checkpoints: Vec<CheckpointTable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    upgrades: Vec<UpgradeTable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    allocations: Vec<Allocation>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Allocation {
    address: Address,
    amount: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckpointTable {
    height: u64,
    hash: Hash,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct UpgradeTable {
    height: u64,
    block_time_ms: Option<u32>,
    base_difficulty: Option<u64>,
    max_block_transactions: Option<u32>,
    initial_reward: Option<u64>,
    halving_interval: Option<u64>,
    tail_reward: Option<u64>,
}

impl From<&UpgradeTable> for Upgrade {
    fn from(table: &UpgradeTable) -> Self {
        Self {
            height: table.height,
            block_time_ms: table.block_time_ms,
            base_difficulty: table.base_difficulty,
            max_block_transactions: table.max_block_transactions,
            initial_reward: table.initial_reward,
            halving_interval: table.halving_interval,
            tail_reward: table.tail_reward,
        }
    }
}

impl From<&Upgrade> for UpgradeTable {
    fn from(upgrade: &Upgrade) -> Self {
        Self {
            height: upgrade.height,
            block_time_ms: upgrade.block_time_ms,
            base_difficulty: upgrade.base_difficulty,
            max_block_transactions: upgrade.max_block_transactions,
            initial_reward: upgrade.initial_reward,
            halving_interval: upgrade.halving_interval,
            tail_reward: upgrade.tail_reward,
        }
    }
}

/// Reads and checks a spec file's contents.
pub fn from_toml(bytes: &[u8]) -> Result<Params, ParseError> {
    let text = text::decode(bytes).ok_or(ParseError::Encoding)?;
    check_size(&text).map_err(toml::de::Error::custom)?;
    let file: SpecFile =
        text::from_toml(&text).map_err(with_advice).map_err(toml::de::Error::custom)?;
    let work = file.minimum_total_work.unwrap_or_else(|| "0".into());
    let pin = |&CheckpointTable { height, hash }| Pin { height, hash };
    Ok(Params::new(ChainSpec {
        name: file.name,
        pow_profile: Profile::from_name(&file.pow_profile)
            .ok_or(ParseError::Profile(quote(&file.pow_profile)))?,
        genesis_timestamp_ms: file.genesis_timestamp_ms,
        block_time_ms: file.block_time_ms,
        base_difficulty: file.base_difficulty,
        half_life_ms: file.half_life_ms,
        stall_ms: file.stall_ms,
        max_future_ms: file.max_future_ms,
        epoch_length: file.epoch_length,
        epoch_lag: file.epoch_lag,
        max_block_transactions: file.max_block_transactions,
        initial_reward: file.initial_reward,
        halving_interval: file.halving_interval,
        tail_reward: file.tail_reward,
        allocations: file.allocations.iter().map(|it| (it.address, it.amount)).collect(),
        bootnodes: file.bootnodes,
        minimum_total_work: work.parse().map_err(|_| ParseError::Work(quote(&work)))?,
        steward: file.steward,
        checkpoints: file.checkpoints.iter().map(pin).collect(),
        upgrades: file.upgrades.iter().map(Upgrade::from).collect(),
    })?)
}

/// Adds advice for the two common mistakes in a file that was added to by hand.
fn with_advice(error: String) -> String {
    for key in ["steward", "bootnodes", "minimum_total_work"] {
        if error.contains(&format!("unknown field `{key}`")) {
            return format!("{error}\nMove `{key}` above the first line that starts with `[[`");
        }
    }
    for key in ["checkpoints", "upgrades", "allocations"] {
        if error.ends_with(&format!(" [{key}]")) {
            return format!("{error}\nWrite `[[{key}]]`, with double brackets");
        }
    }
    error
}

fn check_size(text: &str) -> Result<(), String> {
    let mut separators = 0;
    let mut addresses = 0;
    let is_separator = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
    for word in text.as_bytes().split(is_separator) {
        separators += 1;
        let looks_like_address = word.len() > 60 && word[..5].eq_ignore_ascii_case(b"tzpu1");
        if looks_like_address {
            addresses += 1;
        }
    }
    if separators > BASE_SEPARATORS + SEPARATORS_PER_ADDRESS * addresses {
        return Err(format!("it is too large for a spec with {addresses} allocations"));
    }
    Ok(())
}

/// Writes a spec file's contents.
pub fn to_toml(params: &Params) -> String {
    let allocation = |&(address, amount)| Allocation { address, amount };
    let checkpoint = |&Pin { height, hash }| CheckpointTable { height, hash };
    let file = SpecFile {
        name: params.name.clone(),
        pow_profile: params.pow_profile.name().into(),
        genesis_timestamp_ms: params.genesis_timestamp_ms,
        block_time_ms: params.block_time_ms,
        base_difficulty: params.base_difficulty,
        half_life_ms: params.half_life_ms,
        stall_ms: params.stall_ms,
        max_future_ms: params.max_future_ms,
        epoch_length: params.epoch_length,
        epoch_lag: params.epoch_lag,
        max_block_transactions: params.max_block_transactions,
        initial_reward: params.initial_reward,
        halving_interval: params.halving_interval,
        tail_reward: params.tail_reward,
        bootnodes: params.bootnodes.clone(),
        minimum_total_work: Some(params.minimum_total_work.to_string()),
        steward: params.steward,
        checkpoints: params.checkpoints.iter().map(checkpoint).collect(),
        upgrades: params.upgrades.iter().map(UpgradeTable::from).collect(),
        allocations: params.allocations.iter().map(allocation).collect(),
    };
    toml::to_string(&file).expect("a checked spec's numbers fit TOML's integers")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(from: &str, to: &str) -> String {
        let text = to_toml(&crate::builtin("dev").unwrap()).replacen(from, to, 1);
        from_toml(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn specs_round_trip_also_with_a_bom_and_crlf() {
        let bootnodes = vec!["127.0.0.1:9440".into()];
        let everything = Upgrade {
            height: 9,
            block_time_ms: Some(1),
            base_difficulty: Some(2),
            max_block_transactions: Some(3),
            initial_reward: Some(4),
            halving_interval: Some(5),
            tail_reward: Some(6),
        };
        let spec = ChainSpec {
            bootnodes,
            minimum_total_work: u128::MAX,
            steward: Some(crate::dev_key(0).address()),
            checkpoints: vec![Pin { height: 7, hash: Hash([7; 32]) }],
            upgrades: vec![Upgrade { height: 8, ..Upgrade::default() }, everything],
            ..crate::dev()
        };
        let params = Params::new(spec).unwrap();
        let text = to_toml(&params);
        let windows = format!("\u{feff}{}", text.replace('\n', " \r\n").replace(" = ", "\t=  "));
        assert_eq!(from_toml(text.as_bytes()).unwrap(), params);
        assert_eq!(from_toml(windows.as_bytes()).unwrap(), params);
    }

    #[test]
    fn only_allocations_may_make_a_spec_large() {
        let funded =
            |number: u32| (Address(zpu_consensus::Hash::tagged("", &[&number.to_le_bytes()]).0), 1);
        let spec = ChainSpec { allocations: (0..10_000).map(funded).collect(), ..crate::dev() };
        let params = Params::new(spec).unwrap();
        assert_eq!(from_toml(to_toml(&params).as_bytes()).unwrap(), params);
        let long = error_of("bootnodes = [", &format!("bootnodes = [{}", "1,".repeat(200_000)));
        assert!(long.contains("too large"), "{long}");
    }

    #[test]
    fn errors_name_the_cause() {
        let misspelt = error_of("stall_ms", "stal_ms");
        assert!(misspelt.contains("stal_ms") && misspelt.contains("line 7"), "{misspelt}");
        assert!(error_of("profile = \"dev\"", "profile = \"v2\"").contains("not \"v2\""));
        assert!(error_of("work = \"0\"", "work = \"1e9\"").contains("minimum_total_work"));
        assert!(error_of("epoch_length = 32", "epoch_length = 0").contains("`epoch_length` must"));
        assert!(error_of("tzpu1q", "tzpu1p").contains("mistyped"));
        let ending = |more: &str| {
            let text = to_toml(&crate::builtin("dev").unwrap()) + more;
            from_toml(text.as_bytes()).unwrap_err().to_string()
        };
        let steward = format!("steward = \"{}\"", crate::dev_key(0).address());
        assert!(ending(&steward).contains("Move `steward` above"));
        assert!(ending("[upgrades]\nheight = 5").contains("double brackets"));
        assert!(ending("[[upgrades]]\nheight = 5\nhalf_life_ms = 1").contains("`block_time_ms`"));
        assert!(ending("[[checkpoints]]\nheight = 5\nhash = \"9ff3\"").contains("64 hex digits"));
    }
}
