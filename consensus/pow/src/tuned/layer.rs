//! A layer's weights in panels, and their product with a batch, spread over the rayon pool.

use std::array::from_fn;
use std::sync::{Mutex, OnceLock, PoisonError};

use rayon::prelude::*;

use crate::LayerShape;
use crate::buffer::{Buffer, HUGE_PAGE};
use crate::kernel::{Factor, Factors, Kernel, MAX_SPLIT, STRIP, Scheme};
use crate::sponge::{LANES, SHAKE256, Sponge, WORD, Words};
use crate::weights::row_messages;

/// Outputs in one task of a hidden layer. At the deepest split, the task reads each factor for two
/// panels of 16 outputs, or for one of 32.
pub(super) const TASK_COLUMNS: usize = 32 * MAX_SPLIT;

/// The least work, in multiply-accumulates, that is worth handing to another thread.
const MIN_TASK_MACS: usize = 1 << 19;

/// The same for gathering factors, in bytes.
const MIN_TASK_BYTES: usize = 1 << 16;

/// Rows of a factor that are gathered together.
const GATHER_ROWS: usize = 32;

/// Takes the bytes that [`LANES`] rows of weights come from, as [`Sponge::squeeze`] gives them.
type BlockSink<'a> = &'a mut dyn FnMut(usize, &[Words]);

/// One layer's weights, in slabs of at most a huge page.
pub(super) struct Layer {
    kernel: &'static dyn Kernel,
    pub(super) shape: LayerShape,
    slabs: Vec<OnceLock<Buffer>>,
    /// The slabs of an earlier epoch, until [`Layer::fill`] overwrites them.
    old_slabs: Mutex<Vec<Buffer>>,
}

/// Fills all the layers of an epoch with the weights of its seed.
pub(super) fn derive_weights(layers: &[Layer], seed: &[u8; 32]) {
    layers.par_iter().enumerate().for_each(|(index, layer)| {
        layer.fill(|first_row, sink| {
            let mut sponge = Sponge::absorb(SHAKE256, &row_messages(seed, index, first_row));
            sponge.squeeze(layer.shape.inputs / WORD, sink);
        });
    });
}

impl Layer {
    /// A layer that has no weights until [`Layer::fill`] returns.
    pub(super) fn empty(kernel: &'static dyn Kernel, shape: LayerShape) -> Self {
        let slabs = (shape.inputs * shape.outputs).div_ceil(HUGE_PAGE);
        let slabs = (0..slabs).map(|_| OnceLock::new()).collect();
        Self { kernel, shape, slabs, old_slabs: Mutex::default() }
    }

    /// Makes the layer empty again, and keeps its memory for the next weights.
    pub(super) fn clear(&mut self) {
        self.old_slabs = Mutex::new(self.slabs.iter_mut().filter_map(OnceLock::take).collect());
    }

    /// A layer for checks and tests. Its weights are the operands of `byte(output, input)`.
    pub(super) fn from_bytes(
        kernel: &'static dyn Kernel,
        shape: LayerShape,
        byte: impl Fn(usize, usize) -> u8 + Sync,
    ) -> Self {
        let word = |row, index| u64::from_le_bytes(from_fn(|i| byte(row, index * WORD + i)));
        let layer = Self::empty(kernel, shape);
        layer.fill(|first_row, sink| {
            let words = |index| from_fn(|lane| word(first_row + lane, index));
            let block: Vec<Words> = (0..shape.inputs / WORD).map(words).collect();
            sink(0, &block);
        });
        layer
    }

