//! The host's side of `layer.comp`: one layer's product on cooperative matrices.

use std::rc::Rc;

use zpu_pow::LayerShape;

use super::{
    buffer::Buffer,
    device::{Device, SubmissionId},
    shader::{Pass, Shader, Source},
    tiling::{TALLEST_TILE, Tile, Tiling},
};
use crate::{
    engine::stress::Stored,
    error::Result,
    gpu::{
        encoding::{Encoding, Factors},
        pipeline::word_bytes,
    },
};

/// What `scripts/check-shaders --write` makes of `layer.comp`.
pub(crate) const SPIRV: &[u8] = include_bytes!("layer.spv");

pub(super) fn words(spirv: &[u8]) -> Vec<u32> {
    spirv.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The buffers of one layer. All but `w` have room for whole tiles of rows.
pub(super) struct LayerBuffers<'a> {
    pub x: &'a Rc<Buffer>,
    pub w: &'a Rc<Buffer>,
    /// A layer writes operands if it has a shift.
    pub operands: &'a Rc<Buffer>,
    pub sums: Option<&'a Rc<Buffer>>,
}

/// The shader, compiled for one tiling.
pub(super) struct Multiplier {
    device: Rc<Device>,
    shader: Rc<Shader>,
    table: Rc<Buffer>,
    tile: Tile,
}

impl Multiplier {
    pub(super) fn new(device: &Rc<Device>, tiling: Tiling) -> Result<Self> {
        let source = Source {
            spirv: &words(SPIRV),
            entry: c"main",
            constants: &tiling.constants(),
            subgroup_size: Some(tiling.subgroup_size),
        };
        Self::from_source(device, &source, tiling.tile)
    }

    pub(super) fn from_source(device: &Rc<Device>, source: &Source, tile: Tile) -> Result<Self> {
        let entries: Vec<u32> = Encoding::Int8.requant_table().into_iter().map(u32::from).collect();
        Ok(Self {
            device: device.clone(),
            shader: Shader::compile(device, source)?,
            table: Buffer::holding(device, &word_bytes(&entries))?,
            tile,
        })
    }

    pub(super) fn suits(&self, shape: LayerShape) -> bool {
        shape.outputs.is_multiple_of(self.tile.outputs as usize)
    }

    pub(super) fn bind(&self, shape: LayerShape, buffers: &LayerBuffers) -> Result<Layer> {
        // Every binding must name a buffer, also one that is not written.
        let sums = buffers.sums.unwrap_or(buffers.operands);
        let bound = [buffers.x, buffers.w, &self.table, buffers.operands, sums];
        Ok(Layer {
            pass: Pass::new(&self.shader, &bound)?,
            shape,
            tile: self.tile,
            writes_sums: buffers.sums.is_some(),
        })
    }

    /// One product by itself: its sums, and the operands that the same run makes of them.
    pub(super) fn product(&self, factors: &Factors, shape: LayerShape) -> Result<Vec<Stored>> {
        let Factors { x, w } = factors;
        let rows = x.len() / shape.inputs;
        let room = rows.next_multiple_of(TALLEST_TILE);
        let inputs = Buffer::new(&self.device, room * shape.inputs)?;
        inputs.upload(x)?;
        let weights = Buffer::holding(&self.device, w)?;
        let operands = Buffer::new(&self.device, room * shape.outputs)?;
        let sums = Buffer::new(&self.device, 4 * room * shape.outputs)?;
        let buffers =
            LayerBuffers { x: &inputs, w: &weights, operands: &operands, sums: Some(&sums) };
        let layer = self.bind(shape, &buffers)?;
        layer.run(rows)?;

        let results = rows * shape.outputs;
        let mut stored = vec![Stored::integers(&sums.download(4 * results)?)];
        if let Some(shift) = shape.shift {
            let bytes = operands.download(results)?;
            stored.push(Stored::Bytes { shift, table: Encoding::Int8.requant_table(), bytes });
        }
        Ok(stored)
    }
}

/// A layer with its buffers bound.
pub(super) struct Layer {
    pass: Pass,
    shape: LayerShape,
    tile: Tile,
    writes_sums: bool,
}

impl Layer {
    /// Queues it for the first rows of its buffers.
    pub(super) fn run(&self, rows: usize) -> Result<SubmissionId> {
        let rows = rows as u32;
        let outputs = self.shape.outputs as u32;
        let grid = [outputs / self.tile.outputs, rows.div_ceil(self.tile.rows)];
        let parameters = [
            rows,
            self.shape.inputs as u32,
            outputs,
            self.shape.shift.unwrap_or(0),
            self.shape.shift.is_some().into(),
            self.writes_sums.into(),
        ];
        self.pass.run(grid, parameters)
    }
}
