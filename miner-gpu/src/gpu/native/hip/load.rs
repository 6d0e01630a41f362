//! Finds ROCm's libraries, and declares functions to be looked up in them.

use std::{
    env,
    ffi::c_void,
    path::{Path, PathBuf},
};

use libloading::Library;

use crate::{
    error::{Error, Result},
    gpu::native::libraries::{self, Environment, LIBRARY_PATH, entries, newest_entries},
};

/// Any of ROCm's opaque handles, or a device address.
pub(super) type Handle = *mut c_void;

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
                // A caller that needs the status itself calls through the field.
                #[allow(dead_code, clippy::too_many_arguments)]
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
    let missing = || Error::Device(format!("ROCm lacks {}; install 6.0 or later", names[0]));
    found.map(|function| *function).ok_or_else(missing)
}

/// The folders that may hold a ROCm's libraries, the best first.
///
/// Newer releases install under `core-VERSION` in the root, with or without a link `core`. Older
/// ones that are installed side by side may lack the link `/opt/rocm`.
fn system_folders(environment: &Environment) -> Vec<PathBuf> {
    let mut roots = environment.listed_in("ROCM_PATH");
    if roots.is_empty() {
        roots.push("/opt/rocm".into());
        roots.extend(newest_entries("/opt".as_ref(), "rocm-"));
    }
    let mut prefixes = Vec::new();
    for root in roots {
        prefixes.push(root.clone());
        prefixes.push(root.join("core"));
        prefixes.extend(newest_entries(&root, "core-"));
    }
    prefixes.iter().map(|prefix| prefix.join("lib")).collect()
}

/// One installation of ROCm. Every library and every kernel file is taken from the one that has
/// the runtime, as those of two versions do not work together.
pub(super) struct Installation {
    folders: Vec<PathBuf>,
    is_from_pip: bool,
}

impl Installation {
    fn in_folder(folder: PathBuf) -> Self {
        Self { folders: vec![folder], is_from_pip: false }
    }

    /// pip spreads one over several packages.
    fn in_site(site: &Path) -> Self {
        let packages = entries(site, "_rocm_sdk_").into_iter();
        Self { folders: packages.map(|package| package.join("lib")).collect(), is_from_pip: true }
    }

    /// In order of preference. Python is asked only if the search gets that far.
    fn all() -> impl Iterator<Item = Self> {
        let environment = Environment::get();
        // If a folder that pip filled is on the library path, its neighbours belong with it.
        let named_site =
            environment.listed_in("LD_LIBRARY_PATH").into_iter().filter_map(|folder| {
                let package = folder.parent()?;
                let is_pips = package.file_name()?.to_string_lossy().starts_with("_rocm_sdk_");
                if is_pips { package.parent().map(Self::in_site) } else { None }
            });
        let system = [LIBRARY_PATH].into_iter().chain(system_folders(environment));
        let system = system.map(Self::in_folder);
        let sites = std::iter::once_with(|| environment.python_sites()).flatten();
        named_site.chain(system).chain(sites.map(|site| Self::in_site(site)))
    }

    /// The first installation with a library of one of these names that `open` accepts.
    pub(super) fn find<T>(
        names: &[&str],
        open: impl Fn(&'static Library) -> Result<T>,
    ) -> Result<(Self, T)> {
        let attempts = Self::all().filter_map(|installation| {
            let library = installation.load(names).next()?;
            Some(library.and_then(&open).map(|opened| (installation, opened)))
        });
        let missing = format!(
            "{} (ROCm 7) or another version of it is not on the library path, under ROCM_PATH or \
             /opt/rocm, or in the environment of a Python on PATH",
            names[0]
        );
        libraries::first_usable(attempts, Error::NoGpu(missing))
    }

    /// Its libraries of these names, and then any other version of the last, the newest first.
    fn load(&self, names: &[&str]) -> impl Iterator<Item = Result<&'static Library>> {
        let mut files = Vec::new();
        for name in names {
            files.extend(self.folders.iter().map(|folder| folder.join(name)));
        }
        if let Some(unversioned) = names.last() {
            // The loader's own folders cannot be listed.
            for folder in self.folders.iter().filter(|&folder| *folder != LIBRARY_PATH) {
                files.extend(newest_entries(folder, &format!("{unversioned}.")));
            }
        }
        files.into_iter().filter_map(|file| libraries::load(&file))
    }

    /// The first of these files that it has.
    pub(super) fn library(&self, names: &[&str]) -> Result<&'static Library> {
        let place = match &self.folders[0] {
            folder if *folder == LIBRARY_PATH => "on the library path".into(),
            folder => format!("installed with {}", folder.display()),
        };
        let missing = format!(
            "{} (ROCm 7) or another version of it is not {place}, where HIP was found",
            names[0]
        );
        libraries::first_usable(self.load(names), Error::Device(missing))
    }

    /// Tells the libraries that pip installed where their matrix kernels are, unless the user has.
    ///
    /// # Safety
    /// No other thread may be reading the environment through the C library.
    pub(super) unsafe fn point_at_kernels(&self) {
        for (variable, place) in [
            ("ROCBLAS_TENSILE_LIBPATH", "rocblas/library"),
            ("HIPBLASLT_TENSILE_LIBPATH", "hipblaslt/library"),
        ] {
            let found =
                self.folders.iter().map(|folder| folder.join(place)).find(|folder| folder.is_dir());
            if let Some(folder) = found
                && self.is_from_pip
                && env::var_os(variable).is_none()
            {
                // SAFETY: the caller's promise.
                unsafe { env::set_var(variable, folder) };
            }
        }
    }
}
