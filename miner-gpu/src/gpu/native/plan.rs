//! Works out which kernels and library calls make a batch, and their arguments. It touches no
//! device.

use std::borrow::Cow;

use zpu_pow::{LayerShape, Profile};

use super::{
    bundles::Bundle,
    device::{Address, Argument, Launch, Matmul, Matrix, Step},
    kernels::Kernel,
};
use crate::{
    engine::Candidate,
    error::{Error, Result},
    gpu::encoding::Encoding,
    settings::GpuPath,
};

/// Rows are padded to a multiple of every tile's height.
pub(super) const GRANULE: usize = 256;

/// How a layer is multiplied.
#[derive(Clone, Copy)]
enum Multiplier {
    /// With this kernel wherever its tile fits.
    Fused(&'static Kernel),
    Library,
    Naive,
}

/// One path on one card, from which the steps of any batch follow.
pub(super) struct Plan {
    bundle: &'static Bundle,
    multiplier: Multiplier,
    pub encoding: Encoding,
    multiprocessors: u32,
}

/// The buffers that one layer touches.
#[derive(Clone, Copy)]
pub(super) struct LayerBuffers {
    pub x: Address,
    pub w: Address,
    /// Written unless the layer is fused.
    pub sums: Address,
    pub table: Address,
    /// Written unless the layer is the last.
    pub out: Address,
    pub scratch: Address,
}

/// The buffers that one lane has to itself.
#[derive(Clone, Copy)]
pub(super) struct LaneBuffers {
    pub header: Address,
    /// Each layer reads one and writes the other.
    pub operands: [Address; 2],
    pub sums: Address,
    pub winners: Address,
    /// The nonces of a batch that lists them.
    pub listed: Address,
    pub scratch: Address,
}

/// The buffers that kernels only read.
pub(super) struct SharedBuffers {
    pub profile: Profile,
    pub weights: Vec<Address>,
    /// The operand that each five bits of a hash select.
    pub codes: Address,
    /// The requantization table.
    pub table: Address,
    /// The numbers from zero up, which are a search's offsets from its first nonce.
    pub search_offsets: Address,
}

fn int(value: usize) -> Argument {
    Argument::Int(value as i32)
}

/// Puts named arguments in the order of the kernel's manifest.
fn launch(kernel: &'static Kernel, blocks: usize, named: &[(&str, Argument)]) -> Result<Step> {
    let mut arguments = Vec::new();
    for (name, _) in kernel.parameters() {
        let argument = match named.iter().find(|(given, _)| *given == name) {
            Some(&(_, argument)) => argument,
            // The compiler gives every kernel two scratch parameters. One with no value is unused.
            None if name.ends_with("scratch") => Argument::Buffer(Address::NULL),
            None => {
                let function = &kernel.function;
                return Err(Error::Device(format!(
                    "no value for `{name}` of the {function} kernel"
                )));
            }
        };
        arguments.push(argument);
    }
    Ok(Step::Launch(Launch { kernel, blocks: blocks as u32, arguments }))
}

impl Plan {
    pub(super) fn new(
        bundle: &'static Bundle,
        candidate: &Candidate,
        multiprocessors: u32,
    ) -> Result<Self> {
        let unsupported = || Error::Device(format!("{} has no {candidate} path", bundle.arch));
        let is_chosen = |kernel: &&Kernel| {
            kernel.candidate().is_some_and(|own| {
                own.gemm == candidate.gemm
                    && (candidate.tile.is_none() || candidate.tile == own.tile)
            })
        };
        let fused = || bundle.kernels().iter().find(is_chosen).map(Multiplier::Fused);
        let multiplier = match candidate.gemm {
            GpuPath::FusedInt8 | GpuPath::FusedFp8 => fused().ok_or_else(unsupported)?,
            GpuPath::BlasInt8 | GpuPath::LtFp8 => Multiplier::Library,
            GpuPath::Naive => Multiplier::Naive,
            GpuPath::Auto | GpuPath::VulkanInt8 | GpuPath::Wgpu => return Err(unsupported()),
        };
        let encoding = match candidate.gemm {
            GpuPath::FusedFp8 | GpuPath::LtFp8 => bundle.fp8().ok_or_else(unsupported)?,
            _ => Encoding::Int8,
        };
        Ok(Self { bundle, multiplier, encoding, multiprocessors })
    }

