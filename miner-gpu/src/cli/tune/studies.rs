//! Says which workloads each study of `zpu-miner tune` times, and draws its conclusion.

use clap::ValueEnum;

use super::experiment::Experiment;
use crate::{
    cli::output::rate,
    engine::Candidate,
    error::{Error, Result},
    gpu::{Operands, Timing, Workload},
    settings::{GpuPath, MAX_BATCH},
};

/// The gain that pays for undoing the offset, which takes a sum of each row and a subtraction for
/// each result.
const OFFSET_MUST_GAIN: f64 = 0.03;

/// Strassen's sums before and after the products take about this much of a layer's time.
const STRASSEN_MUST_GAIN: f64 = 0.08;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Study {
    /// One hidden layer on the vendor's library and on every shape
    Layers,
    /// The best shape on operands that switch fewer bits
    Operands,
    /// The best shape on the products of one level of Strassen
    Strassen,
    /// Whole attempts on the best two shapes, at two batch sizes, on one stream and two
    Pipeline,
}

const USUAL_LAYER: Workload = Workload::Layer(Operands::Usual);

impl Study {
    /// Returns the verdict.
    pub(super) fn run(self, experiment: &mut Experiment) -> Result<String> {
        match self {
            Self::Layers => layers(experiment),
            Self::Operands => operands(experiment),
            Self::Strassen => strassen(experiment),
            Self::Pipeline => pipeline(experiment),
        }
    }
}

impl Experiment<'_> {
    /// Our CUDA and HIP kernels, which alone can time part of an attempt.
    fn fused_shapes(&mut self) -> Result<Vec<Candidate>> {
        self.shapes("a fused path", |path| matches!(path, GpuPath::FusedInt8 | GpuPath::FusedFp8))
    }

    fn best_int8(&mut self) -> Result<Candidate> {
        Ok(self.shapes("fused-int8", |path| path == GpuPath::FusedInt8)?.swap_remove(0))
    }

    fn baseline(&mut self) -> Result<Candidate> {
        Ok(self
            .shapes("the baseline, blas-int8,", |path| path == GpuPath::BlasInt8)?
            .swap_remove(0))
    }

    /// A run that the verdict cannot do without.
    fn must_time(&mut self, path: &Candidate, workload: Workload) -> Result<Timing> {
        self.time(path, workload, None)?
            .ok_or_else(|| Error::Device(format!("{path} could not be timed")))
    }
}

fn no_shape_timed() -> Error {
    Error::Device("no shape could be timed".into())
}

fn layers(experiment: &mut Experiment) -> Result<String> {
    for shape in experiment.fused_shapes()? {
        experiment.time(&shape, USUAL_LAYER, None)?;
    }
    let timed = experiment.rows.iter().filter_map(|row| Some((row, row.timing.as_ref()?)));
    let (fastest, timing) = timed
        .max_by(|(_, one), (_, other)| one.tops.total_cmp(&other.tops))
        .ok_or_else(no_shape_timed)?;
    let path = fastest.path.clone();
    let duty = fastest.duty;
    let tops = timing.tops;
    let baseline = experiment.baseline()?;
    let ratio = tops / experiment.must_time(&baseline, USUAL_LAYER)?.tops;
    Ok(format!("{path} does a layer at {ratio:.2}× the library's bare product{}", bottleneck(duty)))
}

/// What the tensor cores' duty says limits the card, as the end of a sentence.
fn bottleneck(duty: Option<f64>) -> &'static str {
    match duty {
        Some(..0.90) => "; its duty is under 90%, so the kernel is the limit",
        Some(0.95..) => {
            "; its duty is over 95%, so the clock is the limit, and power if that is low"
        }
        _ => "",
    }
}

/// The usual layer's TOPS before and after another run, as the card may still be warming up.
struct Usual {
    before: f64,
    after: f64,
}

impl Usual {
    fn gain(&self, tops: f64) -> f64 {
        2.0 * tops / (self.before + self.after) - 1.0
    }

