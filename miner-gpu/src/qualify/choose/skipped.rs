//! Keeps track of the paths that a card does not use because of a fault, and decides whether one of
//! them costs it speed.

use crate::{engine::Candidate, qualify::fingerprint::Fingerprint, settings::MiningSettings};

/// A path that failed counts as a loss only if it was this many times as fast as the one in use.
const NOTICEABLY_FASTER: f64 = 1.05;

/// A path that is not used because of a fault.
pub(super) struct SkippedPath {
    pub candidate: Candidate,
    pub why: String,
    /// Whether a new process would try it again.
    pub may_pass: bool,
}

/// The paths that failed before this process started.
pub(super) fn earlier_faults(
    candidates: &[Candidate],
    known: &Fingerprint,
    avoid: &[Candidate],
) -> Vec<SkippedPath> {
    let fault = |candidate: &Candidate| {
        let why = match known.exclusion_reason(candidate) {
            Some(why) => format!("{why}; `zpu-miner calibrate` tries it again"),
            None if avoid.contains(candidate) => "it failed twice; a restart tries it again".into(),
            None => return None,
        };
        Some(SkippedPath { candidate: candidate.clone(), why, may_pass: false })
    };
    candidates.iter().filter_map(fault).collect()
}

/// The fault that keeps a card from a faster path than `chosen`, if there is one.
pub(super) fn costly_fault<'a>(
    chosen: &Candidate,
    faults: &'a [SkippedPath],
    candidates: &[Candidate],
    known: &Fingerprint,
    settings: &MiningSettings,
) -> Option<&'a SkippedPath> {
    let is_wanted = |candidate: &Candidate| !settings.avoid_gemm.contains(&candidate.gemm);
    // A path that was never timed is presumed faster only if it is of the kind that the card lists
    // first, and no shape of that kind has been timed.
    let likeliest = candidates.iter().find(|candidate| is_wanted(candidate))?.gemm;
    let is_likeliest_timed = candidates
        .iter()
        .any(|candidate| candidate.gemm == likeliest && known.speed(candidate).is_some());
    let chosen_rate = known.speed(chosen)?.mean;
    let is_faster = |candidate: &Candidate| match known.speed(candidate) {
        Some(speed) => speed.mean > NOTICEABLY_FASTER * chosen_rate,
        None => candidate.gemm == likeliest && !is_likeliest_timed,
    };
    faults.iter().find(|fault| is_wanted(&fault.candidate) && is_faster(&fault.candidate))
}
