//! The compiled kernels that `kernels/build.py` writes, embedded.

use std::{borrow::Cow, sync::OnceLock};

use serde::Deserialize;
use zpu_pow::LayerShape;

use crate::{engine::Candidate, gpu::encoding::Encoding, settings::GpuPath};

/// One compilation of a function, and how to launch it.
#[derive(Deserialize)]
pub(crate) struct Kernel {
    /// The entry point.
    pub function: String,
    /// The name that `--tile` takes, if it is one of the kernels for hidden layers.
    pub shape: Option<String>,
    /// Rows, outputs and inputs that a cluster takes at a time; for the others, items and two ones.
    pub tile: [usize; 3],
    /// A layer's inputs must be a multiple of this.
    pub depth: usize,
    /// Whether its operands are FP8, and not int8.
    pub fp8: bool,
    /// How many of a sum's low bits it keeps.
    pub sum_bits: u32,
    /// Whether the rows of its weights must be in the order of [`Kernel::arrange`].
    pub permuted: bool,
    /// Whether its blocks share out all the tiles, however few blocks there are.
    pub resident: bool,
    /// The blocks that work on a tile together.
    pub cluster: usize,
    /// The blocks that a multiprocessor holds at once.
    per_multiprocessor: usize,
    pub threads: u32,
    pub shared_bytes: u32,
    /// Device memory that each block needs behind the `scratch` parameter.
    pub scratch_bytes: usize,
    parameters: String,
    offset: usize,
    length: usize,
    /// A cubin, or an AMD code object.
    #[serde(skip)]
    pub image: Vec<u8>,
}

impl Kernel {
    /// Each parameter's name, and whether it is a pointer rather than an int32.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = (&str, bool)> {
        let pairs = self.parameters.split(' ').filter_map(|parameter| parameter.split_once(':'));
        pairs.map(|(name, kind)| (name, kind.starts_with('*')))
    }

    /// Whether it is a whole layer, from bytes to bytes.
    pub(crate) fn is_fused(&self) -> bool {
        self.function.starts_with("fused")
    }

    /// The path and shape that choose it, if it is one of the kernels for hidden layers.
    pub(crate) fn candidate(&self) -> Option<Candidate> {
        let gemm = if self.fp8 { GpuPath::FusedFp8 } else { GpuPath::FusedInt8 };
        Some(Candidate { gemm, tile: Some(self.shape.clone()?) })
    }

    pub(crate) fn fits(&self, layer: LayerShape) -> bool {
        layer.outputs.is_multiple_of(self.tile[1]) && layer.inputs.is_multiple_of(self.depth)
    }

    /// The tiles that a card works on at once.
    pub(crate) fn tiles_in_wave(&self, multiprocessors: u32) -> usize {
        (self.per_multiprocessor * multiprocessors as usize / self.cluster).max(1)
    }

    /// A layer's weights, each row `inputs` long, in the order that this kernel reads them.
    ///
    /// A permuted kernel's threads each hold two neighbouring sums of every eight. Within each 64
    /// rows, row `8j + 2q + e` is given output `16q + 2j + e`, so that a thread's results are
    /// sixteen neighbours and go to memory in one store.
    pub(crate) fn arrange<'a>(&self, weights: &'a [u8], inputs: usize) -> Cow<'a, [u8]> {
        if !self.permuted {
            return weights.into();
        }
        let output_of = |row: usize| row / 64 * 64 + row / 2 % 4 * 16 + row / 8 % 8 * 2 + row % 2;
        let rows =
            (0..weights.len() / inputs).map(|row| &weights[output_of(row) * inputs..][..inputs]);
        rows.collect::<Vec<_>>().concat().into()
    }
}

/// The kernels of one architecture.
pub(crate) struct Bundle {
    pub arch: &'static str,
    manifest: &'static str,
    pub packed: &'static [u8],
    kernels: OnceLock<Vec<Kernel>>,
}

macro_rules! bundles {
    ($($arch:literal),*) => {
        [$(Bundle {
            arch: $arch,
            manifest: include_str!(concat!("../../../kernels/built/", $arch, ".json")),
            packed: include_bytes!(concat!("../../../kernels/built/", $arch, ".zlib")),
            kernels: OnceLock::new(),
        }),*]
    };
}

