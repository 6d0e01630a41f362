//! Whole attempts on a Vulkan device: the buffers of a batch, and its passes in order.

use std::{rc::Rc, time::Instant};

use zpu_pow::{LayerShape, Profile};

use super::{
    adapter::Adapter,
    buffer::{Buffer, HostBuffer},
    device::{Device, PARAMETERS, SubmissionId},
    hashing::{self, DIGESTS, INPUTS, WORKGROUP_ROWS},
    layer::{Layer, LayerBuffers, Multiplier},
    shader::Pass,
    tiling::TALLEST_TILE,
};
use crate::{
    engine::{Candidate, Progress, Stage, Status, stress::Stored},
    error::{Error, Result},
    gpu::{
        encoding::{Encoding, Factors},
        headroom::MemoryNeed,
        pipeline::{
            Batch, COUNT_BYTES, HEADER_BYTES, LANES, Nonces, Pipeline, nonce_bytes, not_loaded,
            records_length, winners_bytes,
        },
    },
    settings::MiningSettings,
};

/// 4,096 of the usual tiles a layer, which fills any card many times over.
const USUAL_BATCH: usize = 16_384;

/// Every Vulkan device can bind 128 MiB, which is the operands of this many rows, and dispatch
/// 65,535 workgroups each way. A layer is then 0.55 TMAC, so that a card of 0.3 TMAC/s still ends
/// each submission before Windows resets it, after 2 s.
const LARGEST_BATCH: usize = 32_768;

/// This many records are copied back with the count of winners, and any more take a second copy.
/// Copying the whole buffer each time would be too slow over a rig's risers.
const EXPECTED_WINNERS: usize = 256;

struct Lane {
    header: Rc<Buffer>,
    listed: Rc<Buffer>,
    winners: Rc<Buffer>,
    readback: HostBuffer,
    inputs: Pass,
    digests: Pass,
}

/// The lanes take turns on one queue, so they share the layers and their buffers.
struct Loaded {
    profile: Profile,
    weights: Vec<Rc<Buffer>>,
    layers: Vec<Layer>,
    lanes: Vec<Lane>,
}

impl Loaded {
    /// Queues a batch. `on_pass` is given each pass's stage and submission as it is queued.
    fn run(
        &self,
        lane: usize,
        batch: &Batch,
        mut on_pass: impl FnMut(&str, SubmissionId) -> Result<()>,
    ) -> Result<()> {
        let lane = &self.lanes[lane];
        lane.header.update(&batch.header())?;
        if let Nonces::Listed(nonces) = batch.nonces {
            lane.listed.update(&nonce_bytes(nonces.iter().copied()))?;
        }
        let grid = [batch.len().div_ceil(WORKGROUP_ROWS) as u32, 1];
        on_pass("inputs", lane.inputs.run(grid, [0; PARAMETERS])?)?;
        for layer in &self.layers {
            on_pass("gemm", layer.run(batch.len())?)?;
        }
        on_pass("digests", lane.digests.run(grid, [0; PARAMETERS])?)
    }
}

pub(crate) struct VulkanPipeline {
    device: Rc<Device>,
    multiplier: Multiplier,
    /// For the layers that `multiplier` is too wide for.
    narrow: Multiplier,
    granule: usize,
    capacity: usize,
    loaded: Option<Loaded>,
}

impl VulkanPipeline {
    /// Picks the largest batch that leaves the headroom, waiting for memory if none does.
    pub(crate) fn new(
        ordinal: usize,
        candidate: &Candidate,
        settings: &MiningSettings,
        progress: Progress,
    ) -> Result<Self> {
        let adapter = Adapter::nth(ordinal)?;
        let shapes = adapter.shapes()?.map_err(Error::Device)?;
        let shape = shapes
            .iter()
            .find(|shape| candidate.tile.as_ref() == Some(&shape.name))
            .ok_or_else(|| Error::Device(format!("its Vulkan driver cannot run {candidate}")))?;

        let wanted = settings.batch.unwrap_or(USUAL_BATCH);
        if wanted > LARGEST_BATCH {
            let message = format!("batches are {LARGEST_BATCH} attempts, the most on vulkan-int8");
            progress(Status::note(message));
        }
        // A card takes as long over part of a tile as over a whole one. A software adapter takes
        // seconds over a tile, so its batches may be smaller.
        let granule = if adapter.is_software() { WORKGROUP_ROWS } else { TALLEST_TILE };
        let need = MemoryNeed::of_one_queue(wanted.min(LARGEST_BATCH), granule);
        let capacity = need.fit_batch_in(|| adapter.memory(), settings, progress)?;

        // The device is given up a little before the pool would give up on this worker, whose
        // message could name no cause.
        let device = Rc::new(Device::open(adapter, settings.reply_timeout() * 3 / 4)?);
        progress(Status::starting(format!("compiling {candidate}")));
        Ok(Self {
            multiplier: Multiplier::new(&device, shape.tiling)?,
            narrow: Multiplier::new(&device, shape.narrow)?,
            device,
            granule,
            capacity,
            loaded: None,
        })
    }

