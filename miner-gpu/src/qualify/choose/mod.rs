//! Settles which path a GPU uses, and says so when that is not the one it should have.

use std::path::Path;

use super::{
    child,
    fingerprint::{self, Fingerprint},
};
use crate::{
    checks::trial::{self, Effort, Trial},
    engine::{Candidate, Progress, Status},
    error::{Error, Result},
    gpu::{Gpu, GpuEngine, sensors::other_programs::OtherPrograms},
    settings::MiningSettings,
};

/// What a GPU is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It must pass selftest and stress first.
    Mining,
    /// A check that gives its own verdict.
    Checking,
}

/// A path that failed counts as a loss only if it was this many times as fast as the one in use.
const NOTICEABLY_FASTER: f64 = 1.05;

/// Opens the fastest path that has passed its trial. Those to `avoid` come last.
///
/// If that path then fails with an error of the device, no other is tried. After a kernel's fault,
/// CUDA refuses every call for the rest of the process, so the next path needs a new one.
pub(crate) fn open(
    gpu: &Gpu,
    settings: &MiningSettings,
    avoid: &[Candidate],
    purpose: Purpose,
    progress: Progress,
) -> Result<GpuEngine> {
    let measure =
        |candidate: &Candidate| child::trial(gpu, candidate, settings, Effort::QUICK, progress);
    let start = |candidate: &Candidate| {
        // From here a hang or a crash is this path's doing, and the pool should know.
        progress(Status {
            path: Some(candidate.clone()),
            ..Status::note(format!("opening {candidate}"))
        });
        let mut engine = gpu.open(candidate, settings, progress)?;
        if purpose == Purpose::Mining {
            trial::qualify(&mut engine, progress)?;
        }
        Ok(engine)
    };
    let cache = fingerprint::folder();
    let mut engine = start_best(gpu, settings, avoid, cache.as_deref(), measure, start, progress)?;
    if purpose == Purpose::Mining && settings.pauses_when_busy() {
        match OtherPrograms::watch(gpu) {
            Ok(watch) => engine.other_programs = Some(watch),
            Err(why) => {
                progress(Status::warning(format!("--pause-when-busy is not enforced, as {why}")));
            }
        }
    }
    Ok(engine)
}

/// The paths that are ranked by their rates, and then those that are a last resort.
fn tiers(
    candidates: &[Candidate],
    known: &Fingerprint,
    settings: &MiningSettings,
    avoid: &[Candidate],
) -> [Vec<Candidate>; 2] {
    let is_last_resort = |candidate: &Candidate| {
        settings.avoid_gemm.contains(&candidate.gemm)
            || avoid.contains(candidate)
            || known.exclusion_reason(candidate).is_some()
    };
    let (last_resorts, ranked) = candidates.iter().cloned().partition(is_last_resort);
    [ranked, last_resorts]
}

/// The path that `auto` would take, of those that have passed.
pub(crate) fn best(
    fingerprint: &Fingerprint,
    candidates: &[Candidate],
    settings: &MiningSettings,
) -> Option<Candidate> {
    tiers(candidates, fingerprint, settings, &[]).iter().find_map(|tier| fingerprint.pick(tier))
}

/// A path that is not used because of a fault.
struct SkippedPath {
    candidate: Candidate,
    why: String,
    /// Whether a new process would try it again.
    may_pass: bool,
}

/// The paths that failed before this process started.
fn earlier_faults(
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
fn costly_fault<'a>(
    chosen: &Candidate,
    faults: &'a [SkippedPath],
    candidates: &[Candidate],
    known: &Fingerprint,
    settings: &MiningSettings,
) -> Option<&'a SkippedPath> {
    let is_wanted = |candidate: &Candidate| !settings.avoid_gemm.contains(&candidate.gemm);
    // Of paths that were never timed, only the card's likeliest is presumed to be faster.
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

/// Times the paths that are not known yet, and starts the best one that works.
fn start_best<E>(
    gpu: &Gpu,
    settings: &MiningSettings,
    avoid: &[Candidate],
    cache: Option<&Path>,
    mut measure: impl FnMut(&Candidate) -> Trial,
    mut start: impl FnMut(&Candidate) -> Result<E>,
    progress: Progress,
) -> Result<E> {
    let candidates = gpu.candidates(settings)?;
    if let [only] = &candidates[..] {
        return start(only);
    }
    let mut known = Fingerprint::load(cache, gpu, settings);
    let save = |known: &Fingerprint| {
        if let Err(error) = known.save(cache) {
            progress(Status::note(format!("calibration will be repeated next time: {error}")));
        }
    };
    let announce = |fault: &SkippedPath| {
        progress(Status::note(format!("not using {}: {}", fault.candidate, fault.why)));
    };
    let mut faults = earlier_faults(&candidates, &known, avoid);
    for fault in &faults {
        announce(fault);
    }
    let earlier = faults.len();

    for tier in tiers(&candidates, &known, settings, avoid) {
        for candidate in &tier {
            if known.speed(candidate).is_some() {
                continue;
            }
            let trial = measure(candidate);
            known.record(candidate, &trial);
            save(&known);
            let Some(why) = trial.fault() else { continue };
            if trial.wants_memory {
                // Every other path would wait as long.
                return Err(Error::Device(why));
            }
            let may_pass = known.exclusion_reason(candidate).is_none();
            let fault = SkippedPath { candidate: candidate.clone(), why, may_pass };
            announce(&fault);
            faults.push(fault);
        }

        while let Some(best) = known.pick(&tier) {
            let error = match start(&best) {
                Ok(engine) => {
                    if let Some(fault) = costly_fault(&best, &faults, &candidates, &known, settings)
                    {
                        let SkippedPath { candidate, why, may_pass } = fault;
                        let message =
                            format!("it mines on {best}, and not on the faster {candidate}: {why}");
                        progress(Status { may_pass: *may_pass, ..Status::warning(message) });
                    }
                    if settings.allows_any_path() && avoid.is_empty() {
                        known.choice = Some(best);
                        save(&known);
                    }
                    return Ok(engine);
                }
                Err(error) => error,
            };
            known.record(&best, &Trial::failed(&error));
            save(&known);
            if !matches!(error, Error::Inexact(_)) {
                return Err(Error::Device(format!("{best} failed: {error}")));
            }
            let fault = SkippedPath { candidate: best, why: error.to_string(), may_pass: false };
            announce(&fault);
            faults.push(fault);
        }
    }
    // Each path that had failed earlier has had another try by now.
    let causes: Vec<_> = faults[earlier..]
        .iter()
        .map(|fault| format!("{}: {}", fault.candidate, fault.why))
        .collect();
    Err(Error::Device(format!("no path works on {}: {}", gpu.title(), causes.join("; "))))
}

#[cfg(test)]
mod tests;
