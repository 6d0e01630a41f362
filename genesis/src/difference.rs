//! How two specs of one chain differ.

use std::{collections::HashSet, fmt};

use zpu_consensus::{ChainSpec, Upgrade};

/// Something that only one of two specs has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The spec's key.
    pub key: &'static str,
    /// The value, or one entry of a list.
    pub value: String,
    /// The newer spec has it, and not the older.
    pub is_added: bool,
}

impl Difference {
    /// Whether it can change which chain is the best.
    pub fn is_of_rules(&self) -> bool {
        matches!(self.key, "steward" | "checkpoints" | "upgrades")
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_added { '+' } else { '-' };
        write!(f, "{sign} {}: {}", self.key, self.value)
    }
}

/// The differences in the keys that are no part of a chain's identity: first what the newer spec
/// has lost, and then what it has gained.
pub fn differences(older: &ChainSpec, newer: &ChainSpec) -> Vec<Difference> {
    let older = entries(older);
    let newer = entries(newer);
    let mut found = Vec::new();
    for (own, other, is_added) in [(&older, &newer, false), (&newer, &older, true)] {
        let other: HashSet<_> = other.iter().collect();
        for (key, value) in own.iter().filter(|entry| !other.contains(entry)) {
            found.push(Difference { key, value: value.clone(), is_added });
        }
    }
    found
}

fn entries(spec: &ChainSpec) -> Vec<(&'static str, String)> {
    let mut entries = Vec::new();
    entries.extend(spec.steward.map(|steward| ("steward", steward.to_string())));
    entries.extend(spec.checkpoints.iter().map(|pin| ("checkpoints", pin.to_string())));
    entries.extend(spec.upgrades.iter().map(|upgrade| ("upgrades", describe(upgrade))));
    // A bootnode is any text until a node dials it, so it is quoted with its escapes.
    entries.extend(spec.bootnodes.iter().map(|address| ("bootnodes", format!("{address:?}"))));
    entries.push(("minimum_total_work", spec.minimum_total_work.to_string()));
    entries
}

fn describe(upgrade: &Upgrade) -> String {
    let &Upgrade {
        height,
        block_time_ms,
        base_difficulty,
        max_block_transactions,
        initial_reward,
        halving_interval,
        tail_reward,
    } = upgrade;
    let mut parts = vec![format!("height = {height}")];
    for (key, value) in [
        ("block_time_ms", block_time_ms.map(u64::from)),
        ("base_difficulty", base_difficulty),
        ("max_block_transactions", max_block_transactions.map(u64::from)),
        ("initial_reward", initial_reward),
        ("halving_interval", halving_interval),
        ("tail_reward", tail_reward),
    ] {
        parts.extend(value.map(|value| format!("{key} = {value}")));
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_upgrade_is_one_line_lost_and_one_gained_and_text_is_escaped() {
        let upgrade = Upgrade { height: 9, tail_reward: Some(1), ..Upgrade::default() };
        let older = ChainSpec { upgrades: vec![upgrade], ..crate::dev() };
        let newer = ChainSpec {
            upgrades: vec![Upgrade { block_time_ms: Some(5), ..upgrade }],
            bootnodes: vec!["a\x1b[2J".into()],
            ..crate::dev()
        };
        assert_eq!(differences(&older, &older), []);
        let found = differences(&older, &newer);
        let lines: Vec<_> = found.iter().map(|it| (it.to_string(), it.is_of_rules())).collect();
        let expected = [
            ("- upgrades: height = 9, tail_reward = 1", true),
            ("+ upgrades: height = 9, block_time_ms = 5, tail_reward = 1", true),
            (r#"+ bootnodes: "a\u{1b}[2J""#, false),
        ];
        assert_eq!(lines, expected.map(|(line, is_of_rules)| (line.to_owned(), is_of_rules)));
    }
}