pub(crate) static BUNDLES: [Bundle; 8] =
    bundles!("sm_80", "sm_89", "sm_90", "sm_100", "sm_103", "sm_120", "gfx942", "gfx950");

impl Bundle {
    /// The kernels that a device of this architecture can run.
    pub(crate) fn for_arch(arch: &str) -> Option<&'static Self> {
        // Later Ampere cards run sm_80 images. From Hopper on, an image fits one architecture.
        let arch = if matches!(arch, "sm_86" | "sm_87" | "sm_88") { "sm_80" } else { arch };
        BUNDLES.iter().find(|bundle| bundle.arch == arch)
    }

    /// In order of preference.
    pub(crate) fn kernels(&self) -> &[Kernel] {
        self.kernels.get_or_init(|| {
            const INTACT: &str = "a test unpacks every embedded bundle";
            let images = miniz_oxide::inflate::decompress_to_vec_zlib(self.packed).expect(INTACT);
            let mut kernels: Vec<Kernel> = serde_json::from_str(self.manifest).expect(INTACT);
            for kernel in &mut kernels {
                kernel.image = images[kernel.offset..][..kernel.length].into();
            }
            kernels
        })
    }

    /// The fused paths in each of their shapes, the likeliest to be best first.
    pub(crate) fn fused_paths(&self) -> impl Iterator<Item = Candidate> {
        self.kernels().iter().filter_map(Kernel::candidate)
    }

    pub(crate) fn fp8(&self) -> Option<Encoding> {
        match self.arch {
            "sm_80" => None,
            "gfx942" => Some(Encoding::E4m3Fnuz),
            _ => Some(Encoding::E4m3),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::native::GRANULE;

    #[test]
    fn every_bundle_holds_images_for_its_vendor() {
        for bundle in &BUNDLES {
            // The ELF machine numbers of NVIDIA's and AMD's GPUs.
            let machine = if bundle.arch.starts_with("sm_") { 190 } else { 224 };
            assert!(bundle.fused_paths().count() >= 2);
            for kernel in bundle.kernels() {
                assert_eq!((&kernel.image[..4], kernel.image[18]), (&b"\x7fELF"[..], machine));
                assert!(kernel.function == "requant" || GRANULE.is_multiple_of(kernel.tile[0]));
            }
        }
    }

    #[test]
    fn each_card_starts_from_its_tuned_shape_and_keeps_the_released_ones() {
        let small = ["128x256x64", "128x128x64", "128x128x128"];
        for (arch, default, released) in [
            ("sm_89", "fused-int8 128x256x64-ring", &small[..]),
            (
                "sm_90",
                "fused-int8 128x256x128-ws",
                &["128x256x128", "128x256x128-tma", "128x128x128", "128x128x128-tma"],
            ),
            ("sm_100", "fused-int8 128x256x128-tma", &["128x256x128", "128x128x128"]),
            ("sm_103", "fused-fp8 128x256x128-tma", &small[..2]),
            ("sm_120", "fused-int8 128x256x64-ring", &small),
        ] {
            let paths = Bundle::for_arch(arch).unwrap().fused_paths();
            let names: Vec<_> = paths.map(|path| path.to_string()).collect();
            assert_eq!(names[0], default);
            assert!(released.iter().all(|shape| names.contains(&format!("fused-int8 {shape}"))));
        }
    }

    #[test]
    fn architectures_find_their_kernels_and_their_fp8() {
        let found = |arch| Bundle::for_arch(arch).map(|bundle| (bundle.arch, bundle.fp8()));
        assert_eq!(found("sm_86"), Some(("sm_80", None)));
        assert_eq!(found("gfx942"), Some(("gfx942", Some(Encoding::E4m3Fnuz))));
        assert_eq!(found("gfx950"), Some(("gfx950", Some(Encoding::E4m3))));
        assert_eq!([found("sm_75"), found("sm_121"), found("gfx1100")], [None; 3]);
    }
}
