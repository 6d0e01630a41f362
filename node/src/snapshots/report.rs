//! What the archivist tells the rest of the node.

/// The stages of a join from a snapshot, from its headers to the end of its verification.
pub(crate) const JOIN_STAGES: u8 = 5;

/// A kind of work that goes at one pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Fetching the headers.
    Headers,
    /// Proving samples of the headers below the snapshot.
    Samples,
    /// Proving every header from the snapshot up.
    Proofs,
    /// Fetching the snapshot's accounts.
    State,
    /// Adding those up.
    Check,
    /// Replaying the blocks below the snapshot.
    Verify,
    /// Replaying a fork that begins below the blocks that are kept.
    Fork,
    /// Fetching the blocks that were pruned, for a node that is to keep them all.
    Backfill,
}

impl Activity {
    /// The name of its phase in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Headers => "headers",
            Self::Samples | Self::Proofs => "proofs",
            Self::State => "state",
            Self::Check => "check",
            Self::Verify => "verify",
            Self::Fork => "fork",
            Self::Backfill => "backfill",
        }
    }

    /// The same for people.
    pub fn description(self) -> &'static str {
        match self {
            Self::Headers => "fetching headers",
            Self::Samples | Self::Proofs => "checking proofs",
            Self::State => "fetching the snapshot's accounts, in chunks",
            Self::Check => "checking the accounts against their header",
            Self::Verify => "verifying the blocks below the snapshot",
            Self::Fork => "replaying another branch from genesis",
            Self::Backfill => "fetching the blocks that were pruned",
        }
    }

    /// Which of the stages it belongs to, from 1, if it is part of a join.
    pub fn stage(self) -> Option<u8> {
        match self {
            Self::Headers => Some(1),
            Self::Samples | Self::Proofs => Some(2),
            Self::State => Some(3),
            Self::Check => Some(4),
            Self::Verify => Some(5),
            Self::Fork | Self::Backfill => None,
        }
    }

    /// Whether its pace tells how long the rest of its phase will take. A sample needs the weights
    /// of its own epoch, and so takes hundreds of times as long as the proofs that follow.
    pub(crate) fn is_predictable(self) -> bool {
        self != Self::Samples
    }
}

/// A stretch of work, and how far it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase {
    /// What is being done.
    pub activity: Activity,
    /// Of `total`.
    pub done: u64,
    /// In headers, proofs, chunks or blocks.
    pub total: u64,
}

/// What the archivist needs from peers, and is not getting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A peer that has the network's chain.
    CaughtUpPeer,
    /// A peer that delivers a snapshot.
    Snapshot,
    /// A peer that holds the pruned block at this height.
    PrunedBlock(u64),
}

/// Where the archivist stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// It is joining from a snapshot. If that is so from the start, sync must wait meanwhile.
    pub is_joining: bool,
    /// What it is at. A join that loses its peer stays at the phase that it had reached.
    pub phase: Option<Phase>,
    /// What holds it up.
    pub need: Option<Need>,
    /// A tick would get more done now.
    pub has_work: bool,
    /// For ten minutes nobody has delivered the next block below the snapshot.
    pub is_stalled: bool,
    /// The rule that the chain of a snapshot turned out to break, as a sentence. It stays until the
    /// node has caught up with another chain.
    pub refutation: Option<String>,
}
