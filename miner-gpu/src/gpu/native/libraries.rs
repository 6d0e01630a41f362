//! Where vendors' libraries are to be found.
#![allow(unsafe_code)]

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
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

/// The folders that a variable lists.
pub(super) fn listed_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

/// Where a Python finds its packages. Only it knows, as it may be a shim or a link.
fn packages_of(python: &Path) -> Vec<PathBuf> {
    let mut command = Command::new(python);
    command.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null());
    let listing = command.output().map(|output| output.stdout).unwrap_or_default();
    let folders: Vec<_> = String::from_utf8_lossy(&listing).lines().map(PathBuf::from).collect();
    // The first is the working folder, from which no library should be loaded.
    folders.into_iter().filter(|folder| folder.is_absolute()).collect()
}

/// Where pip may have put a library: in the active environment, or that of any `python3` on `PATH`.
pub(super) fn python_sites() -> &'static [PathBuf] {
    static SITES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let active = [listed_in("VIRTUAL_ENV"), listed_in("CONDA_PREFIX")].concat();
        let active = active.iter().flat_map(|root| entries(&root.join("lib"), "python3"));
        let on_path = listed_in("PATH").into_iter().filter(|folder| folder.is_absolute());
        let asked = on_path.flat_map(|folder| packages_of(&folder.join("python3")));
        active.map(|python| python.join("site-packages")).chain(asked).collect()
    });
    &SITES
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

/// The first of some attempts that worked. Failing that, the first that failed, or else `missing`.
pub(super) fn first_usable<T>(
    attempts: impl Iterator<Item = Result<T>>,
    missing: String,
) -> Result<T> {
    let mut first_error = None;
    for attempt in attempts {
        match attempt {
            Ok(found) => return Ok(found),
            Err(error) => drop(first_error.get_or_insert(error)),
        }
    }
    Err(first_error.unwrap_or(Error::Device(missing)))
}
