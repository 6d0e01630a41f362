//! Settles which path a GPU uses, and says so when that is not the one it should have.

mod skipped;
#[cfg(test)]
mod tests;

use std::path::Path;

use skipped::{SkippedPath, costly_fault, earlier_faults};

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
    let chooser = Chooser { gpu, settings, avoid, cache: cache.as_deref(), progress };
    let mut engine = chooser.start_best(measure, start)?;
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

/// Divides the paths into those that are ranked by their rates, and then those that are used only
/// if none of the first works.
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

/// What the choice of one card's path goes by.
struct Chooser<'a> {
    gpu: &'a Gpu,
    settings: &'a MiningSettings,
    /// The paths that have failed twice while mining.
    avoid: &'a [Candidate],
    /// The folder of fingerprints.
    cache: Option<&'a Path>,
    progress: Progress<'a>,
}

impl Chooser<'_> {
    /// Times the paths that are not known yet with `measure`, and starts the best one that works.
    fn start_best<E>(
        &self,
        mut measure: impl FnMut(&Candidate) -> Trial,
        mut start: impl FnMut(&Candidate) -> Result<E>,
    ) -> Result<E> {
        let candidates = self.gpu.candidates(self.settings)?;
        if let [only] = &candidates[..] {
            return start(only);
        }
        let mut known = Fingerprint::load(self.cache, self.gpu, self.settings);
        let mut skipped = Vec::new();
        for path in earlier_faults(&candidates, &known, self.avoid) {
            self.skip(path, &mut skipped);
        }
        let skipped_earlier = skipped.len();

        for tier in tiers(&candidates, &known, self.settings, self.avoid) {
            self.measure_unknown(&tier, &mut measure, &mut known, &mut skipped)?;
            while let Some(best) = known.pick(&tier) {
                let error = match start(&best) {
                    Ok(engine) => {
                        let fault =
                            costly_fault(&best, &skipped, &candidates, &known, self.settings);
                        if let Some(faster) = fault {
                            self.warn_of_slower_path(&best, faster);
                        }
                        self.remember_choice(best, &mut known);
                        return Ok(engine);
                    }
                    Err(error) => error,
                };
                known.record(&best, &Trial::failed(&error));
                self.save(&known);
                if !matches!(error, Error::Inexact(_)) {
                    return Err(Error::Device(format!("{best} failed: {error}")));
                }
                let path = SkippedPath { candidate: best, why: error.to_string(), may_pass: false };
                self.skip(path, &mut skipped);
            }
        }
        // Each path that had failed earlier has had another try by now.
        let causes: Vec<_> = skipped[skipped_earlier..]
            .iter()
            .map(|path| format!("{}: {}", path.candidate, path.why))
            .collect();
        Err(Error::Device(format!("no path works on {}: {}", self.gpu.title(), causes.join("; "))))
    }

    /// Runs a trial of each path whose speed is not known. Fails only if the card lacks memory.
    fn measure_unknown(
        &self,
        paths: &[Candidate],
        measure: &mut impl FnMut(&Candidate) -> Trial,
        known: &mut Fingerprint,
        skipped: &mut Vec<SkippedPath>,
    ) -> Result<()> {
        for candidate in paths {
            if known.speed(candidate).is_some() {
                continue;
            }
            let trial = measure(candidate);
            known.record(candidate, &trial);
            self.save(known);
            let Some(why) = trial.fault() else { continue };
            if trial.wants_memory {
                // Every other path would wait as long.
                return Err(Error::Device(why));
            }
            let may_pass = known.exclusion_reason(candidate).is_none();
            self.skip(SkippedPath { candidate: candidate.clone(), why, may_pass }, skipped);
        }
        Ok(())
    }

    /// Says why a path is not used, and adds it to `skipped`.
    fn skip(&self, path: SkippedPath, skipped: &mut Vec<SkippedPath>) {
        (self.progress)(Status::note(format!("not using {}: {}", path.candidate, path.why)));
        skipped.push(path);
    }

    fn warn_of_slower_path(&self, chosen: &Candidate, faster: &SkippedPath) {
        let SkippedPath { candidate, why, may_pass } = faster;
        let message = format!("it mines on {chosen}, and not on the faster {candidate}: {why}");
        (self.progress)(Status { may_pass: *may_pass, ..Status::warning(message) });
    }

    /// Keeps the choice for the next start, but only if every path could compete.
    fn remember_choice(&self, chosen: Candidate, known: &mut Fingerprint) {
        if self.settings.allows_any_path() && self.avoid.is_empty() {
            known.choice = Some(chosen);
            self.save(known);
        }
    }

    fn save(&self, known: &Fingerprint) {
        if let Err(error) = known.save(self.cache) {
            let message = format!("calibration will be repeated next time: {error}");
            (self.progress)(Status::note(message));
        }
    }
}
