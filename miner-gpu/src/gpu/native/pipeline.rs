//! Runs batches on a CUDA or HIP device: it allocates their buffers, and launches the plan's steps
//! or replays them as a graph.

use std::time::Instant;

use zpu_pow::{LayerShape, Profile};

use super::{
    bundles::Bundle,
    device::{Address, Device, Step},
    plan::{GRANULE, LaneBuffers, Plan, SharedBuffers},
};
use crate::{
    engine::{Candidate, Progress, Stage, Status, stress::Stored},
    error::Result,
    gpu::{
        encoding::{Encoding, Factors},
        headroom::{self, MemoryNeed},
        pipeline::{
            Batch, BatchSteps, COUNT_BYTES, HEADER_BYTES, LANES, Nonces, Pipeline, RECORD_BYTES,
            Repeats, Streams, nonce_bytes, not_loaded, records_length, winners_bytes,
        },
    },
    settings::{MAX_BATCH, MiningSettings},
    size::ByteSize,
};

/// Large enough to fill the biggest GPU many times over, at about 3 ms a batch on an H100. The
/// batch is the whole number of waves that is nearest to it.
const USUAL_BATCH: usize = 32_768;

/// How a lane runs a full batch. Shorter ones are always launched step by step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Graph {
    /// The first is launched step by step too: libraries set themselves up on first use, which
    /// cannot be recorded.
    Cold,
    /// One has run, so the next is recorded.
    Warm,
    /// Each is a replay of the lane's graph.
    Recorded,
    /// The device cannot record one, so each is launched step by step.
    Refused,
}

struct Lane {
    buffers: LaneBuffers,
    graph: Graph,
}

struct Loaded {
    shared: SharedBuffers,
    lanes: Vec<Lane>,
}

pub(crate) struct NativePipeline {
    pub(super) device: Box<dyn Device>,
    pub(super) plan: Plan,
    capacity: usize,
    pub(super) headroom: ByteSize,
    loaded: Option<Loaded>,
    allocations: Vec<Address>,
}

impl NativePipeline {
    /// Picks the largest batch that leaves the headroom, waiting for memory if none does.
    pub(crate) fn new(
        mut device: Box<dyn Device>,
        bundle: &'static Bundle,
        candidate: &Candidate,
        settings: &MiningSettings,
        progress: Progress,
    ) -> Result<Self> {
        let plan = Plan::new(bundle, candidate, device.multiprocessors())?;
        if bundle.is_ptx() {
            // Left to a kernel's first launch, the driver's compiling would look like a hang.
            let count = plan.kernels().count();
            for (number, kernel) in (1..).zip(plan.kernels()) {
                let note = format!("compiling kernel {number} of {count} for this card");
                progress(Status::starting(note));
                device.load(kernel)?;
            }
        }
        if plan.needs_library() {
            device.open_library(plan.encoding, progress)?;
        }
        // The production profile is the largest. A row has two rows of operands, its stored sums, a
        // record, and two 8-byte nonce offsets.
        let profile = Profile::V01;
        let row = 2 * profile.hidden as usize + 4 * plan.stored_sums(profile) + RECORD_BYTES + 16;
        let waves = plan.rows_in_whole_waves();
        let nearest_multiple = (USUAL_BATCH + waves / 2) / waves;
        let usual = (nearest_multiple.max(1) * waves).min(MAX_BATCH);
        let need = MemoryNeed {
            fixed: profile.macs_per_attempt() + headroom::SLACK,
            per_row: (LANES * row) as u64,
            steps: BatchSteps { granule: GRANULE, whole_waves: waves },
            wanted: settings.batch.unwrap_or(usual).next_multiple_of(GRANULE),
        };
        let capacity = need.fit_batch(
            settings.headroom(),
            || device.free_memory(),
            std::thread::sleep,
            progress,
        )?;
        Ok(Self {
            device,
            plan,
            capacity,
            headroom: settings.headroom(),
            loaded: None,
            allocations: Vec::new(),
        })
    }

    /// The memory stays until [`Self::unload`].
    pub(super) fn allocate(&mut self, bytes: usize) -> Result<Address> {
        if bytes == 0 {
            return Ok(Address::NULL);
        }
        let address = self.device.allocate(bytes)?;
        self.allocations.push(address);
        Ok(address)
    }

    /// Allocates a buffer that holds these bytes.
    pub(super) fn constant(&mut self, bytes: &[u8]) -> Result<Address> {
        let address = self.allocate(bytes.len())?;
        self.device.upload(0, address, bytes)?;
        Ok(address)
    }

    pub(super) fn unload(&mut self) {
        self.loaded = None;
        for address in self.allocations.drain(..) {
            self.device.release(address);
        }
    }

