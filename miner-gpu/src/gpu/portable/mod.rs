//! The `wgpu` path: compute shaders for Metal, Vulkan and DX12.

mod adapters;
mod context;
#[cfg(test)]
mod tests;

use std::time::Instant;

#[cfg(test)]
pub(super) use adapters::describe;
pub(super) use adapters::list;
use context::{Context, CopyBack, Dispatch, Pass};
use wgpu::Buffer;
use zpu_pow::{LayerShape, Profile};

use super::{
    encoding::{Encoding, Factors},
    headroom::{Memory, MemoryNeed},
    pipeline::{
        Batch, COUNT_BYTES, HEADER_BYTES, LANES, Nonces, Pipeline, nonce_bytes, not_loaded,
        records_length, winners_bytes, word_bytes,
    },
};
use crate::{
    engine::{Progress, Stage, stress::Stored},
    error::Result,
    settings::MiningSettings,
};

const LAYER: &str = include_str!("layer.wgsl");
pub(super) const ATTEMPT: &str =
    concat!(include_str!("primitives.wgsl"), include_str!("attempt.wgsl"));

/// The rows that a workgroup of any shader takes, and the outputs that one of a layer takes.
const GRANULE: usize = 32;
const TILE_OUTPUTS: usize = 64;

/// With the weights, about 120 MB.
const DEFAULT_BATCH: usize = 8192;

struct Lane {
    header: Buffer,
    listed: Buffer,
    winners: Buffer,
    readback: Buffer,
    inputs: Pass,
    digests: Pass,
    running: Option<wgpu::SubmissionIndex>,
}

/// The lanes take turns on one queue, so they share the layers and their buffers.
struct Loaded {
    profile: Profile,
    weights: Vec<Buffer>,
    layers: Vec<Pass>,
    lanes: Vec<Lane>,
}

impl Loaded {
    /// Writes what describes a batch, and returns its passes, each with the name of its stage.
    fn stage(
        &self,
        context: &Context,
        lane: usize,
        batch: &Batch,
    ) -> Vec<(&'static str, Dispatch<'_>)> {
        let lane = &self.lanes[lane];
        let groups = batch.len().div_ceil(GRANULE);
        context.queue.write_buffer(&lane.header, 0, &batch.header());
        if let Nonces::Listed(nonces) = batch.nonces {
            context.queue.write_buffer(&lane.listed, 0, &nonce_bytes(nonces.iter().copied()));
        }
        let mut passes = vec![("inputs", Dispatch { pass: &lane.inputs, across: groups, down: 1 })];
        for (pass, shape) in self.layers.iter().zip(self.profile.layers()) {
            let across = shape.outputs / TILE_OUTPUTS;
            passes.push(("gemm", Dispatch { pass, across, down: groups }));
        }
        passes.push(("digests", Dispatch { pass: &lane.digests, across: groups, down: 1 }));
        passes
    }
}

pub(super) struct PortablePipeline {
    context: Context,
    layer: wgpu::ComputePipeline,
    table: Buffer,
    capacity: usize,
    loaded: Option<Loaded>,
}

/// The buffers that one layer reads and writes.
struct LayerBuffers<'a> {
    x: &'a Buffer,
    w: &'a Buffer,
    out: &'a Buffer,
}

impl PortablePipeline {
    /// With a way to read the device's `memory`, the batch is one that leaves the headroom.
    pub(super) fn new(
        adapter: usize,
        memory: Option<impl Fn() -> Result<Memory>>,
        settings: &MiningSettings,
        progress: Progress,
    ) -> Result<Self> {
        let context = Context::open(adapter)?;
        let rows_in_buffer = (context.largest_buffer() / u64::from(Profile::V01.hidden)) as usize;
        let fits = rows_in_buffer - rows_in_buffer % GRANULE;
        let need =
            MemoryNeed::of_one_queue(settings.batch.unwrap_or(DEFAULT_BATCH).min(fits), GRANULE);
        let capacity = match memory {
            Some(memory) => need.fit_batch_in(memory, settings, progress)?,
            None => need.wanted,
        };
        let layer = context.compile(LAYER, "main", &[]);
        let entries: Vec<u32> = Encoding::Int8.requant_table().into_iter().map(u32::from).collect();
        let table = context.constant(&word_bytes(&entries));
        context.check()?;
        Ok(Self { context, layer, table, capacity, loaded: None })
    }

    fn bind_layer(&self, shape: LayerShape, buffers: LayerBuffers) -> Pass {
        let LayerBuffers { x, w, out } = buffers;
        let words = [
            shape.outputs as u32,
            shape.inputs as u32 / 16,
            shape.shift.unwrap_or(0),
            shape.shift.is_none().into(),
        ];
        self.context.bind(
            &self.layer,
            &[&self.context.constant(&word_bytes(&words)), x, w, &self.table, out],
        )
    }

