//! The accounts as the API gives them, judged by one snapshot of the chain.

use zpu_api::{BlockFate, FoundBlock, Outlook, RigProtocol, RigState};
use zpu_storage::StoreError;

use super::{
    accounts::Farm,
    day::first_hour,
    found::{Finder, Found},
    journal::Line,
    rig::{Rig, RigId, WorkSupply},
    saved::Saved,
    totals::Tally,
};
use crate::ledger::Snapshot;

/// What a report needs to know of the node.
pub(crate) struct Conditions {
    pub(crate) now_ms: u64,
    /// The difficulty of a block that is found now.
    pub(crate) difficulty: u64,
    pub(crate) reward: u64,
    /// Why the node gives no work, if so.
    pub(crate) no_work: Option<&'static str>,
    pub(crate) has_stratum: bool,
    pub(crate) workers_attempts_per_s: f64,
}

pub(crate) struct Report {
    pub(crate) rigs: Vec<zpu_api::Rig>,
    pub(crate) farm: zpu_api::Farm,
    /// The blocks of the node's own workers.
    pub(crate) workers: Tally,
    pub(crate) workers_since_ms: Option<u64>,
}

impl Conditions {
    fn outlook(&self, attempts_per_s: f64) -> Outlook {
        Outlook::new(attempts_per_s / self.difficulty as f64, Some(self.reward))
    }
}

impl Farm {
    pub(crate) fn report(
        &self,
        snapshot: &Snapshot,
        conditions: &Conditions,
    ) -> Result<Report, StoreError> {
        let Saved { totals, roster, day, workers_since_ms, .. } = &self.accounts;
        let now_ms = conditions.now_ms;
        let mut sums = totals.older_sums();
        let mut found = Vec::new();
        for Line { found: block, .. } in totals.recent.iter().rev() {
            if let Some(fate) = block.paid.fate(snapshot)? {
                sums.count(block, fate, roster);
                found.push(describe_block(block, fate));
            }
        }
        let mut rigs = Vec::new();
        for (id, rig) in &roster.rigs {
            let tally = sums.rigs.get(id).copied().unwrap_or_default();
            rigs.push(describe_rig(id, rig, tally, conditions));
        }
        let mut today = Tally::default();
        for (_, tally) in sums.hours.range(first_hour(now_ms)..) {
            today.add(*tally);
        }

        let rigs_attempts_per_s: f64 = rigs.iter().map(|rig| rig.attempts_per_s).sum();
        let attempts_per_s = conditions.workers_attempts_per_s + rigs_attempts_per_s;
        let blocks = today.blocks.saturating_add(today.orphaned);
        let expected_blocks = day.as_of(now_ms).fold(0.0, |sum, hour| sum + hour.expected);
        let outlook = conditions.outlook(attempts_per_s);
        let farm = zpu_api::Farm {
            stratum: conditions.has_stratum,
            since_ms: day.as_of(now_ms).map(|hour| hour.first_work_ms).fold(now_ms, u64::min),
            attempts_per_s,
            expected_block_s: outlook.expected_block_s,
            expected_per_day: outlook.expected_per_day,
            no_work: conditions.no_work.map(Into::into),
            earned: today.earned.into(),
            blocks,
            orphaned: today.orphaned,
            expected_blocks,
            luck: (expected_blocks > 0.0).then(|| blocks as f64 / expected_blocks),
            found,
        };
        Ok(Report { rigs, farm, workers: sums.workers, workers_since_ms: *workers_since_ms })
    }
}

fn describe_block(found: &Found, fate: BlockFate) -> FoundBlock {
    let mut block = FoundBlock {
        height: found.paid.height,
        hash: found.paid.hash,
        device: None,
        rig: None,
        found_at_ms: found.found_at_ms,
        fate,
        amount: found.paid.amount,
    };
    match &found.by {
        Finder::Worker(device) => block.device = Some(*device),
        Finder::Rig(id) => block.rig = Some(id.label()),
        Finder::Unknown => {}
    }
    block
}

fn describe_rig(id: &RigId, rig: &Rig, tally: Tally, conditions: &Conditions) -> zpu_api::Rig {
    let now_ms = conditions.now_ms;
    let state = rig.state(WorkSupply::unless(conditions.no_work), now_ms);
    let reason = match (state, rig.protocol) {
        (RigState::NoWork, _) => conditions.no_work,
        (RigState::Silent, RigProtocol::Stratum) => {
            Some("it sends no shares: its workers have stopped, or it mines for another node")
        }
        (RigState::Silent, RigProtocol::Http) => {
            Some("it reports no attempts: its workers have stopped, or it mines for another node")
        }
        (RigState::Mining, _) if rig.is_unmeasured => {
            Some("it asks for work, and does not report its rate")
        }
        _ => None,
    };
    let attempts_per_s = if state == RigState::Mining { rig.attempts_per_s(now_ms) } else { 0.0 };
    let outlook = conditions.outlook(attempts_per_s);
    zpu_api::Rig {
        id: id.key(),
        name: id.label(),
        address: id.address,
        protocol: rig.protocol,
        state,
        reason: reason.map(Into::into),
        connected: rig.is_connected(now_ms),
        silent: state == RigState::Silent,
        attempts_per_s,
        expected_block_s: outlook.expected_block_s,
        expected_per_day: outlook.expected_per_day,
        history: rig.history(now_ms),
        shares: rig.shares,
        stale: rig.stale,
        invalid: rig.invalid,
        blocks: tally.blocks,
        orphaned: tally.orphaned,
        earned: tally.earned,
        blocks_without_amount: tally.blocks_without_amount,
        last_seen_ms: rig.last_seen_ms,
    }
}
