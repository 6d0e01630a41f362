//! What calibration learned about a device, kept between runs, and the rule that picks from it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{Candidate, Gpu, native::Bundle};
use crate::{
    args::MiningArgs,
    checks::trial::{Speed, Trial},
    error::{Error, Result},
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

/// A path that failed is not kept, and so gets another chance at the next start. One that hung is
/// held back for a day, since each such chance costs a whole timeout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    key: Key,
    paths: Vec<Measured>,
    /// With when, in seconds since 1970.
    hung: Vec<(Candidate, u64)>,
    /// The path that `auto` last settled on.
    pub choice: Option<Candidate>,
}

const DAY_S: u64 = 86_400;

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Where fingerprints are kept.
pub(crate) fn folder() -> Option<PathBuf> {
    let own = std::env::var_os("ZPU_CACHE_DIR").map(PathBuf::from);
    Some(own.or_else(|| Some(dirs::cache_dir()?.join("zpu")))?.join("fingerprints"))
}

impl Fingerprint {
    /// The cached one, or an empty one if that is missing or damaged.
    pub(crate) fn load(folder: Option<&Path>, gpu: &Gpu, args: &MiningArgs) -> Self {
        let key = Key {
            device: gpu.name.clone(),
            pci: gpu.pci.clone(),
            driver: gpu.driver.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            kernels: hash(Bundle::for_arch(&gpu.arch).map(|bundle| bundle.packed)),
            gpu_sms: args.gpu_sms,
            batch: args.batch,
        };
        let empty = Self { key, paths: Vec::new(), hung: Vec::new(), choice: None };
        let cached =
            || serde_json::from_slice::<Self>(&std::fs::read(empty.file(folder?)).ok()?).ok();
        cached().filter(|cached| cached.key == empty.key).unwrap_or(empty)
    }

    fn file(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.json", hash(&self.key)))
    }

    pub(crate) fn save(&self, folder: Option<&Path>) -> Result<PathBuf> {
        let folder =
            folder.ok_or("set ZPU_CACHE_DIR").map_err(Error::system("find a cache folder"))?;
        let file = self.file(folder);
        let draft = file.with_extension(std::process::id().to_string());
        let write = || {
            std::fs::create_dir_all(folder)?;
            std::fs::write(&draft, serde_json::to_vec_pretty(self)?)?;
            std::fs::rename(&draft, &file)
        };
        write().map_err(Error::system(format_args!("write {}", file.display())))?;
        Ok(file)
    }

    pub(crate) fn speed(&self, candidate: &Candidate) -> Option<&Speed> {
        self.paths.iter().find(|path| path.candidate == *candidate).map(|path| &path.speed)
    }

    pub(crate) fn hung_lately(&self, candidate: &Candidate) -> bool {
        self.hung.iter().any(|(hung, when)| hung == candidate && now().abs_diff(*when) < DAY_S)
    }

    pub(crate) fn forget(&mut self, candidate: &Candidate) {
        self.paths.retain(|path| path.candidate != *candidate);
    }

    /// Replaces what is known of a path.
    pub(crate) fn record(&mut self, candidate: &Candidate, trial: &Trial) {
        self.forget(candidate);
        self.hung.retain(|(hung, _)| hung != candidate);
        if trial.hung {
            self.hung.push((candidate.clone(), now()));
        }
        if let Some(speed) = trial.speed.clone().filter(|_| trial.fault().is_none()) {
            self.paths.push(Measured { candidate: candidate.clone(), speed });
        }
    }

    /// The best of these that has passed. The current choice, or else the first, stays unless a
    /// challenger beats it by more than twice the larger of their standard deviations.
    pub(crate) fn pick(&self, among: &[Candidate]) -> Option<Candidate> {
        let passed = among.iter().filter_map(|candidate| Some((candidate, self.speed(candidate)?)));
        let current =
            passed.clone().find(|(candidate, _)| Some(*candidate) == self.choice.as_ref());
        let best = current.into_iter().chain(passed).reduce(|holder, challenger| {
            let margin = 2.0 * holder.1.sigma.max(challenger.1.sigma);
            if challenger.1.mean - holder.1.mean > margin { challenger } else { holder }
        });
        best.map(|(candidate, _)| candidate.clone())
    }
}