    pub(super) fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    pub(super) fn is_fused(&self) -> bool {
        matches!(self.multiplier, Multiplier::Fused(_))
    }

    pub(super) fn needs_library(&self) -> bool {
        matches!(self.multiplier, Multiplier::Library)
    }

    /// Whether stored sums are FP32. Our own kernels store integers whatever they multiply.
    pub(super) fn has_float_sums(&self) -> bool {
        self.needs_library() && self.encoding != Encoding::Int8
    }

    /// The sums of one row that must fit in memory at once.
    pub(super) fn stored_sums(&self, profile: Profile) -> usize {
        let stored = profile.layers().filter(|layer| layer.shift.is_none() || !self.is_fused());
        stored.map(|layer| layer.outputs).max().unwrap_or(0)
    }

    /// Scratch memory for one lane.
    pub(super) fn scratch_bytes(&self) -> usize {
        let Multiplier::Fused(kernel) = self.multiplier else { return 0 };
        kernel.scratch_bytes * kernel.tiles_in_wave(self.multiprocessors) * kernel.cluster
    }

    /// The fewest rows whose hidden layers are whole waves of tiles. With any other multiple of
    /// the granule, some multiprocessors idle through a layer's last wave.
    pub(super) fn rows_in_whole_waves(&self) -> usize {
        // The libraries' largest tiles are this size, and take a multiprocessor each.
        let mut results_in_tile = 128 * 256;
        let mut tiles_in_wave = self.multiprocessors as usize;
        if let Multiplier::Fused(kernel) = self.multiplier {
            results_in_tile = kernel.tile_rows() * kernel.tile_outputs();
            tiles_in_wave = kernel.tiles_in_wave(self.multiprocessors);
        }
        let tiles_in_granule = GRANULE * Profile::V01.hidden as usize / results_in_tile;
        let is_whole =
            |granules: &usize| (granules * tiles_in_granule).is_multiple_of(tiles_in_wave);
        // As many granules as a wave has tiles always make whole waves.
        let granules = (1..tiles_in_wave).find(is_whole).unwrap_or(tiles_in_wave);
        GRANULE * granules
    }

    /// The kernels that it may launch.
    pub(super) fn kernels(&self) -> impl Iterator<Item = &'static Kernel> {
        let is_used = |kernel: &&Kernel| match (kernel.function.as_str(), self.multiplier) {
            ("inputs" | "digests", _) => true,
            ("requant", _) => !self.is_fused(),
            ("naive", multiplier) => matches!(multiplier, Multiplier::Naive),
            (_, Multiplier::Fused(chosen)) => {
                let is_outer_layer = kernel.shape.is_none() && kernel.fp8 == chosen.fp8;
                is_outer_layer || std::ptr::eq(*kernel, chosen)
            }
            (_, Multiplier::Library | Multiplier::Naive) => false,
        };
        self.bundle.kernels().iter().filter(is_used)
    }

    fn none_fits(&self, function: &str) -> Error {
        Error::Device(format!("no {function} kernel for {} fits this layer", self.bundle.arch))
    }

