//! The compiled kernels that `kernels/build.py` writes, embedded, and which card takes which.

use std::sync::OnceLock;

use super::kernels::Kernel;
use crate::{engine::Candidate, gpu::encoding::Encoding};

/// PTX for the NVIDIA cards that are newer than every image.
const LATER_CARDS: &str = "compute_80";

/// PTX for the NVIDIA cards that have no int8 tensor cores.
const WITHOUT_TENSOR_CORES: &str = "compute_61";

/// The chips TU116 and TU117 are sm_75 but have no tensor cores, and run their instructions very
/// slowly. The driver does not say so. Each card made of them has one of these words in its name.
const TURING_WITHOUT_TENSOR_CORES: [&str; 11] =
    ["GTX", "MX450", "MX550", "30HX", "T400", "T500", "T550", "T600", "T1000", "T1200", "T2000"];

/// The kernels of one architecture.
pub(crate) struct Bundle {
    /// Such as `sm_90` or `gfx942`, or for PTX the oldest that can run it, such as `compute_80`.
    pub arch: &'static str,
    pub(super) manifest: &'static str,
    pub packed: &'static [u8],
    kernels: OnceLock<Vec<Kernel>>,
}

macro_rules! bundles {
    ($($arch:literal)*) => {
        [$(Bundle {
            arch: $arch,
            manifest: include_str!(concat!("../../../kernels/built/", $arch, ".json")),
            packed: include_bytes!(concat!("../../../kernels/built/", $arch, ".zlib")),
            kernels: OnceLock::new(),
        }),*]
    };
}

pub(super) static BUNDLES: [Bundle; 35] = bundles! {
    "sm_75" "sm_80" "sm_89" "sm_90" "sm_100" "sm_103" "sm_120" "compute_61" "compute_80"
    "gfx900" "gfx906" "gfx908" "gfx90a" "gfx942" "gfx950"
    "gfx1010" "gfx1011" "gfx1012"
    "gfx1030" "gfx1031" "gfx1032" "gfx1033" "gfx1034" "gfx1035" "gfx1036"
    "gfx1100" "gfx1101" "gfx1102" "gfx1103" "gfx1150" "gfx1151" "gfx1152" "gfx1153"
    "gfx1200" "gfx1201"
};

