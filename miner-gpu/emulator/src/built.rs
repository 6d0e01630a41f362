//! The PTX that `kernels/build.py` keeps beside the images that were assembled from it.

use std::{ffi::CStr, sync::LazyLock};

use miniz_oxide::inflate::decompress_to_vec_zlib;
use serde::Deserialize;

/// Where an image is among its target's.
#[derive(Deserialize)]
struct Entry {
    offset: usize,
    length: usize,
}

macro_rules! targets {
    ($($arch:literal),*) => {
        [$((
            include_str!(concat!("../../kernels/built/", $arch, ".json")),
            &include_bytes!(concat!("../../kernels/built/", $arch, ".zlib"))[..],
            &include_bytes!(concat!("../../kernels/built/", $arch, ".ptx.zlib"))[..],
        )),*]
    };
}

/// Each image with its PTX.
static KERNELS: LazyLock<Vec<(Vec<u8>, String)>> = LazyLock::new(|| {
    const INTACT: &str = "the built files are as build.py wrote them";
    let mut kernels = Vec::new();
    for (manifest, images, ptx) in targets!("sm_75", "sm_80", "sm_89", "sm_90", "sm_120") {
        let entries: Vec<Entry> = serde_json::from_str(manifest).expect(INTACT);
        let images = decompress_to_vec_zlib(images).expect(INTACT);
        let ptx = decompress_to_vec_zlib(ptx).expect(INTACT);
        let ptx = String::from_utf8(ptx).expect(INTACT);
        let image = |entry: &Entry| images[entry.offset..][..entry.length].to_vec();
        kernels.extend(entries.iter().map(image).zip(ptx.split('\0').map(String::from)));
    }
    kernels
});

/// An image of ours as PTX: the image itself if it is that, and for a cubin of an architecture that
/// is emulated, the PTX from which it was assembled.
pub fn ptx_of(image: &[u8]) -> Option<&str> {
    if !image.starts_with(b"\x7fELF") {
        return CStr::from_bytes_with_nul(image).ok()?.to_str().ok();
    }
    KERNELS.iter().find(|(cubin, _)| cubin == image).map(|(_, ptx)| ptx.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Program;

    #[test]
    fn every_instruction_of_every_kernel_is_emulated() {
        assert!(KERNELS.len() > 40);
        let refused = KERNELS.iter().filter_map(|(_, ptx)| Program::parse(ptx).err());
        assert_eq!(refused.collect::<Vec<_>>(), []);
        let unknown = KERNELS[0].1.replacen("add.s32", "addc.s32", 1);
        assert_eq!(Program::parse(&unknown).err().unwrap().0, "addc.s32 is not emulated");
    }
}