    fn kernel(&self, function: &str, fits: impl Fn(&Kernel) -> bool) -> Result<&'static Kernel> {
        let found = self.kernels().find(|kernel| kernel.function == function && fits(kernel));
        found.ok_or_else(|| self.none_fits(function))
    }

    /// The kernel that multiplies a layer, unless a library does.
    pub(super) fn multiplier_of(&self, layer: LayerShape) -> Result<Option<&'static Kernel>> {
        let chosen = match self.multiplier {
            Multiplier::Library => return Ok(None),
            Multiplier::Naive => {
                return self.kernel("naive", |kernel| kernel.fits(layer)).map(Some);
            }
            Multiplier::Fused(chosen) => chosen,
        };
        // A layer that is one step deep has nothing to pipeline, and wants small blocks.
        if layer.shift.is_some() && chosen.fits(layer) && layer.inputs > chosen.tile_inputs() {
            return Ok(Some(chosen));
        }
        let is_last = layer.shift.is_none();
        let function = if is_last { "product" } else { "fused" };
        let suits = |kernel: &&Kernel| {
            let is_its_kind = if is_last { kernel.is_product() } else { kernel.is_fused() };
            is_its_kind && kernel.shape.is_none() && kernel.fits(layer)
        };
        self.kernels().find(suits).map(Some).ok_or_else(|| self.none_fits(function))
    }

    /// A layer's weights as they must lie on the device.
    pub(super) fn arrange<'a>(
        &self,
        layer: LayerShape,
        weights: &'a [u8],
    ) -> Result<Cow<'a, [u8]>> {
        let kernel = self.multiplier_of(layer)?;
        Ok(kernel.map_or(weights.into(), |kernel| kernel.arrange(weights, layer.inputs)))
    }

    /// The steps of one layer, each with the name of its stage.
    pub(super) fn layer(
        &self,
        rows: usize,
        shape: LayerShape,
        buffers: LayerBuffers,
    ) -> Result<Vec<(&'static str, Step)>> {
        let LayerShape { inputs, outputs, shift } = shape;
        let named = [
            ("x", Argument::Buffer(buffers.x)),
            ("w", Argument::Buffer(buffers.w)),
            ("sums", Argument::Buffer(buffers.sums)),
            ("table", Argument::Buffer(buffers.table)),
            ("out", Argument::Buffer(buffers.out)),
            ("scratch", Argument::Buffer(buffers.scratch)),
            ("rows", int(rows)),
            ("outputs", int(outputs)),
            ("inputs", int(inputs)),
            ("shift", int(shift.unwrap_or(0) as usize)),
            ("floats", int(self.has_float_sums().into())),
        ];
        let product = match self.multiplier_of(shape)? {
            Some(kernel) => {
                let mut tiles = (rows / kernel.tile_rows()) * (outputs / kernel.tile_outputs());
                if kernel.resident {
                    tiles = tiles.min(kernel.tiles_in_wave(self.multiprocessors));
                }
                launch(kernel, tiles * kernel.cluster, &named)?
            }
            // Row-major `sums = x wᵀ` is column-major `sumsᵀ = w xᵀ`. Read as column-major, the
            // bytes of `w` are `wᵀ` and those of `x` are `xᵀ`: so the first is transposed and the
            // second is not, the one form that int8 and FP8 tensor cores take.
            None => Step::Matmul(Matmul {
                encoding: self.encoding,
                m: outputs as i32,
                n: rows as i32,
                k: inputs as i32,
                a: Matrix { address: buffers.w, transposed: true, stride: inputs as i32 },
                b: Matrix { address: buffers.x, transposed: false, stride: inputs as i32 },
                c: buffers.sums,
                c_stride: outputs as i32,
            }),
        };
        let mut steps = vec![("gemm", product)];
        if shift.is_some() && !self.is_fused() {
            let kernel = self
                .kernel("requant", |kernel| (rows * outputs).is_multiple_of(kernel.tile_rows()))?;
            steps.push(("requant", launch(kernel, rows * outputs / kernel.tile_rows(), &named)?));
        }
        Ok(steps)
    }

    /// The steps of a batch of `rows`, whose nonces are at `offsets` from the header's first.
    pub(super) fn batch(
        &self,
        rows: usize,
        offsets: Address,
        shared: &SharedBuffers,
        lane: &LaneBuffers,
    ) -> Result<Vec<(&'static str, Step)>> {
        let named = [
            ("batch", Argument::Buffer(lane.header)),
            ("offsets", Argument::Buffer(offsets)),
            ("codes", Argument::Buffer(shared.codes)),
            ("x", Argument::Buffer(lane.operands[0])),
            ("sums", Argument::Buffer(lane.sums)),
            ("winners", Argument::Buffer(lane.winners)),
            ("outputs", int(shared.profile.d_out as usize)),
            ("floats", int(self.has_float_sums().into())),
        ];
        let hash = |function: &'static str| {
            let kernel = self.kernel(function, |kernel| rows.is_multiple_of(kernel.tile_rows()))?;
            Ok::<_, Error>((function, launch(kernel, rows / kernel.tile_rows(), &named)?))
        };
        let mut steps = vec![hash("inputs")?];
        for (index, (shape, &w)) in shared.profile.layers().zip(&shared.weights).enumerate() {
            let x = lane.operands[index % 2];
            let out = lane.operands[(index + 1) % 2];
            let buffers = LayerBuffers {
                x,
                w,
                sums: lane.sums,
                table: shared.table,
                out,
                scratch: lane.scratch,
            };
            steps.extend(self.layer(rows, shape, buffers)?);
        }
        steps.push(hash("digests")?);
        Ok(steps)
    }
}
