//! Searches the machine for the GPU vendors' libraries, and loads them.
#![allow(unsafe_code)]

use std::{
    cmp::Reverse,
    collections::HashMap,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{LazyLock, OnceLock},
};

use libloading::Library;

use crate::error::{Error, Result};

/// Where containers and WSL put NVIDIA's driver, often without telling the loader.
const DRIVER_FOLDERS: [&str; 2] = ["/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"];

/// Stands for wherever the system's loader looks: joined to a name, it gives the bare name.
pub(super) const LIBRARY_PATH: PathBuf = PathBuf::new();

/// The files that may be a library of NVIDIA's driver with one of these names, the best first.
pub(crate) fn driver_files(names: &[&str]) -> Vec<PathBuf> {
    let folders = [vec![LIBRARY_PATH], DRIVER_FOLDERS.map(PathBuf::from).into()].concat();
    names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).collect()
}

/// The entries of a folder whose names start with `prefix`.
pub(super) fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}

/// The same entries, with those whose names hold the highest version first.
pub(super) fn newest_entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let version = |entry: &PathBuf| -> Vec<u32> {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let numbers = name.split(|character: char| !character.is_ascii_digit());
        numbers.filter_map(|number| number.parse().ok()).collect()
    };
    let mut found = entries(folder, prefix);
    found.sort_by_key(|entry| Reverse(version(entry)));
    found
}

/// How an operating system names its programs and libraries, and lays out their folders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum System {
    Unix,
    Windows,
}

/// The variables that say where software is installed.
const VARIABLES: [&str; 7] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "CUDA_HOME",
    "CUDA_PATH",
    "ROCM_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
];

/// What a search for libraries goes by, beside the disk.
pub(super) struct Environment {
    pub system: System,
    variables: HashMap<&'static str, OsString>,
    python_sites: OnceLock<Vec<PathBuf>>,
}

impl Environment {
    pub(super) fn new(system: System, variables: HashMap<&'static str, OsString>) -> Self {
        Self { system, variables, python_sites: OnceLock::new() }
    }

    /// This process's environment.
    pub(super) fn get() -> &'static Self {
        static OWN: LazyLock<Environment> = LazyLock::new(|| {
            let system = if cfg!(windows) { System::Windows } else { System::Unix };
            let set = VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
            Environment::new(system, set.collect())
        });
        &OWN
    }

    /// The folders that one of [`VARIABLES`] lists.
    pub(super) fn listed_in(&self, variable: &str) -> Vec<PathBuf> {
        let folders = self.variables.get(variable).into_iter().flat_map(env::split_paths);
        folders.filter(|folder| !folder.as_os_str().is_empty()).collect()
    }

    /// Where pip may have put a library: in the active environment, or that of any Python on
    /// `PATH`.
    pub(super) fn python_sites(&self) -> &[PathBuf] {
        self.python_sites.get_or_init(|| {
            let mut sites = Vec::new();
            for root in [self.listed_in("VIRTUAL_ENV"), self.listed_in("CONDA_PREFIX")].concat() {
                let libraries = match self.system {
                    System::Unix => entries(&root.join("lib"), "python3"),
                    System::Windows => vec![root.join("Lib")],
                };
                sites.extend(libraries.iter().map(|library| library.join("site-packages")));
            }
            let python = match self.system {
                System::Unix => "python3",
                System::Windows => "python.exe",
            };
            for folder in self.listed_in("PATH").iter().filter(|folder| folder.is_absolute()) {
                sites.extend(packages_of(&folder.join(python)));
            }
            sites
        })
    }
}

/// Where a Python finds its packages. Only it knows, as it may be a shim or a link.
fn packages_of(python: &Path) -> Vec<PathBuf> {
    let mut command = Command::new(python);
    // Without the option, Python on Windows writes a user's name in the local code page.
    command.args(["-X", "utf8", "-c", "import sys; print(*sys.path, sep='\\n')"]);
    command.stdin(Stdio::null());
    zpu_support::secret::withhold_settings(&mut command);
    let listing = command.output().map(|output| output.stdout).unwrap_or_default();
    let folders: Vec<_> = String::from_utf8_lossy(&listing).lines().map(PathBuf::from).collect();
    // The first is the working folder, from which no library should be loaded.
    folders.into_iter().filter(|folder| folder.is_absolute()).collect()
}

/// Loads a library for good, as drivers keep threads running in theirs. `None` if there is no such
/// file, and an error if there is one that cannot be loaded.
pub(super) fn load(file: &Path) -> Option<Result<&'static Library>> {
    // SAFETY: these are the GPU vendors' libraries, whose initialisers are safe to run at any time.
    match unsafe { Library::new(file.as_os_str()) } {
        Ok(library) => Some(Ok(Box::leak(Box::new(library)))),
        Err(error) if file.is_absolute() && file.exists() => {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Some(Err(Error::Device(format!("{} cannot be loaded: {cause}", file.display()))))
        }
        Err(_) => None,
    }
}

/// The result of the first attempt that worked. If none did, the error is that of the first that
/// met a fault, or else of the first that found no card. With no attempts at all it is `missing`.
pub(super) fn first_usable<T>(
    attempts: impl Iterator<Item = Result<T>>,
    missing: Error,
) -> Result<T> {
    let mut errors = Vec::new();
    for attempt in attempts {
        match attempt {
            Ok(found) => return Ok(found),
            Err(error) => errors.push(error),
        }
    }
    let first_fault = errors.iter().find(|error| !matches!(error, Error::NoGpu(_)));
    Err(first_fault.or(errors.first()).cloned().unwrap_or(missing))
}
