//! Settles which path a GPU uses, falling back when one fails.

use std::path::Path;

use super::{
    child,
    fingerprint::{self, Fingerprint},
};
use crate::{
    checks::trial::{self, Effort, Trial},
    engine::{Candidate, Progress, Status},
    error::{Error, Result},
    gpu::{Gpu, GpuEngine},
    settings::{GpuPath, MiningSettings},
};

/// What a GPU is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It must pass selftest and stress first.
    Mining,
    /// A check that gives its own verdict.
    Checking,
}

/// Opens the best path that works. Those to `avoid` come last.
pub(crate) fn open(
    gpu: &Gpu,
    args: &MiningSettings,
    avoid: &[Candidate],
    purpose: Purpose,
    progress: Progress,
) -> Result<GpuEngine> {
    let measure =
        |candidate: &Candidate| child::trial(gpu, candidate, args, Effort::QUICK, progress);
    let start = |candidate: &Candidate| {
        // From here a hang or a crash is this path's doing, and the pool should know.
        progress(Status {
            path: Some(candidate.clone()),
            ..Status::note(format!("opening {candidate}"))
        });
        let mut engine = gpu.open(candidate, args, progress)?;
        if purpose == Purpose::Mining {
            trial::qualify(&mut engine, progress)?;
        }
        Ok(engine)
    };
    settle(gpu, args, avoid, fingerprint::folder().as_deref(), measure, start, progress)
}

/// Paths are tried a tier at a time: those on tensor cores, the rest, then those to be avoided.
fn tiers(
    candidates: &[Candidate],
    known: &Fingerprint,
    args: &MiningSettings,
    avoid: &[Candidate],
) -> [Vec<Candidate>; 3] {
    let mut tiers: [Vec<Candidate>; 3] = Default::default();
    for candidate in candidates {
        let tier = match candidate.gemm {
            gemm if args.avoid_gemm.contains(&gemm) || avoid.contains(candidate) => 2,
            _ if known.held_against(candidate).is_some() => 2,
            GpuPath::Naive | GpuPath::Wgpu => 1,
            _ => 0,
        };
        tiers[tier].push(candidate.clone());
    }
    tiers
}

/// Whether the flags leave every path open, so that the winner is worth remembering.
pub(crate) fn is_free(args: &MiningSettings) -> bool {
    args.gemm() == GpuPath::Auto && args.avoid_gemm.is_empty()
}

/// The path that `auto` would take, of those that have passed.
pub(crate) fn best(
    fingerprint: &Fingerprint,
    candidates: &[Candidate],
    args: &MiningSettings,
) -> Option<Candidate> {
    tiers(candidates, fingerprint, args, &[]).iter().find_map(|tier| fingerprint.pick(tier))
}

fn settle<E>(
    gpu: &Gpu,
    args: &MiningSettings,
    avoid: &[Candidate],
    cache: Option<&Path>,
    mut measure: impl FnMut(&Candidate) -> Trial,
    mut start: impl FnMut(&Candidate) -> Result<E>,
    progress: Progress,
) -> Result<E> {
    let candidates = gpu.candidates(args)?;
    if let [only] = &candidates[..] {
        return start(only);
    }
    let mut known = Fingerprint::load(cache, gpu, args);
    let save = |known: &Fingerprint| {
        if let Err(error) = known.save(cache) {
            progress(Status::note(format!("calibration will be repeated next time: {error}")));
        }
    };
    let mut faults = Vec::new();
    let mut pass_over = |candidate: &Candidate, why: String| {
        progress(Status::note(format!("not using {candidate}: {why}")));
        faults.push(format!("{candidate}: {why}"));
    };
    for candidate in &candidates {
        if let Some(why) = known.held_against(candidate) {
            let message = format!("avoiding {candidate} until `zpu-miner calibrate`, as {why}");
            progress(Status::note(message));
        }
    }
    for tier in tiers(&candidates, &known, args, avoid) {
        for candidate in &tier {
            if known.speed(candidate).is_none() {
                let trial = measure(candidate);
                known.record(candidate, &trial);
                save(&known);
                match trial.fault() {
                    // Every other path would wait as long.
                    Some(why) if trial.wants_memory => return Err(Error::Device(why)),
                    Some(why) => pass_over(candidate, why),
                    None => {}
                }
            }
        }
        while let Some(best) = known.pick(&tier) {
            let started = start(&best);
            match &started {
                Ok(_) if !is_free(args) || !avoid.is_empty() => return started,
                Ok(_) => known.choice = Some(best),
                Err(error) => {
                    pass_over(&best, error.to_string());
                    known.record(&best, &Trial::failed(error));
                }
            }
            save(&known);
            if started.is_ok() {
                return started;
            }
        }
    }
    Err(Error::Device(format!("no path works on {}: {}", gpu.title(), faults.join("; "))))
}

#[cfg(test)]
mod tests;
