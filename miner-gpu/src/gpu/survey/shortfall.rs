//! Says why a card lacks the path that it should have, so that it never mines slowly in silence.

use super::vendors::{AMD, NVIDIA};
use crate::{engine::Api, error::Error, gpu::Gpu, settings::GpuPath};

/// Parts of the names, in lower case, that drivers give to cards with int8 matrix units. A driver
/// that does not offer the units has no other way to tell of them.
const NAMES_WITH_MATRIX_UNITS: [&str; 19] = [
    "rtx",
    "tesla t4",
    "rx 7",
    "rx 9",
    "pro w7",
    "ai pro",
    "radeon 760m",
    "radeon 780m",
    "radeon 880m",
    "radeon 890m",
    "navi3",
    "gfx11",
    "gfx12",
    "arc(tm) a",
    "arc(tm) b",
    "arc(tm) pro",
    "arc(tm) 1",
    "(dg2)",
    "(bmg",
];

fn has_matrix_units(gpu: &Gpu) -> bool {
    let name = gpu.name.to_lowercase();
    // A GTX 16 has no tensor cores, whatever its driver offers.
    let are_offered = gpu.lacks_vulkan_int8().is_none() && !name.contains("gtx");
    are_offered || NAMES_WITH_MATRIX_UNITS.iter().any(|part| name.contains(part))
}

/// Why a card lacks the path that it should have, if it does, and what to do about it.
///
/// `error_of` gives the reason why an interface listed nothing, if it gave one.
pub(super) fn of(gpu: &Gpu, error_of: impl Fn(Api) -> Option<Error>) -> Option<String> {
    if gpu.software || !has_matrix_units(gpu) {
        return None;
    }
    if gpu.vendor == NVIDIA.id && gpu.api != Api::Cuda {
        let cause = match error_of(Api::Cuda) {
            Some(Error::NoGpu(why)) => format!("CUDA is not there ({why})"),
            Some(error) => format!("CUDA failed ({error})"),
            None => "CUDA does not show it".into(),
        };
        return Some(format!(
            "it has no fused-int8 path, as {cause}. Install or repair NVIDIA's driver, of version \
             525 or later"
        ));
    }
    // A Radeon without ROCm rightly takes vulkan-int8. One whose ROCm is broken should have more.
    if gpu.vendor == AMD.id
        && let Some(error) = error_of(Api::Hip).filter(|error| !matches!(error, Error::NoGpu(_)))
    {
        return Some(format!(
            "it has no fused-int8 path, as HIP failed ({error}). Repair ROCm, of version 6 or later"
        ));
    }
    if gpu.paths().iter().any(|path| !matches!(path.gemm, GpuPath::Naive | GpuPath::Wgpu)) {
        return None;
    }
    Some(format!(
        "its matrix units are not used, as {}. Install its vendor's newest graphics driver, or on \
         Linux the newest Mesa",
        gpu.lacks_vulkan_int8()?
    ))
}
