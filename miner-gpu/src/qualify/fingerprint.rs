//! What calibration learned about a device, kept between runs, and the rule that picks from it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use zpu_support::{
    durable,
    file::{MIB, expand_home, read},
    flags::variable,
    time::unix_ms,
};

use crate::{
    checks::trial::{Speed, Trial},
    engine::Candidate,
    error::{Error, Result},
    gpu::Gpu,
    settings::MiningSettings,
};

/// Everything that a speed depends on. A change in any of it makes a new fingerprint.
#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
struct Key {
    device: String,
    pci: Option<String>,
    driver: String,
    version: String,
    /// A hash of the device's kernels, which change between versions too.
    kernels: String,
    gpu_sms: Option<u32>,
    batch: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Measured {
    #[serde(flatten)]
    candidate: Candidate,
    #[serde(flatten)]
    speed: Speed,
}

/// What is known of each path of one device.
///
/// A path that could not run is not kept, and so gets another chance at the next start. One that
/// hung is held back for a day, since each such chance costs a whole timeout, and one that was
/// inexact until the next calibration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    key: Key,
    /// The paths that have passed their trial.
    paths: Vec<Measured>,
    /// The paths that hung, each with when it did, in seconds since 1970.
    hung: Vec<(Candidate, u64)>,
    /// The paths that gave a wrong result, each with what was wrong.
    #[serde(default)]
    inexact: Vec<(Candidate, String)>,
    /// The path that `auto` last settled on.
    pub choice: Option<Candidate>,
}

const DAY_S: u64 = 86_400;

fn now() -> u64 {
    unix_ms() / 1000
}

fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Where fingerprints are kept.
pub(crate) fn folder() -> Option<PathBuf> {
    let cache = match variable("ZPU_CACHE_DIR") {
        Some(path) => expand_home(path.into()),
        None => dirs::cache_dir()?.join("zpu"),
    };
    Some(cache.join("fingerprints"))
}

impl Fingerprint {
    /// The cached one, or an empty one if that is missing or damaged.
    pub(crate) fn load(folder: Option<&Path>, gpu: &Gpu, settings: &MiningSettings) -> Self {
        let key = Key {
            device: gpu.name.clone(),
            pci: gpu.pci.clone(),
            driver: gpu.driver.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            kernels: hash(gpu.packed_kernels()),
            gpu_sms: settings.gpu_sms,
            batch: settings.batch,
        };
        let empty =
            Self { key, paths: Vec::new(), hung: Vec::new(), inexact: Vec::new(), choice: None };
        if let Some(folder) = folder
            && let Ok(bytes) = read(&empty.file(folder), MIB)
            && let Ok(cached) = serde_json::from_slice::<Self>(&bytes)
            && cached.key == empty.key
        {
            return cached;
        }
        empty
    }

    fn file(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.json", hash(&self.key)))
    }

    pub(crate) fn save(&self, folder: Option<&Path>) -> Result<PathBuf> {
        let folder =
            folder.ok_or("set ZPU_CACHE_DIR").map_err(Error::system("find a cache folder"))?;
        let file = self.file(folder);

        let write = || {
            std::fs::create_dir_all(folder)?;
            durable::replace(&file, &serde_json::to_vec_pretty(self)?)
        };
        write().map_err(Error::system(format_args!("write {}", file.display())))?;
        Ok(file)
    }

    pub(crate) fn speed(&self, candidate: &Candidate) -> Option<&Speed> {
        self.measured(candidate).map(|path| &path.speed)
    }

    fn measured(&self, candidate: &Candidate) -> Option<&Measured> {
        self.paths.iter().find(|path| path.candidate == *candidate)
    }

    /// Why a path is not worth trying while another works.
    pub(crate) fn exclusion_reason(&self, candidate: &Candidate) -> Option<String> {
        let is_recent = |when: u64| now().abs_diff(when) < DAY_S;
        if self.hung.iter().any(|(hung, when)| hung == candidate && is_recent(*when)) {
            return Some("it hung in the last day".into());
        }
        let (_, fault) = self.inexact.iter().find(|(inexact, _)| inexact == candidate)?;
        Some(format!("it was not exact: {fault}"))
    }

    /// Replaces what is known of a path.
    pub(crate) fn record(&mut self, candidate: &Candidate, trial: &Trial) {
        self.paths.retain(|path| path.candidate != *candidate);
        self.hung.retain(|(hung, _)| hung != candidate);
        self.inexact.retain(|(inexact, _)| inexact != candidate);
        if trial.is_inexact()
            && let Some(fault) = trial.fault()
        {
            self.inexact.push((candidate.clone(), fault));
        }
        if trial.hung {
            self.hung.push((candidate.clone(), now()));
        }
        if trial.fault().is_none()
            && let Some(speed) = trial.speed.clone()
        {
            self.paths.push(Measured { candidate: candidate.clone(), speed });
        }
    }

    /// The paths of `among` that have passed their trial, the fastest first.
    pub(crate) fn fastest_first(&self, among: &[Candidate]) -> Vec<Candidate> {
        let mut passed: Vec<_> =
            self.paths.iter().filter(|path| among.contains(&path.candidate)).collect();
        passed.sort_by(|a, b| b.speed.mean.total_cmp(&a.speed.mean));
        passed.into_iter().map(|path| path.candidate.clone()).collect()
    }

    /// The best of these that has passed. The current choice, or else the first, stays unless a
    /// challenger beats it by more than twice the larger of their standard deviations.
    pub(crate) fn pick(&self, among: &[Candidate]) -> Option<Candidate> {
        let passed: Vec<&Measured> = among.iter().filter_map(|path| self.measured(path)).collect();
        let current = passed.iter().find(|path| Some(&path.candidate) == self.choice.as_ref());
        let mut best = current.or(passed.first())?;
        for challenger in &passed {
            let margin = 2.0 * best.speed.sigma.max(challenger.speed.sigma);
            if challenger.speed.mean - best.speed.mean > margin {
                best = challenger;
            }
        }
        Some(best.candidate.clone())
    }
}
