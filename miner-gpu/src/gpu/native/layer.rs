//! Runs one layer by itself, on operands that a check or a measurement has chosen.

use zpu_pow::LayerShape;

use super::{NativePipeline, plan::LayerBuffers};
use crate::{
    engine::stress::Stored,
    error::{Error, Result},
    gpu::{encoding::Factors, headroom, pipeline::Repeats},
};

impl NativePipeline {
    /// Allocates a layer's buffers in place of whatever was loaded, and uploads `x`. The caller
    /// uploads the weights and the table.
    fn lay_out_layer(&mut self, x: &[u8], shape: LayerShape) -> Result<LayerBuffers> {
        self.unload();
        let results = x.len() / shape.inputs * shape.outputs;
        let weights = shape.outputs * shape.inputs;
        let sums = if shape.shift.is_some() && self.plan.is_fused() { 0 } else { 4 * results };
        let needed = (x.len() + weights + sums + results) as u64 + headroom::SLACK;
        let free = self.device.free_memory()?;
        let headroom = self.headroom;
        if needed + headroom.0 > free {
            return Err(Error::Device(format!(
                "{} MiB are free, and this layer needs {} MiB beyond the --headroom of {headroom}",
                free >> 20,
                needed.div_ceil(1 << 20)
            )));
        }
        Ok(LayerBuffers {
            x: self.constant(x)?,
            w: self.allocate(weights)?,
            sums: self.allocate(sums)?,
            table: self.allocate(256)?,
            out: self.allocate(results)?,
            scratch: self.allocate(self.plan.scratch_bytes())?,
        })
    }

    /// Runs a layer, and downloads its sums if it is the last and its bytes if not.
    fn run_layer(
        &mut self,
        rows: usize,
        shape: LayerShape,
        buffers: LayerBuffers,
    ) -> Result<Vec<u8>> {
        for (_, step) in self.plan.layer(rows, shape, buffers)? {
            self.device.run(0, &step)?;
        }
        let is_hidden = shape.shift.is_some();
        let result = if is_hidden { buffers.out } else { buffers.sums };
        let width = if is_hidden { 1 } else { 4 };
        let mut bytes = vec![0; rows * shape.outputs * width];
        self.device.download(0, result, &mut bytes)?;
        Ok(bytes)
    }

    /// Runs the product as a last layer and then as a hidden one, and returns all that they stored.
    pub(super) fn all_results(
        &mut self,
        factors: &Factors,
        hidden: LayerShape,
    ) -> Result<Vec<Stored>> {
        let Factors { x, w } = factors;
        let rows = x.len() / hidden.inputs;
        let last = LayerShape { shift: None, ..hidden };
        let buffers = self.lay_out_layer(x, last)?;
        self.device.upload(0, buffers.w, &self.plan.arrange(last, w)?)?;
        let sums = self.run_layer(rows, last, buffers)?;
        let sums = if self.plan.has_float_sums() {
            Stored::floats(&sums)
        } else {
            Stored::integers(&sums)
        };
        let mut results = vec![sums];

        self.device.upload(0, buffers.w, &self.plan.arrange(hidden, w)?)?;
        let mut views = vec![(hidden.shift.unwrap_or(0), self.plan.encoding.requant_table())];
        if let Some(kernel) = self.plan.multiplier_of(hidden)?.filter(|kernel| kernel.is_fused()) {
            // A fused kernel never stores its sums. With a table that changes nothing, each shift
            // shows one byte of them.
            let shifts = [0, 8, 16].into_iter().filter(|&shift| shift < kernel.sum_bits);
            views.extend(shifts.map(|shift| (shift, (0..=u8::MAX).collect())));
        }
        for (shift, table) in views {
            self.device.upload(0, buffers.table, &table)?;
            let bytes =
                self.run_layer(rows, LayerShape { shift: Some(shift), ..hidden }, buffers)?;
            results.push(Stored::Bytes { shift, table, bytes });
        }
        self.unload();
        Ok(results)
    }

    /// Repeats a layer's first step: all of a fused layer, and a library's product alone.
    pub(super) fn repeat_product(
        &mut self,
        factors: &Factors,
        shape: LayerShape,
        next: Repeats,
    ) -> Result<()> {
        let Factors { x, w } = factors;
        let buffers = self.lay_out_layer(x, shape)?;
        self.device.upload(0, buffers.w, &self.plan.arrange(shape, w)?)?;
        self.device.upload(0, buffers.table, &self.plan.encoding.requant_table())?;
        let (_, step) = self.plan.layer(x.len() / shape.inputs, shape, buffers)?.swap_remove(0);
        while let Some(times) = next() {
            for _ in 0..times {
                self.device.run(0, &step)?;
            }
            self.device.wait(0)?;
        }
        self.unload();
        Ok(())
    }
}
