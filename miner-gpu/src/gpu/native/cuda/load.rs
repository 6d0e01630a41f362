//! Loads NVIDIA's libraries, and calls into them by cudarc's declarations.
//!
//! cudarc's own loader is not used. It tries unversioned names first, so a toolkit's stub or an old
//! cuBLAS wins; it looks only on the library path; and it panics on a missing function.

use std::{
    ffi::{CStr, c_char},
    path::Path,
    sync::OnceLock,
};

use cudarc::driver::sys;
use libloading::Library;

use super::toolkit;
use crate::{
    error::{Error, Result},
    gpu::native::libraries::{self, Environment, LIBRARY_PATH},
};

/// The kernels are assembled by CUDA 12, and load on any driver of that major version or later.
const OLDEST_DRIVER: i32 = 12_000;

// Statuses of the driver.
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
const SYSTEM_NOT_READY: u32 = 802;
const SYSTEM_DRIVER_MISMATCH: u32 = 803;
const COMPAT_NOT_SUPPORTED_ON_DEVICE: u32 = 804;
const UNKNOWN: u32 = 999;

/// The type of a function that cudarc declares.
pub(super) trait Declared {
    /// As it is in the library. Its status is a number, as a newer library has more of them than
    /// cudarc's enum.
    type Foreign: Copy;
}

/// Implements [`Declared`] for functions of as many arguments as it is given names, or fewer.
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
            if name.is_null() {
                return None;
            }
            Some(CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    fn failure(&self, function: &str, status: u32) -> String {
        let name = self.status_name(status).unwrap_or_else(|| format!("status {status}"));
        format!("{function} failed: {name}")
    }

    pub(super) fn check(&self, function: &str, status: u32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        Err(Error::Device(self.failure(function, status)))
    }

    /// [`Self::check`] for the calls that start the driver. A machine may well have the library and
    /// no card. Any other failure is a fault, and is given its remedy.
    fn check_start(&self, function: &str, status: u32) -> Result<()> {
        let remedy = match status {
            0 => return Ok(()),
            NO_DEVICE => return Err(Error::NoGpu("the driver shows no GPU".into())),
            STUB_LIBRARY => {
                return Err(Error::NoGpu("libcuda is a toolkit's stub, and no driver".into()));
            }
            SYSTEM_NOT_READY => {
                "the driver may still be starting; if this lasts, start nvidia-fabricmanager"
            }
            SYSTEM_DRIVER_MISMATCH | COMPAT_NOT_SUPPORTED_ON_DEVICE => {
                "libcuda and the kernel's driver are of different versions; reboot after an update"
            }
            UNKNOWN => "load the driver's nvidia-uvm module, with `nvidia-modprobe -u -c0`",
            _ => "see whether `nvidia-smi` works, and what `dmesg` says of the driver",
        };
        Err(Error::Device(format!("{}: {remedy}", self.failure(function, status))))
    }
}

/// Calls a function that the `sys` in scope declares, and names it in the error.
macro_rules! call {
    (@type_of $argument:expr) => { _ };
    ($vendor:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let vendor = $vendor;
        let name = stringify!($function);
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
    /// Fails with [`Error::NoGpu`] if the machine has no such driver or no such card, and with
    /// [`Error::Device`] if the driver is there and cannot be used.
    pub(super) fn get() -> Result<Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        let find = || {
            // The name without a version is last, as it is usually a toolkit's stub for linking.
            let names: &[_] =
                if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
            let files = libraries::driver_files(names);
            let loaded = files.iter().filter_map(|file| libraries::load(file));
            let missing = "libcuda was not found; NVIDIA GPUs need driver 525 or later";
            let attempts = loaded.map(|library| Self::start(library?));
            libraries::first_usable(attempts, Error::NoGpu(missing.into()))
        };
        DRIVER.get_or_init(find).clone()
    }

    fn start(library: &'static Library) -> Result<Self> {
        let calls = Vendor { library, namer: Namer::Driver };
        let mut version = 0;
        // SAFETY: it is as cudarc declares it, and only writes `version`.
        let status = unsafe {
            let declaration: unsafe fn(_) -> _ = sys::cuDriverGetVersion;
            calls.find("cuDriverGetVersion", declaration)?(&raw mut version)
        };
        calls.check_start("cuDriverGetVersion", status)?;
        // SAFETY: it is as cudarc declares it, and takes no pointers.
        let status = unsafe {
            let declaration: unsafe fn(_) -> _ = sys::cuInit;
            calls.find("cuInit", declaration)?(0)
        };
        // An old driver is no fault on a machine that has no card for it.
        if version < OLDEST_DRIVER && status != NO_DEVICE {
            let found = version_name(version);
            return Err(Error::Device(format!(
                "the driver is for {found}; CUDA 12.0 is needed, so install driver 525 or later"
            )));
        }
        calls.check_start("cuInit", status)?;
        Ok(Self { calls, version })
    }

    /// cuBLAS, of a version that this driver and a card of this compute capability can run.
    pub(super) fn blas(self, capability: u32) -> Result<Vendor> {
        let library = self.toolkit_library("cublas", capability, |folder, version| {
            // It needs this one, which the loader might otherwise take from another installation.
            if folder != LIBRARY_PATH {
                let name = toolkit::file_name(Environment::get().system, "cublasLt", version);
                libraries::load(&folder.join(name));
            }
        })?;
        Ok(Vendor { library, namer: Namer::Blas("cublasGetStatusName") })
    }

    /// cuBLASLt, of a version that this driver and a card of this compute capability can run.
    pub(super) fn blas_lt(self, capability: u32) -> Result<Vendor> {
        let library = self.toolkit_library("cublasLt", capability, |_, _| ())?;
        Ok(Vendor { library, namer: Namer::Blas("cublasLtGetStatusName") })
    }

    /// Loads the first usable version of a library of the toolkit. `before` is called with each
    /// folder and version just before it is tried.
    fn toolkit_library(
        self,
        name: &str,
        capability: u32,
        before: impl Fn(&Path, i32),
    ) -> Result<&'static Library> {
        let environment = Environment::get();
        let versions = toolkit::blas_versions(self.version, capability);
        let file_name = |version| toolkit::file_name(environment.system, name, version);
        let places = toolkit::folders(environment)
            .flat_map(|folder| versions.iter().map(move |&version| (folder.clone(), version)));
        let attempts = places.filter_map(|(folder, version)| {
            before(&folder, version);
            libraries::load(&folder.join(file_name(version)))
        });
        let names: Vec<_> = versions.iter().copied().map(file_name).collect();
        let package = if versions.contains(&13) { "nvidia-cublas" } else { "nvidia-cublas-cu12" };
        let missing = format!(
            "{} is not on the library path, in a CUDA toolkit, or in the environment of a Python \
             on PATH; `pip install {package}` provides it",
            names.join(" or ")
        );
        libraries::first_usable(attempts, Error::Device(missing))
    }
}