impl Bundle {
    fn named(name: &str) -> Option<&'static Self> {
        BUNDLES.iter().find(|bundle| bundle.arch == name)
    }

    /// The kernels for a card of this architecture and name, if it can run any.
    pub(crate) fn for_card(arch: &str, name: &str) -> Option<&'static Self> {
        let marks_no_tensor_cores = |word| TURING_WITHOUT_TENSOR_CORES.contains(&word);
        if arch == "sm_75" && name.split(' ').any(marks_no_tensor_cores) {
            return Self::named(WITHOUT_TENSOR_CORES);
        }
        Self::for_arch(arch)
    }

    /// The kernels for an architecture's cards that have all of its units.
    pub(crate) fn for_arch(arch: &str) -> Option<&'static Self> {
        if let Some(bundle) = Self::named(arch) {
            return Some(bundle);
        }
        let capability: u32 = arch.strip_prefix("sm_")?.parse().ok()?;
        match capability {
            ..61 => None,
            61..80 => Self::named(WITHOUT_TENSOR_CORES),
            // Later Ampere cards run sm_80 images. From Hopper on, an image fits one architecture.
            80..90 => Self::named("sm_80"),
            90.. => Self::named(LATER_CARDS),
        }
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

    /// The fused paths in each of their shapes, the likeliest to be best first. A card without
    /// matrix units has none.
    pub(crate) fn fused_paths(&self) -> impl Iterator<Item = Candidate> {
        self.kernels().iter().filter_map(Kernel::candidate)
    }

    /// Whether its images are PTX, which the driver compiles as it loads them.
    pub(super) fn is_ptx(&self) -> bool {
        self.arch.starts_with("compute_")
    }

    /// What a card's owner should know if these kernels were not tuned for it.
    pub(crate) fn caveat(&self) -> Option<&'static str> {
        if self.fused_paths().next().is_none() {
            Some("no tuned kernel: it has no matrix units for int8")
        } else if self.is_ptx() {
            Some("runs on PTX: it has no kernels of its own, so the driver compiles sm_80's for it")
        } else {
            None
        }
    }

    /// The FP8 that its cards' matrix units multiply.
    pub(crate) fn fp8(&self) -> Option<Encoding> {
        match self.arch {
            "sm_89" | "sm_90" | "sm_100" | "sm_103" | "sm_120" | LATER_CARDS => {
                Some(Encoding::E4m3)
            }
            "gfx950" | "gfx1200" | "gfx1201" => Some(Encoding::E4m3),
            "gfx942" => Some(Encoding::E4m3Fnuz),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use serde_json::Value;

    use super::*;
    use crate::gpu::native::plan::GRANULE;

    #[test]
    fn every_bundle_that_is_built_is_embedded() {
        let built = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/built")).unwrap();
        let files = built.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let names: BTreeSet<String> =
            files.map(|file| file.split('.').next().unwrap().into()).collect();
        assert_eq!(names, BUNDLES.iter().map(|bundle| bundle.arch.into()).collect());
    }

    #[test]
    fn every_bundle_holds_images_for_its_own_cards() {
        for bundle in &BUNDLES {
            for kernel in bundle.kernels() {
                let image = &kernel.image;
                let text = String::from_utf8_lossy(image);
                if let Some(capability) = bundle.arch.strip_prefix("compute_") {
                    // Driver 525 knows no later version, and takes PTX as a C string.
                    assert!(text.contains(&format!(".version 8.0\n.target sm_{capability}\n")));
                    assert_eq!(text.find('\0'), Some(text.len() - 1));
                } else if bundle.arch.starts_with("sm_") {
                    // 190 and 224 are the ELF machine numbers of NVIDIA's and AMD's GPUs.
                    assert_eq!((&image[..4], image[18]), (&b"\x7fELF"[..], 190));
                } else {
                    assert_eq!((&image[..4], image[18]), (&b"\x7fELF"[..], 224));
                    // This ABI version is that of code object version 5, which ROCm 6.0 loads.
                    assert_eq!(image[8], 3, "{}", bundle.arch);
                    assert!(text.contains(&format!("-{}", bundle.arch)), "{}", bundle.arch);
                }
                assert!(kernel.function == "requant" || GRANULE.is_multiple_of(kernel.tile[0]));
            }
        }
    }

    #[test]
    fn each_card_starts_from_its_tuned_shape_and_keeps_the_released_ones() {
        let small = ["128x256x64", "128x128x64", "128x128x128"];
        for (arch, default, released) in [
            ("sm_75", "fused-int8 128x256x64-overlap", &[][..]),
            ("sm_89", "fused-int8 128x256x64-ring", &small),
            (
                "sm_90",
                "fused-int8 128x256x128-ws",
                &["128x256x128", "128x256x128-tma", "128x128x128", "128x128x128-tma"],
            ),
            ("sm_100", "fused-int8 128x256x128-tma", &["128x256x128", "128x128x128"]),
            ("sm_103", "fused-fp8 128x256x128-tma", &small[..2]),
            ("sm_120", "fused-int8 128x256x64-ring", &small),
            ("sm_121", "fused-int8 128x256x64-ring", &[]),
            ("gfx908", "fused-int8 128x256x128", &[]),
            ("gfx90a", "fused-int8 128x256x128", &[]),
            ("gfx1100", "fused-int8 128x256x64", &[]),
            ("gfx1151", "fused-int8 128x256x64", &[]),
            ("gfx1201", "fused-int8 128x256x64", &[]),
        ] {
            let paths = Bundle::for_arch(arch).unwrap().fused_paths();
            let names: Vec<_> = paths.map(|path| path.to_string()).collect();
            assert!(names.len() >= 2 && names[0] == default, "{arch}: {names:?}");
            assert!(released.iter().all(|shape| names.contains(&format!("fused-int8 {shape}"))));
        }
    }

    #[test]
    fn the_manual_is_right_that_no_hashing_fits_beside_hoppers_default_shape() {
        let hopper = Bundle::for_arch("sm_90").unwrap();
        let entries: Vec<Value> = serde_json::from_str(hopper.manifest).unwrap();
        let registers_of = |function: &str| {
            let entry = entries.iter().find(|entry| entry["function"] == function).unwrap();
            entry["registers"].as_u64().unwrap() * entry["threads"].as_u64().unwrap()
        };
        let held = registers_of("fused_ws");
        assert!(held + registers_of("inputs").min(registers_of("digests")) > 65_536);
        let claim = format!("holds {},{:03} of a multiprocessor's", held / 1000, held % 1000);
        assert!(include_str!("../../../../docs/kernels.md").contains(&claim), "{claim}");
    }

    #[test]
    fn cards_find_their_kernels_and_their_fp8() {
        let e4m3 = Some(Encoding::E4m3);
        for (arch, name, kernels, fp8, caveat) in [
            ("sm_61", "NVIDIA GeForce GTX 1080 Ti", "compute_61", None, "no tuned kernel"),
            ("sm_70", "Tesla V100-SXM2-16GB", "compute_61", None, "no tuned kernel"),
            ("sm_75", "NVIDIA GeForce GTX 1660 SUPER", "compute_61", None, "no tuned kernel"),
            ("sm_75", "NVIDIA CMP 30HX", "compute_61", None, "no tuned kernel"),
            ("sm_75", "NVIDIA T400 4GB", "compute_61", None, "no tuned kernel"),
            ("sm_75", "Tesla T4", "sm_75", None, ""),
            ("sm_75", "NVIDIA CMP 40HX", "sm_75", None, ""),
            ("sm_75", "NVIDIA GeForce RTX 2060", "sm_75", None, ""),
            ("sm_86", "NVIDIA GeForce RTX 3090", "sm_80", None, ""),
            ("sm_110", "NVIDIA Thor", "compute_80", e4m3, "runs on PTX"),
            ("sm_121", "NVIDIA GB10", "compute_80", e4m3, "runs on PTX"),
            ("sm_200", "", "compute_80", e4m3, "runs on PTX"),
            ("gfx906", "AMD Radeon VII", "gfx906", None, "no tuned kernel"),
            ("gfx90a", "AMD Instinct MI210", "gfx90a", None, ""),
            ("gfx942", "AMD Instinct MI300X", "gfx942", Some(Encoding::E4m3Fnuz), ""),
            ("gfx950", "AMD Instinct MI355X", "gfx950", e4m3, ""),
            ("gfx1030", "AMD Radeon RX 6800", "gfx1030", None, "no tuned kernel"),
            ("gfx1100", "AMD Radeon RX 7900 XTX", "gfx1100", None, ""),
            ("gfx1201", "AMD Radeon RX 9070 XT", "gfx1201", e4m3, ""),
        ] {
            let bundle = Bundle::for_card(arch, name).unwrap();
            let said = bundle.caveat().unwrap_or("").split(':').next().unwrap();
            assert_eq!((bundle.arch, bundle.fp8(), said), (kernels, fp8, caveat), "{name}");
        }
        for arch in ["sm_52", "sm_60", "gfx803", "gfx1170", "vulkan"] {
            assert!(Bundle::for_arch(arch).is_none(), "{arch}");
        }
    }
}