    fn lay_out(&self, profile: Profile) -> Loaded {
        let context = &self.context;
        let rows = self.capacity;
        // Each layer reads one and writes the other. The last writes its sums there too.
        let width = profile.hidden.max(4 * profile.d_out) as usize;
        let operands = [context.buffer(rows * width), context.buffer(rows * width)];
        let weights: Vec<_> =
            profile.layers().map(|shape| context.buffer(shape.outputs * shape.inputs)).collect();
        let mut layers = Vec::new();
        for (index, shape) in profile.layers().enumerate() {
            let buffers = LayerBuffers {
                x: &operands[index % 2],
                w: &weights[index],
                out: &operands[(index + 1) % 2],
            };
            layers.push(self.bind_layer(shape, buffers));
        }
        let constants = [("outputs", f64::from(profile.d_out))];
        let inputs = context.compile(ATTEMPT, "inputs", &constants);
        let digests = context.compile(ATTEMPT, "digests", &constants);
        let lane = |_| {
            let header = context.buffer(HEADER_BYTES);
            let listed = context.buffer(rows * 8);
            let winners = context.buffer(winners_bytes(rows));
            Lane {
                inputs: context.bind(&inputs, &[&header, &listed, &operands[0], &winners]),
                digests: context
                    .bind(&digests, &[&header, &listed, &operands[layers.len() % 2], &winners]),
                readback: context.readback(winners_bytes(rows)),
                header,
                listed,
                winners,
                running: None,
            }
        };
        Loaded { profile, lanes: (0..LANES).map(lane).collect(), weights, layers }
    }
}

impl Pipeline for PortablePipeline {
    fn encoding(&self) -> Encoding {
        Encoding::Int8
    }

    fn granule(&self) -> usize {
        GRANULE
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn load(&mut self, profile: Profile, weights: &[Vec<u8>]) -> Result<()> {
        let kept = self.loaded.take().filter(|loaded| loaded.profile == profile);
        let loaded = kept.unwrap_or_else(|| self.lay_out(profile));
        for (buffer, layer) in loaded.weights.iter().zip(weights) {
            self.context.queue.write_buffer(buffer, 0, layer);
        }
        self.loaded = Some(loaded);
        self.context.wait(self.context.submit(&[], None)?)
    }

    fn submit(&mut self, lane: usize, batch: &Batch) -> Result<()> {
        let loaded = self.loaded.as_mut().ok_or_else(not_loaded)?;
        let passes: Vec<_> =
            loaded.stage(&self.context, lane, batch).into_iter().map(|(_, pass)| pass).collect();
        // The number of winners is not known yet, so a record is copied for every row. That is 36
        // bytes, beside the row's 4,096 operands.
        let copy = CopyBack {
            from: &loaded.lanes[lane].winners,
            to: &loaded.lanes[lane].readback,
            bytes: winners_bytes(batch.len()),
        };
        loaded.lanes[lane].running = Some(self.context.submit(&passes, Some(copy))?);
        Ok(())
    }

    fn collect(&mut self, lane: usize) -> Result<Vec<u8>> {
        let lane = &mut self.loaded.as_mut().ok_or_else(not_loaded)?.lanes[lane];
        let Some(submission) = lane.running.take() else { return Ok(Vec::new()) };
        self.context.read(submission, &lane.readback, |bytes| {
            let count = [bytes[0], bytes[1], bytes[2], bytes[3]];
            Ok(bytes[COUNT_BYTES..][..records_length(count, self.capacity)?].into())
        })
    }

    fn product(&mut self, factors: &Factors, shape: LayerShape) -> Result<Vec<Stored>> {
        // Its buffers take the place of a batch's, within the same headroom.
        self.loaded = None;
        // One shader does every layer, and whether it keeps its sums changes only what it stores.
        let context = &self.context;
        let rows = factors.x.len() / shape.inputs;
        let length = 4 * rows * shape.outputs;
        let out = context.buffer(length);
        let readback = context.readback(length);
        let x = context.constant(&factors.x);
        let w = context.constant(&factors.w);
        let last = LayerShape { shift: None, ..shape };
        let pass = self.bind_layer(last, LayerBuffers { x: &x, w: &w, out: &out });
        let dispatch =
            Dispatch { pass: &pass, across: shape.outputs / TILE_OUTPUTS, down: rows / GRANULE };
        let copy = CopyBack { from: &out, to: &readback, bytes: length };
        let submission = context.submit(&[dispatch], Some(copy))?;
        context.read(submission, &readback, |bytes| Ok(vec![Stored::integers(bytes)]))
    }

    fn time_steps(&mut self, batch: &Batch) -> Result<Vec<Stage>> {
        let passes = self.loaded.as_ref().ok_or_else(not_loaded)?.stage(&self.context, 0, batch);
        let time = |(name, pass): (&str, _)| {
            let began = Instant::now();
            self.context.wait(self.context.submit(&[pass], None)?)?;
            Ok(Stage {
                name: name.into(),
                rows: batch.len(),
                seconds: began.elapsed().as_secs_f64(),
            })
        };
        passes.into_iter().map(time).collect()
    }
}
