//! A compiled kernel, as its bundle's manifest describes it.

use std::borrow::Cow;

use serde::Deserialize;
use zpu_pow::LayerShape;

use crate::{engine::Candidate, settings::GpuPath};

/// One compilation of a function, and how to launch it.
#[derive(Deserialize)]
pub(crate) struct Kernel {
    /// The entry point.
    pub function: String,
    /// The name that `--tile` takes, if it is one of the kernels for hidden layers.
    pub shape: Option<String>,
    /// The rows, outputs and inputs that a cluster takes at a time. A kernel that is not a product
    /// has only the first, which is the items that a block takes, and the others are 1.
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
    /// Such as `sums:*i32 rows:i32`.
    parameters: String,
    /// Where its image starts among those of its bundle.
    pub(super) offset: usize,
    pub(super) length: usize,
    /// A cubin, an AMD code object, or PTX that ends in a zero byte.
    #[serde(skip)]
    pub image: Vec<u8>,
}

impl Kernel {
    /// Each parameter's name, and whether it is a pointer rather than an int32.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = (&str, bool)> {
        let pairs = self.parameters.split(' ').filter_map(|parameter| parameter.split_once(':'));
        pairs.map(|(name, kind)| (name, kind.starts_with('*')))
    }

    pub(crate) fn tile_rows(&self) -> usize {
        self.tile[0]
    }

    pub(crate) fn tile_outputs(&self) -> usize {
        self.tile[1]
    }

    pub(crate) fn tile_inputs(&self) -> usize {
        self.tile[2]
    }

    /// Whether it is a whole layer, from bytes to bytes.
    pub(crate) fn is_fused(&self) -> bool {
        self.function.starts_with("fused")
    }

    /// Whether it is a last layer on tensor cores, which stores its sums.
    pub(crate) fn is_product(&self) -> bool {
        self.function.starts_with("product")
    }

    /// The path and shape that choose it, if it is one of the kernels for hidden layers.
    pub(crate) fn candidate(&self) -> Option<Candidate> {
        let gemm = if self.fp8 { GpuPath::FusedFp8 } else { GpuPath::FusedInt8 };
        Some(Candidate { gemm, tile: Some(self.shape.clone()?) })
    }

    /// Whether its tiles divide this layer.
    pub(crate) fn fits(&self, layer: LayerShape) -> bool {
        layer.outputs.is_multiple_of(self.tile_outputs()) && layer.inputs.is_multiple_of(self.depth)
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
        let mut arranged = Vec::with_capacity(weights.len());
        for row in 0..weights.len() / inputs {
            let group_start = row / 64 * 64;
            let j = row / 8 % 8;
            let q = row / 2 % 4;
            let e = row % 2;
            let output = group_start + 16 * q + 2 * j + e;
            arranged.extend_from_slice(&weights[output * inputs..][..inputs]);
        }
        arranged.into()
    }
}
