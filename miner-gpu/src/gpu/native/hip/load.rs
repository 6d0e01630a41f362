//! Finds ROCm's libraries, and declares functions to be looked up in them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use libloading::Library;

use crate::error::{Error, Result};

/// Declares a table of C functions that each return a status, zero for success. `load` looks them
/// up; a function may have several names, of which the first that exists is taken. Each becomes
/// an unsafe method that names the function in its error.
macro_rules! functions {
    (
        $table:ident, $describe:expr;
        $($method:ident = $($symbol:literal)|+ ($($argument:ident: $kind:ty),* $(,)?);)*
    ) => {
        pub(super) struct $table {
            $($method: unsafe extern "C" fn($($kind),*) -> i32,)*
        }

        impl $table {
            fn load(library: &'static libloading::Library) -> Result<Self> {
                // SAFETY: each declared type is the one in ROCm's headers.
                unsafe { Ok(Self { $($method: load::symbol(library, &[$($symbol),+])?,)* }) }
            }

            $(
                #[allow(clippy::too_many_arguments)]
                unsafe fn $method(&self, $($argument: $kind),*) -> Result<()> {
                    let name = [$($symbol),+][0];
                    // SAFETY: the caller upholds the C function's contract.
                    match unsafe { (self.$method)($($argument),*) } {
                        0 => Ok(()),
                        code => Err(Error::Device(format!("{name} failed: {}", $describe(code)))),
                    }
                }
            )*
        }
    };
}
pub(super) use functions;

/// The first of these functions that the library has.
///
/// # Safety
/// `F` must be the type of a pointer to it.
pub(super) unsafe fn symbol<F: Copy>(library: &'static Library, names: &[&str]) -> Result<F> {
    // SAFETY: the caller's promise. The library is never unloaded.
    let found = names.iter().find_map(|&name| unsafe { library.get::<F>(name) }.ok());
    let missing = || Error::Device(format!("ROCm lacks {}; 6.0 or later is needed", names[0]));
    found.map(|function| *function).ok_or_else(missing)
}

/// The entries of a folder whose names start with `prefix`.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    found
}

/// The `lib` folders of a ROCm that pip installed: in a Python environment, or beside a folder on
/// the library path.
fn pip_folders(environments: &[PathBuf], library_path: &[PathBuf]) -> Vec<PathBuf> {
    let pythons = environments.iter().flat_map(|root| entries(&root.join("lib"), "python3"));
    let beside =
        library_path.iter().filter_map(|folder| Some(folder.parent()?.parent()?.to_owned()));
    let sites = pythons.map(|python| python.join("site-packages")).chain(beside);
    sites.flat_map(|site| entries(&site, "_rocm_sdk_")).map(|package| package.join("lib")).collect()
}

fn found_pip_folders() -> Vec<PathBuf> {
    let environments: Vec<_> =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(env::var_os).map(PathBuf::from).collect();
    let library_path: Vec<_> =
        env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    pip_folders(&environments, &library_path)
}

/// Tells a pip-installed ROCm where its own matrix kernels are, unless the user has.
///
/// # Safety
/// No other thread may be reading the environment through the C library.
pub(super) unsafe fn point_at_pip_kernels() {
    for (variable, place) in [
        ("ROCBLAS_TENSILE_LIBPATH", "rocblas/library"),
        ("HIPBLASLT_TENSILE_LIBPATH", "hipblaslt/library"),
    ] {
        let found = found_pip_folders()
            .into_iter()
            .map(|folder| folder.join(place))
            .find(|folder| folder.is_dir());
        if let Some(folder) = found.filter(|_| env::var_os(variable).is_none()) {
            // SAFETY: the caller's promise.
            unsafe { env::set_var(variable, folder) };
        }
    }
}

/// Loads the first of these files that is on the library path or in a ROCm installation. It stays
/// loaded, as ROCm keeps threads running in it.
pub(super) fn library(names: &[&str]) -> Result<&'static Library> {
    let root = env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from);
    let folders = [vec![PathBuf::new(), root.join("lib")], found_pip_folders()].concat();
    let mut files = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    // SAFETY: these are AMD's libraries, whose initialisers are safe to run at any time.
    match files.find_map(|file| unsafe { Library::new(file.as_os_str()) }.ok()) {
        Some(library) => Ok(Box::leak(Box::new(library))),
        None => Err(Error::Device(format!(
            "{} (ROCm 7) or its ROCm 6 version is not on the library path or in {}",
            names[0],
            root.display()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pip_installation_is_found_from_its_environment_or_its_core_folder() {
        let root = tempfile::tempdir().unwrap();
        let site = root.path().join("lib/python3.12/site-packages");
        let wanted = ["_rocm_sdk_core/lib", "_rocm_sdk_libraries_gfx94X/lib"]
            .map(|folder| site.join(folder));
        for folder in wanted.iter().chain([&site.join("numpy/lib")]) {
            fs::create_dir_all(folder).unwrap();
        }
        assert_eq!(pip_folders(&[root.path().into()], &[]), wanted);
        assert_eq!(pip_folders(&[], &wanted[..1]), wanted);
    }
}
