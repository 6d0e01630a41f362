//! The compiled kernels that `kernels/build.py` writes, embedded.

use std::sync::OnceLock;

use serde::Deserialize;

use crate::gpu::encoding::Encoding;

/// One compilation of a function, and how to launch it.
#[derive(Deserialize)]
pub(crate) struct Kernel {
    /// The entry point.
    pub function: String,
    /// Rows, outputs and inputs that a block takes at a time; for the others, items and two ones.
    pub tile: [usize; 3],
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

    /// For a kernel whose blocks share out all the tiles, however few blocks there are: how many
    /// fit at once in the 228 KiB of a multiprocessor, which keeps 1 KiB of it for each.
    pub(crate) fn resident_blocks(&self) -> Option<usize> {
        (self.function == "fused_tma").then(|| (228 << 10) / (self.shared_bytes as usize + 1024))
    }

    /// The name that `--tile` takes.
    pub(crate) fn tile_name(&self) -> String {
        let [m, n, k] = self.tile;
        format!("{m}x{n}x{k}{}", if self.resident_blocks().is_some() { "-tma" } else { "" })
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

    /// The shapes for hidden layers, the default first. The last fused kernel is not one of them:
    /// it is for the first layer.
    pub(crate) fn tiles(&self) -> Vec<&Kernel> {
        let mut tiles: Vec<_> = self.kernels().iter().filter(|kernel| kernel.is_fused()).collect();
        tiles.pop();
        tiles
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
            assert!(bundle.tiles().len() >= 2);
            for kernel in bundle.kernels() {
                assert_eq!((&kernel.image[..4], kernel.image[18]), (&b"\x7fELF"[..], machine));
                assert!(kernel.function == "requant" || GRANULE.is_multiple_of(kernel.tile[0]));
            }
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