    /// Allocates every buffer of a profile, in place of whatever was loaded.
    fn lay_out(&mut self, profile: Profile) -> Result<Loaded> {
        self.unload();
        let rows = self.capacity;
        let encoding = self.plan.encoding;
        let shared = SharedBuffers {
            profile,
            weights: profile
                .layers()
                .map(|layer| self.allocate(layer.outputs * layer.inputs))
                .collect::<Result<_>>()?,
            codes: self.constant(&encoding.input_codes())?,
            table: self.constant(&encoding.requant_table())?,
            search_offsets: self.constant(&nonce_bytes(0..rows as u64))?,
        };
        let operands = rows * profile.hidden as usize;
        let lane = |_| {
            let buffers = LaneBuffers {
                header: self.allocate(HEADER_BYTES)?,
                operands: [self.allocate(operands)?, self.allocate(operands)?],
                sums: self.allocate(rows * self.plan.stored_sums(profile) * 4)?,
                winners: self.allocate(winners_bytes(rows))?,
                listed: self.allocate(rows * 8)?,
                scratch: self.allocate(self.plan.scratch_bytes())?,
            };
            Ok(Lane { buffers, graph: Graph::Cold })
        };
        Ok(Loaded { shared, lanes: (0..LANES).map(lane).collect::<Result<_>>()? })
    }

    /// Uploads what describes a batch, and returns its steps.
    fn stage(&mut self, lane: usize, batch: &Batch) -> Result<Vec<(&'static str, Step)>> {
        let Loaded { shared, lanes } = self.loaded.as_ref().ok_or_else(not_loaded)?;
        let buffers = &lanes[lane].buffers;
        let rows = batch.len().next_multiple_of(GRANULE);
        self.device.upload(lane, buffers.header, &batch.header())?;
        let offsets = match batch.nonces {
            Nonces::Search { .. } => shared.search_offsets,
            Nonces::Listed(nonces) => {
                let padded = nonces.iter().copied().chain(std::iter::repeat(0)).take(rows);
                self.device.upload(lane, buffers.listed, &nonce_bytes(padded))?;
                buffers.listed
            }
        };
        self.plan.batch(rows, offsets, shared, buffers)
    }
}

impl Pipeline for NativePipeline {
    fn encoding(&self) -> Encoding {
        self.plan.encoding
    }

    fn granule(&self) -> usize {
        GRANULE
    }

    fn streams(&self) -> Option<Streams> {
        let multiprocessors = self.plan.multiprocessors();
        Some(Streams { multiprocessors, rows_in_whole_waves: self.plan.rows_in_whole_waves() })
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn load(&mut self, profile: Profile, weights: &[Vec<u8>]) -> Result<()> {
        // New weights go where the old ones were, so the graphs stay good.
        let loaded = match self.loaded.take().filter(|loaded| loaded.shared.profile == profile) {
            Some(loaded) => loaded,
            None => self.lay_out(profile)?,
        };
        let layers = profile.layers().zip(weights);
        for (&address, (shape, layer)) in loaded.shared.weights.iter().zip(layers) {
            self.device.upload(0, address, &self.plan.arrange(shape, layer)?)?;
        }
        self.loaded = Some(loaded);
        Ok(())
    }

    fn submit(&mut self, lane: usize, batch: &Batch) -> Result<()> {
        let steps: Vec<Step> = self.stage(lane, batch)?.into_iter().map(|(_, step)| step).collect();
        let graph = &mut self.loaded.as_mut().ok_or_else(not_loaded)?.lanes[lane].graph;
        let is_full =
            matches!(batch.nonces, Nonces::Search { count, .. } if count == self.capacity);
        if is_full {
            *graph = match *graph {
                Graph::Cold if self.device.can_record(&steps) => Graph::Warm,
                Graph::Cold => Graph::Refused,
                Graph::Warm => match self.device.record(lane, &steps) {
                    Ok(()) => Graph::Recorded,
                    Err(error) => {
                        tracing::warn!(
                            "launching batches step by step, as no graph could be recorded: {error}"
                        );
                        Graph::Refused
                    }
                },
                settled => settled,
            };
            if *graph == Graph::Recorded {
                return self.device.replay(lane);
            }
        }
        for step in &steps {
            self.device.run(lane, step)?;
        }
        Ok(())
    }

    fn collect(&mut self, lane: usize) -> Result<Vec<u8>> {
        let winners = self.loaded.as_ref().ok_or_else(not_loaded)?.lanes[lane].buffers.winners;
        let mut count = [0; COUNT_BYTES];
        // A copy would wait too, but by spinning.
        self.device.wait(lane)?;
        self.device.download(lane, winners, &mut count)?;
        let mut records = vec![0; records_length(count, self.capacity)?];
        if !records.is_empty() {
            self.device.download(lane, Address(winners.0 + COUNT_BYTES as u64), &mut records)?;
        }
        Ok(records)
    }

    fn product(&mut self, factors: &Factors, shape: LayerShape) -> Result<Vec<Stored>> {
        self.all_results(factors, shape)
    }

    fn repeat_layer(&mut self, factors: &Factors, shape: LayerShape, next: Repeats) -> Result<()> {
        self.repeat_product(factors, shape, next)
    }

    fn time_steps(&mut self, batch: &Batch) -> Result<Vec<Stage>> {
        let steps = self.stage(0, batch)?;
        let time = |(name, step): &(&str, Step)| {
            let began = Instant::now();
            self.device.run(0, step)?;
            self.device.wait(0)?;
            Ok(Stage {
                name: (*name).into(),
                rows: batch.len(),
                seconds: began.elapsed().as_secs_f64(),
            })
        };
        steps.iter().map(time).collect()
    }
}

impl Drop for NativePipeline {
    fn drop(&mut self) {
        for lane in 0..LANES {
            // A device that has failed has nothing left to wait for.
            let _ = self.device.wait(lane);
        }
        self.unload();
    }
}
