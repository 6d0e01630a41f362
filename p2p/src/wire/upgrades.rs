//! What a node says of its upgrades, and how that compares with our spec.
//!
//! It is a claim that nothing proves, so it bans nobody. It only decides who keeps an outbound slot,
//! and what the operator is told.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{ChainSpec, Hash};

/// The upgrades that a node's tip has passed, and its next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Upgrades {
    /// [`ChainSpec::upgrades_digest`] at the height of its tip.
    pub digest: Hash,
    /// The height of the first upgrade above its tip.
    pub next: Option<u64>,
}

/// How a peer's upgrades differ from those of our spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disagreement {
    /// It lacks our upgrade at this height.
    PeerLacks(u64),
    /// Its next upgrade is at this height, and we have none there.
    WeLack(u64),
    /// It has passed an upgrade that we lack, or that our spec gives with other values.
    OtherPast,
}

impl Upgrades {
    /// What a node with this spec says when its tip is at `height`.
    pub fn at(spec: &ChainSpec, height: u64) -> Self {
        Self { digest: spec.upgrades_digest(height), next: spec.next_upgrade(height) }
    }

    /// Compares what a peer said when its tip was at `height` with `spec`. One that says nothing is
    /// of a release without upgrades.
    pub fn compare(said: Option<Self>, height: u64, spec: &ChainSpec) -> Option<Disagreement> {
        let no_upgrades = Self { digest: spec.upgrades_digest(0), next: None };
        let Self { digest, next } = said.unwrap_or(no_upgrades);
        let ours = Self::at(spec, height);
        if digest != ours.digest {
            // A peer that lacks one of our upgrades has the digest that we had just before it.
            for upgrade in &spec.upgrades {
                if upgrade.height <= height && spec.upgrades_digest(upgrade.height - 1) == digest {
                    return Some(Disagreement::PeerLacks(upgrade.height));
                }
            }
            return Some(Disagreement::OtherPast);
        }
        match (next, ours.next) {
            (Some(theirs), Some(ours)) if theirs == ours => None,
            (Some(theirs), Some(ours)) if theirs > ours => Some(Disagreement::PeerLacks(ours)),
            (Some(theirs), _) => Some(Disagreement::WeLack(theirs)),
            (None, ours) => ours.map(Disagreement::PeerLacks),
        }
    }
}

impl Disagreement {
    /// Whether the two can no longer follow one chain, once the higher tip is at `height`.
    pub fn has_split_at(self, height: u64) -> bool {
        match self {
            Self::PeerLacks(upgrade) | Self::WeLack(upgrade) => height >= upgrade,
            Self::OtherPast => true,
        }
    }
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PeerLacks(height) => write!(f, "it lacks the upgrade at height {height}"),
            Self::WeLack(height) => {
                write!(f, "it knows of an upgrade at height {height}, which this node's spec lacks")
            }
            Self::OtherPast => {
                write!(f, "it has passed an upgrade that this node's spec lacks, or has otherwise")
            }
        }
    }
}