    /// Packs the weights. `source(first_row, sink)` must give `sink` the whole of [`LANES`] rows.
    ///
    /// Concurrent callers share the work. Each waits only for a slab that another is packing, and
    /// packing waits for nothing, so it is safe to call this from any rayon job.
    fn fill(&self, source: impl Fn(usize, BlockSink<'_>) + Sync) {
        let width = self.kernel.panel_width();
        let slab_outputs = self.shape.outputs / self.slabs.len();
        let pack_panel = |first_row: usize, panel: &mut [u8]| {
            for first_output in (0..width).step_by(LANES) {
                source(first_row + first_output, &mut |first_word, block| {
                    self.kernel.pack(block, first_output, &mut panel[first_word * WORD * width..]);
                });
            }
        };
        self.slabs.par_iter().enumerate().with_max_len(1).for_each(|(index, slab)| {
            slab.get_or_init(|| {
                let old = self.old_slabs.lock().unwrap_or_else(PoisonError::into_inner).pop();
                let mut slab =
                    old.unwrap_or_else(|| Buffer::zeroed(slab_outputs * self.shape.inputs));
                for (number, panel) in slab.chunks_mut(width * self.shape.inputs).enumerate() {
                    pack_panel(index * slab_outputs + number * width, panel);
                }
                slab
            });
        });
    }

    /// Bytes of scratch that [`Layer::factors`] needs.
    pub(super) fn scratch_len(&self, scheme: &Scheme, rows: usize) -> usize {
        let stride = Factors::stride(self.shape.inputs / scheme.split);
        scheme.products.len() * (rows / scheme.split) * stride
    }

    /// Prepares the inputs in `strips`, whose number of rows the scheme must split evenly.
    pub(super) fn factors<'a>(
        &self,
        scheme: &'static Scheme,
        strips: &[u8],
        scratch: &'a mut [u8],
    ) -> Factors<'a> {
        let all_rows = strips.len() / self.shape.inputs;
        let rows = all_rows / scheme.split;
        let depth = self.shape.inputs / scheme.split;
        let stride = Factors::stride(depth);
        let bytes = &mut scratch[..self.scratch_len(scheme, all_rows)];
        let products = bytes.par_chunks_mut(rows * stride).zip(&scheme.products);
        products.with_min_len(MIN_TASK_BYTES / (rows * stride)).for_each(|(bytes, product)| {
            let groups = bytes.par_chunks_mut(GATHER_ROWS * stride).enumerate();
            groups.with_min_len(MIN_TASK_BYTES / (GATHER_ROWS * stride)).for_each(
                |(group, bytes)| {
                    let factor = Factor { rows, first_row: group * GATHER_ROWS, depth, bytes };
                    self.kernel.gather(strips, scheme.split, product, factor);
                },
            );
        });
        Factors { scheme, rows, depth, bytes }
    }

    /// Writes the requantized outputs as strips.
    pub(super) fn hidden(&self, factors: &Factors<'_>, shift: u32, strips: &mut [u8]) {
        self.for_each_task(TASK_COLUMNS, strips, |panels, strips| {
            self.kernel.hidden(factors, panels, shift, strips);
        });
    }

    /// Writes the whole sums as strips.
    pub(super) fn last(&self, factors: &Factors<'_>, strips: &mut [i32]) {
        self.for_each_task(STRIP, strips, |panels, strip| self.kernel.last(factors, panels, strip));
    }

    /// Calls `task` with the panels and the strips of every `columns` outputs.
    fn for_each_task<T: Send>(
        &self,
        columns: usize,
        strips: &mut [T],
        task: impl Fn(&[u8], &mut [T]) + Sync,
    ) {
        let rows = strips.len() / self.shape.outputs;
        let panels_len = columns * self.shape.inputs;
        let per_slab = self.shape.outputs / self.slabs.len() / columns;
        let min_len = MIN_TASK_MACS.div_ceil(rows * panels_len);
        let tasks = strips.par_chunks_mut(rows * columns).enumerate();
        tasks.with_min_len(min_len).with_max_len(min_len).for_each(|(index, strips)| {
            let slab = self.slabs[index / per_slab].get().expect("the layer was filled");
            task(&slab[index % per_slab * panels_len..][..panels_len], strips);
        });
    }
}
