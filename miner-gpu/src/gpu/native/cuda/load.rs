//! Loads NVIDIA's libraries, and calls into them by cudarc's declarations.
//!
//! cudarc's own loader is not used. It tries unversioned names first, so a toolkit's stub or an old
//! cuBLAS wins; it looks only on the library path; and it panics on a missing function.

use std::{
    ffi::{CStr, c_char},
    path::PathBuf,
    sync::OnceLock,
};

use cudarc::driver::sys;
use libloading::Library;

use crate::{
    error::{Error, Result},
    gpu::native::libraries::{self, LIBRARY_PATH, listed_in},
};

/// The kernels are assembled by CUDA 12, and load on any driver of that major version or later.
const OLDEST_DRIVER: i32 = 12_000;

/// The versions of cuBLAS whose interface is the one declared, the newest first.
const BLAS_VERSIONS: [i32; 2] = [13, 12];

/// The type of a function that cudarc declares.
pub(super) trait Declared {
    /// As it is in the library. Its status is a number, as a newer library has more of them than
    /// cudarc's enum.
    type Foreign: Copy;
}

macro_rules! declare_up_to {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<Status, $first, $($rest),*> Declared for unsafe fn($first, $($rest),*) -> Status {
            type Foreign = unsafe extern "C" fn($first, $($rest),*) -> u32;
        }
        declare_up_to!($($rest)*);
    };
}
declare_up_to!(A B C D E F G H I J K L M N O P Q R S);

/// One of NVIDIA's libraries.
#[derive(Clone, Copy)]
pub(super) struct Vendor {
    library: &'static Library,
    /// The function that names its statuses.
    namer: Namer,
}

#[derive(Clone, Copy)]
enum Namer {
    Driver,
    Blas(&'static str),
}

impl Vendor {
    /// # Safety
    /// The library's function of this name must be as `_declaration` says.
    pub(super) unsafe fn find<F: Declared>(
        &self,
        name: &str,
        _declaration: F,
    ) -> Result<F::Foreign> {
        // SAFETY: the caller's promise. The library is never unloaded.
        let found = unsafe { self.library.get::<F::Foreign>(name) };
        found
            .map(|function| *function)
            .map_err(|_| Error::Device(format!("{name} is missing: NVIDIA's library is too old")))
    }

    fn status_name(&self, status: u32) -> Option<String> {
        type OfDriver = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;
        type OfBlas = unsafe extern "C" fn(u32) -> *const c_char;
        let mut name = std::ptr::null();
        // SAFETY: these are the types in the headers. Each gives a static string, or null.
        unsafe {
            match self.namer {
                Namer::Driver => {
                    self.library.get::<OfDriver>("cuGetErrorName").ok()?(status, &mut name);
                }
                Namer::Blas(namer) => name = self.library.get::<OfBlas>(namer).ok()?(status),
            }
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    pub(super) fn check(&self, function: &str, status: u32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let name = self.status_name(status).unwrap_or_else(|| format!("status {status}"));
        Err(Error::Device(format!("{function} failed: {name}")))
    }
}

/// Calls a function that the `sys` in scope declares, and names it in the error.
macro_rules! call {
    (@type_of $argument:expr) => { _ };
    ($vendor:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let (vendor, name) = ($vendor, stringify!($function));
        let declaration: unsafe fn($(call!(@type_of $argument)),*) -> _ = sys::$function;
        vendor.find(name, declaration).and_then(|function| vendor.check(name, function($($argument),*)))
    }};
}
pub(super) use call;

pub(super) fn version_name(version: i32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

/// The driver, started.
#[derive(Clone, Copy)]
pub(super) struct Driver {
    pub calls: Vendor,
    pub version: i32,
}

impl Driver {
    pub(super) fn get() -> Result<Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        let find = || {
            // The name without a version is last, as it is usually a toolkit's stub for linking.
            let names: &[_] =
                if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
            let files = libraries::driver_files(names);
            let loaded = files.iter().filter_map(|file| libraries::load(file));
            let missing = "libcuda was not found; NVIDIA GPUs need driver 525 or later";
            libraries::first_usable(loaded.map(|library| Self::start(library?)), missing.into())
        };
        DRIVER.get_or_init(find).clone()
    }

    fn start(library: &'static Library) -> Result<Self> {
        let (calls, mut version) = (Vendor { library, namer: Namer::Driver }, 0);
        // SAFETY: it only writes `version`.
        unsafe { call!(calls, cuDriverGetVersion(&mut version)) }?;
        if version < OLDEST_DRIVER {
            let found = version_name(version);
            return Err(Error::Device(format!(
                "the driver is for {found}; CUDA 12.0 (driver 525) or later is needed"
            )));
        }
        // SAFETY: it takes no pointers.
        unsafe { call!(calls, cuInit(0)) }?;
        Ok(Self { calls, version })
    }

    /// cuBLAS, of a version that this driver can run.
    pub(super) fn blas(self) -> Result<Vendor> {
        let library = self.toolkit_library("cublas", |folder, version| {
            // It needs this one, which the loader might otherwise take from another installation.
            if folder != &LIBRARY_PATH {
                libraries::load(&folder.join(file_name("cublasLt", version)));
            }
        })?;
        Ok(Vendor { library, namer: Namer::Blas("cublasGetStatusName") })
    }

    /// cuBLASLt, likewise.
    pub(super) fn blas_lt(self) -> Result<Vendor> {
        let library = self.toolkit_library("cublasLt", |_, _| ())?;
        Ok(Vendor { library, namer: Namer::Blas("cublasLtGetStatusName") })
    }

    fn toolkit_library(
        self,
        name: &str,
        before: impl Fn(&PathBuf, i32),
    ) -> Result<&'static Library> {
        let versions = BLAS_VERSIONS.into_iter().filter(|&version| version <= self.version / 1000);
        let names: Vec<_> = versions.clone().map(|version| file_name(name, version)).collect();
        let places = toolkit_folders()
            .flat_map(|folder| versions.clone().map(move |version| (folder.clone(), version)));
        let attempts = places.filter_map(|(folder, version)| {
            before(&folder, version);
            libraries::load(&folder.join(file_name(name, version)))
        });
        let package = if self.version < 13_000 { "nvidia-cublas-cu12" } else { "nvidia-cublas" };
        let missing = format!(
            "{} is not on the library path, in a CUDA toolkit, or in the environment of a python3 \
             on PATH; `pip install {package}` provides it",
            names.join(" or ")
        );
        libraries::first_usable(attempts, missing)
    }
}

fn file_name(library: &str, version: i32) -> String {
    if cfg!(windows) {
        format!("{library}64_{version}.dll")
    } else {
        format!("lib{library}.so.{version}")
    }
}

/// Where cuBLAS may be. Python is asked only if the search gets that far.
fn toolkit_folders() -> impl Iterator<Item = PathBuf> {
    let toolkits = [listed_in("CUDA_HOME"), listed_in("CUDA_PATH"), vec!["/usr/local/cuda".into()]];
    let toolkits = toolkits.concat().into_iter().map(|root| root.join("lib64"));
    let conda = listed_in("CONDA_PREFIX").into_iter().map(|root| root.join("lib"));
    let sites = std::iter::once_with(libraries::python_sites).flatten();
    let pip = sites
        .flat_map(|site| ["nvidia/cu13/lib", "nvidia/cublas/lib"].map(|place| site.join(place)));
    [LIBRARY_PATH].into_iter().chain(toolkits).chain(conda).chain(pip)
}