    /// Whether a run gained what it must, by more than the usual layer differs from itself.
    fn judge(&self, tops: f64, needed: f64) -> String {
        let beats = |usual: f64| tops / usual - 1.0 >= needed;
        let verdict = if beats(self.before) && beats(self.after) {
            "so it is worth building"
        } else if beats(self.before) || beats(self.after) {
            "and the usual layer varied too much to tell: try more --seconds"
        } else {
            "so it is not worth building"
        };
        format!("{:+.1}%, and must gain {:.0}%, {verdict}", 100.0 * self.gain(tops), 100.0 * needed)
    }
}

/// Times a workload on the best int8 shape, between two runs of the usual layer.
fn beside_usual(experiment: &mut Experiment, workload: Workload) -> Result<(Usual, f64)> {
    let best = experiment.best_int8()?;
    let mut tops = |workload| Ok::<_, Error>(experiment.must_time(&best, workload)?.tops);
    let before = tops(USUAL_LAYER)?;
    let tried = tops(workload)?;
    let after = tops(USUAL_LAYER)?;
    Ok((Usual { before, after }, tried))
}

fn operands(experiment: &mut Experiment) -> Result<String> {
    let (usual, offset) = beside_usual(experiment, Workload::Layer(Operands::Offset))?;
    let best = experiment.best_int8()?;
    let zeros = experiment.must_time(&best, Workload::Layer(Operands::Zeros))?.tops;
    Ok(format!(
        "zeros give {:+.1}%, which bounds what power costs; the offset gives {}",
        100.0 * usual.gain(zeros),
        usual.judge(offset, OFFSET_MUST_GAIN)
    ))
}

fn strassen(experiment: &mut Experiment) -> Result<String> {
    let (usual, products) = beside_usual(experiment, Workload::Strassen)?;
    // Strassen's seven products do the work of eight.
    Ok(format!("Strassen gives {}", usual.judge(products * 8.0 / 7.0, STRASSEN_MUST_GAIN)))
}

/// One timed run of whole attempts.
struct PipelineRun {
    shape: Candidate,
    streams: u8,
    timing: Timing,
}

/// Times a shape on two streams and then on one, and returns the runs that worked.
fn time_streams(
    experiment: &mut Experiment,
    shape: &Candidate,
    batch: Option<usize>,
) -> Result<Vec<PipelineRun>> {
    let mut runs = Vec::new();
    for streams in [2, 1] {
        if let Some(timing) = experiment.time(shape, Workload::Pipeline { streams }, batch)? {
            runs.push(PipelineRun { shape: shape.clone(), streams, timing });
        }
    }
    Ok(runs)
}

fn pipeline(experiment: &mut Experiment) -> Result<String> {
    let mut runs = Vec::new();
    for shape in experiment.fused_shapes()?.into_iter().take(2) {
        let at_usual_batch = time_streams(experiment, &shape, None)?;
        let doubled = at_usual_batch.first().map(|run| (2 * run.timing.batch).min(MAX_BATCH));
        runs.extend(at_usual_batch);
        runs.extend(time_streams(experiment, &shape, doubled)?);
    }
    let fastest = runs
        .into_iter()
        .max_by(|one, other| one.timing.rows_per_s.total_cmp(&other.timing.rows_per_s));
    let PipelineRun { shape, streams, timing: best } = fastest.ok_or_else(no_shape_timed)?;
    let library = experiment.baseline()?;
    let baseline = experiment.must_time(&library, Workload::Pipeline { streams: 2 })?;
    Ok(format!(
        "{shape} makes {} attempts/s in batches of {} on {streams} of 2 streams: {:.2}× blas-int8",
        rate(best.rows_per_s),
        best.batch,
        best.rows_per_s / baseline.rows_per_s
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_counts_only_if_it_holds_against_both_usual_runs() {
        let judge = |tops| Usual { before: 100.0, after: 104.0 }.judge(tops, 0.03);
        assert!(
            judge(108.0).starts_with("+5.9%") && judge(108.0).ends_with("it is worth building")
        );
        assert!(judge(105.0).contains("varied too much"));
        assert!(judge(102.0).ends_with("not worth building"));
    }
}
