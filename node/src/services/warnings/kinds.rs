//! The list of every kind of warning, in the order in which they are shown.

use super::{chain, clock, machine, mining, peers, pins, snapshots, sources::Sources, upgrades};

pub(super) const KINDS: &[Kind] = &[
    Kind::many("clock", clock::wrong_clock),
    Kind::one("disk", machine::low_disk),
    Kind::one("lost_blocks", machine::lost_blocks),
    Kind::many("workers", mining::dead_workers).logged_by_its_cause(),
    Kind::many("mining", mining::shortfalls).logged_by_its_cause(),
    Kind::many("bootnode", peers::failed_bootnodes).logged_by_its_cause(),
    Kind::one("reorganisation", chain::deep_reorganisation).logged_by_its_cause(),
    Kind::many("checkpoint", pins::checkpoints),
    Kind::one("upgrade", upgrades::unknown_upgrade),
    Kind::one("spec", |sources| sources.spec_change.borrow().clone()),
    Kind::one("stalled", chain::stalled),
    Kind::one("log", machine::blocked_log),
    Kind::one("unverified", snapshots::unverified),
    Kind::one("invalid_snapshot", snapshots::invalid_snapshot).logged_by_its_cause(),
    Kind::one("fork", snapshots::deep_fork),
    Kind::one("pruned_peers", snapshots::pruned_peers),
    Kind::one("pruned", snapshots::pruned_folder),
];

pub(super) struct Kind {
    /// Its stable name in the API and the metrics.
    pub(super) code: &'static str,
    check: Check,
    /// Its cause has a line in the log already, so the warning needs none when it is raised.
    pub(super) is_logged_by_its_cause: bool,
}

/// Gives a message, with the cause and the next step, for each cause that holds now. It may block.
enum Check {
    One(fn(&Sources) -> Option<String>),
    Many(fn(&Sources) -> Vec<String>),
}

impl Kind {
    const fn one(code: &'static str, check: fn(&Sources) -> Option<String>) -> Self {
        Self { code, check: Check::One(check), is_logged_by_its_cause: false }
    }

    const fn many(code: &'static str, check: fn(&Sources) -> Vec<String>) -> Self {
        Self { code, check: Check::Many(check), is_logged_by_its_cause: false }
    }

    const fn logged_by_its_cause(mut self) -> Self {
        self.is_logged_by_its_cause = true;
        self
    }

    pub(super) fn messages(&self, sources: &Sources) -> Vec<String> {
        match self.check {
            Check::One(check) => Vec::from_iter(check(sources)),
            Check::Many(check) => check(sources),
        }
    }
}

/// Every code, so that the metrics can show those that are not raised.
pub(crate) fn codes() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|kind| kind.code)
}