    fn multiplier_of(&self, shape: LayerShape) -> &Multiplier {
        if self.multiplier.suits(shape) { &self.multiplier } else { &self.narrow }
    }

    fn lay_out(&self, profile: Profile) -> Result<Loaded> {
        let device = &self.device;
        let rows = self.capacity.next_multiple_of(TALLEST_TILE);
        // Each layer reads one and writes the other. The last writes its sums there too.
        let width = profile.hidden.max(4 * profile.d_out) as usize;
        let operands = [Buffer::new(device, rows * width)?, Buffer::new(device, rows * width)?];
        let mut weights = Vec::new();
        let mut layers = Vec::new();
        for (index, shape) in profile.layers().enumerate() {
            let w = Buffer::new(device, shape.outputs * shape.inputs)?;
            let results = &operands[(index + 1) % 2];
            let buffers = LayerBuffers {
                x: &operands[index % 2],
                w: &w,
                operands: results,
                sums: shape.shift.is_none().then_some(results),
            };
            layers.push(self.multiplier_of(shape).bind(shape, &buffers)?);
            weights.push(w);
        }

        let inputs = hashing::compile(device, INPUTS, profile)?;
        let digests = hashing::compile(device, DIGESTS, profile)?;
        let sums = &operands[layers.len() % 2];
        let lane = |_| {
            let header = Buffer::new(device, HEADER_BYTES)?;
            let listed = Buffer::new(device, rows * 8)?;
            let winners = Buffer::new(device, winners_bytes(rows))?;
            Ok(Lane {
                inputs: Pass::new(&inputs, &[&header, &listed, &operands[0], &winners])?,
                digests: Pass::new(&digests, &[&header, &listed, sums, &winners])?,
                readback: HostBuffer::new(device, winners_bytes(rows))?,
                header,
                listed,
                winners,
            })
        };
        let lanes = (0..LANES).map(lane).collect::<Result<_>>()?;
        Ok(Loaded { profile, weights, layers, lanes })
    }
}

impl Pipeline for VulkanPipeline {
    fn encoding(&self) -> Encoding {
        Encoding::Int8
    }

    fn granule(&self) -> usize {
        self.granule
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn needs_soak(&self) -> bool {
        true
    }

    fn load(&mut self, profile: Profile, weights: &[Vec<u8>]) -> Result<()> {
        let loaded = match self.loaded.take().filter(|loaded| loaded.profile == profile) {
            Some(loaded) => loaded,
            None => self.lay_out(profile)?,
        };
        for (buffer, layer) in loaded.weights.iter().zip(weights) {
            buffer.upload(layer)?;
        }
        self.loaded = Some(loaded);
        Ok(())
    }

    fn submit(&mut self, lane: usize, batch: &Batch) -> Result<()> {
        let loaded = self.loaded.as_mut().ok_or_else(not_loaded)?;
        loaded.run(lane, batch, |_, _| Ok(()))?;
        let expected = match batch.nonces {
            Nonces::Search { count, .. } => count.min(EXPECTED_WINNERS),
            Nonces::Listed(nonces) => nonces.len(),
        };
        let lane = &mut loaded.lanes[lane];
        lane.readback.request(&lane.winners, winners_bytes(expected))
    }

    fn collect(&mut self, lane: usize) -> Result<Vec<u8>> {
        let lane = &mut self.loaded.as_mut().ok_or_else(not_loaded)?.lanes[lane];
        let Some((count, records)) = lane.readback.receive()?.split_first_chunk() else {
            return Ok(Vec::new());
        };
        let length = records_length(*count, self.capacity)?;
        if let Some(records) = records.get(..length) {
            return Ok(records.into());
        }
        lane.readback.request(&lane.winners, COUNT_BYTES + length)?;
        Ok(lane.readback.receive()?[COUNT_BYTES..].into())
    }

    fn product(&mut self, factors: &Factors, shape: LayerShape) -> Result<Vec<Stored>> {
        // Its buffers take the place of a batch's, within the same headroom.
        self.loaded = None;
        self.multiplier_of(shape).product(factors, shape)
    }

    fn time_steps(&mut self, batch: &Batch) -> Result<Vec<Stage>> {
        let loaded = self.loaded.as_ref().ok_or_else(not_loaded)?;
        let mut stages = Vec::new();
        let mut began = Instant::now();
        loaded.run(0, batch, |name, id| {
            self.device.wait(id)?;
            let seconds = began.elapsed().as_secs_f64();
            stages.push(Stage { name: name.into(), rows: batch.len(), seconds });
            began = Instant::now();
            Ok(())
        })?;
        Ok(stages)
    }
}
