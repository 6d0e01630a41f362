//! The host's side of the CUDA and HIP paths, against a stand-in device.

mod cases;
mod emulated;
mod models;
mod mutations;
mod standin;

use std::{cell::RefCell, collections::HashSet, ops::ControlFlow, rc::Rc};

use rayon::prelude::*;
use standin::{Place, StandIn, State};
use zpu_pow::{Attempt, LayerShape, Profile, scalar, vectors::Vectors};

use super::{
    NativePipeline,
    bundles::{BUNDLES, Bundle},
    device::{Launch, Step},
    plan::GRANULE,
};
use crate::{
    checks::selftest,
    engine::{Api, Candidate, Decimal, Engine, EpochId, Hex, Info, Job, Winner, stress},
    error::Result,
    gpu::{Gpu, GpuEngine, encoding::Factors, engine::Sizing, pipeline::Pipeline},
    settings::{GpuPath, MiningSettings},
};

const CHALLENGE: [u8; 32] = *b"thirty-two bytes, nothing alike!";

/// Every path of every architecture. The stand-in goes by a bundle's manifest and its FP8, so one
/// of the chips that have the same stands for all.
fn all_paths() -> Vec<(&'static Bundle, Candidate)> {
    let paths = |bundle: &'static Bundle| {
        let gpu = Gpu { arch: bundle.arch.into(), ..Gpu::new(Api::Cuda, 0) };
        gpu.paths().into_iter().map(move |path| (bundle, path))
    };
    let mut seen = HashSet::new();
    let is_new = |bundle: &&Bundle| seen.insert(format!("{:?} {}", bundle.fp8(), bundle.manifest));
    BUNDLES.iter().filter(is_new).flat_map(paths).collect()
}

fn path(arch: &str, gemm: GpuPath, tile: Option<&str>) -> (&'static Bundle, Candidate) {
    (Bundle::for_arch(arch).unwrap(), Candidate { gemm, tile: tile.map(Into::into) })
}

/// One of each kind of path, over both vendors.
fn kinds() -> [(&'static Bundle, Candidate); 5] {
    [
        path("sm_90", GpuPath::FusedInt8, Some("128x256x128-tma")),
        path("sm_103", GpuPath::FusedFp8, None),
        path("sm_120", GpuPath::BlasInt8, None),
        path("gfx942", GpuPath::LtFp8, None),
        path("gfx950", GpuPath::Naive, None),
    ]
}

/// A stand-in card of 80 GiB, and a path on it.
#[derive(Clone)]
struct Rig {
    state: Rc<RefCell<State>>,
    bundle: &'static Bundle,
    path: Candidate,
}

impl Rig {
    fn new((bundle, path): (&'static Bundle, Candidate)) -> Self {
        Self {
            state: Rc::new(RefCell::new(State {
                total_memory: 80 << 30,
                multiprocessors: 3,
                ..State::default()
            })),
            bundle,
            path,
        }
    }

    fn pipeline(&self, batch: Option<usize>) -> NativePipeline {
        let device = Box::new(StandIn::new(self.bundle, self.state.clone()));
        NativePipeline::new(
            device,
            self.bundle,
            &self.path,
            &MiningSettings { batch, ..MiningSettings::default() },
            &|_| (),
        )
        .unwrap()
    }

    fn engine(&self) -> GpuEngine {
        GpuEngine::new(Box::new(self.pipeline(Some(GRANULE))), Info::default(), Sizing::Fixed)
    }

    fn name(&self) -> String {
        format!("{} {}", self.bundle.arch, self.path)
    }
}

/// A dev job that one attempt in four wins, whose nonces cross a multiple of 2^32.
fn job(seed: u8, count: u64) -> Job {
    Job {
        epoch: EpochId::new(Profile::DEV, [seed; 32]),
        challenge: Hex(CHALLENGE),
        target: Hex([0x40; 32]),
        nonce_start: Decimal((7 << 32) - 100),
        nonce_count: Decimal(count),
        stop_on_found: false,
        label: None,
    }
}

fn search(engine: &mut GpuEngine, job: &Job) -> Result<Vec<Winner>> {
    let mut attempts = 0;
    let mut all = Vec::new();
    engine.search(job, &mut |count, winners| {
        attempts += count;
        all.extend(winners);
        ControlFlow::Continue(())
    })?;
    assert_eq!(attempts, job.nonce_count.0);
    Ok(all)
}

/// The winners according to the scalar implementation.
fn winners(job: &Job) -> Vec<Winner> {
    let epoch = scalar::Epoch::new(job.epoch.profile, job.epoch.epoch_seed.0);
    let attempt = |nonce| Winner {
        nonce,
        digest: epoch.digest(&Attempt { challenge: job.challenge.0, nonce }),
    };
    let nonces = (0..job.nonce_count.0).map(|offset| job.nonce_start.0 + offset);
    nonces.map(attempt).filter(|winner| winner.digest < job.target.0).collect()
}

#[test]
fn every_path_of_every_architecture_finds_exactly_the_winners() {
    // Each lane runs a batch step by step and one as a graph, and a short one ends the job.
    let job = job(1, 4 * GRANULE as u64 + 9);
    let due = winners(&job);
    all_paths().into_par_iter().for_each(|path| {
        let rig = Rig::new(path);
        assert_eq!(search(&mut rig.engine(), &job).as_ref(), Ok(&due), "{}", rig.name());
        let state = rig.state.borrow();
        assert_eq!((state.replays, state.memory.used()), (2, 0), "{}", rig.name());
    });
}

#[test]
fn each_kind_of_path_passes_selftest_on_both_profiles() {
    for rig in kinds().map(Rig::new) {
        let result = selftest::run(&mut rig.engine(), &Vectors::embedded(), &|| ()).unwrap();
        assert_eq!((result.passed, result.failures), (278, vec![]), "{}", rig.name());
    }
}

#[test]
fn stress_sees_every_bit_of_every_paths_sums() {
    let shape = LayerShape { outputs: 256, inputs: 512, ..stress::SHAPE };
    let case = stress::Case::new(GRANULE, shape);
    for rig in all_paths().into_iter().map(Rig::new) {
        let mut pipeline = rig.pipeline(Some(GRANULE));
        let mut factors = pipeline.encoding().factors_of(&case);
        let result = case.compare(&pipeline.product(&factors, shape).unwrap());
        let views = match rig.path.tile.as_deref() {
            // These keep only 16 bits of a sum.
            Some(shape)
                if rig.bundle.arch == "sm_90"
                    && shape.contains("-ws")
                    && !shape.ends_with("eager") =>
            {
                4
            }
            Some(_) => 5,
            None => 2,
        };
        assert_eq!((result.mismatches, result.compared), (0, views * 256 * 256), "{}", rig.name());
        factors.w[0] = pipeline.encoding().encode(15);
        assert!(
            case.compare(&pipeline.product(&factors, shape).unwrap()).mismatches >= 256,
            "{}",
            rig.name()
        );
    }
}

#[test]
fn graphs_stay_right_across_epochs_and_are_optional() {
    for refuses_graphs in [false, true] {
        let rig = Rig::new(path("sm_90", GpuPath::BlasInt8, None));
        rig.state.borrow_mut().refuses_graphs = refuses_graphs;
        let mut engine = rig.engine();
        for seed in 1..=3 {
            let job = job(seed, 2 * GRANULE as u64);
            assert_eq!(search(&mut engine, &job), Ok(winners(&job)));
            engine.prepare(EpochId::new(Profile::DEV, [2; 32]));
        }
        assert_eq!(rig.state.borrow().replays, if refuses_graphs { 0 } else { 4 });
    }
}

#[test]
fn a_stopped_job_leaves_no_batch_behind_and_the_last_nonce_is_reachable() {
    let rig = Rig::new(path("sm_89", GpuPath::FusedInt8, None));
    let mut engine = rig.engine();
    let mut batches = 0;
    let stop = &mut |_, _: &[Winner]| {
        batches += 1;
        ControlFlow::Break(())
    };
    engine.search(&job(1, 1 << 40), stop).unwrap();
    assert_eq!(batches, 1);
    let last = Job { nonce_start: Decimal(u64::MAX - 19), ..job(1, 20) };
    assert_eq!(search(&mut engine, &last), Ok(winners(&last)));
}

#[test]
fn what_is_allocated_leaves_the_headroom() {
    for gemm in [GpuPath::FusedInt8, GpuPath::BlasInt8] {
        let rig = Rig::new(path("sm_90", gemm, None));
        rig.state.borrow_mut().total_memory = (2 << 30) + (220 << 20);
        let mut pipeline = rig.pipeline(None);
        pipeline.load(Profile::V01, &[]).unwrap();
        // The slack is the driver's; the rest is used to within a granule.
        let spare = (220 << 20) - crate::gpu::headroom::SLACK - rig.state.borrow().memory.used();
        assert!(spare < 13 << 20 && pipeline.capacity() < 32_768, "{gemm}: {spare}");
    }
}

#[test]
fn batches_are_whole_waves_on_every_card_even_when_memory_is_short() {
    let rows = |path: (&'static Bundle, Candidate), multiprocessors, spare_mib: u64| {
        let rig = Rig::new(path);
        rig.state.borrow_mut().multiprocessors = multiprocessors;
        rig.state.borrow_mut().total_memory = (2048 + spare_mib) << 20;
        rig.pipeline(None).capacity()
    };
    let h100 = || path("sm_90", GpuPath::FusedInt8, None);
    assert_eq!([rows(h100(), 132, 70_000), rows(h100(), 132, 600)], [33_792, 16_896]);
    for (bundle, candidate) in all_paths() {
        let kernel =
            bundle.kernels().iter().find(|kernel| kernel.candidate().as_ref() == Some(&candidate));
        // A Radeon counts its compute units in pairs.
        let is_radeon = bundle.arch.starts_with("gfx1");
        let radeons = [6, 16, 20, 27, 28, 30, 32, 35, 40, 42, 48];
        let others = [16, 40, 68, 82, 104, 108, 114, 120, 128, 132, 142, 148, 170, 188, 256, 304];
        for &multiprocessors in if is_radeon { &radeons[..] } else { &others } {
            let rows = rows((bundle, candidate.clone()), multiprocessors, 70_000);
            let (tile, wave) = kernel.map_or((128 * 256, multiprocessors as usize), |kernel| {
                (kernel.tile[0] * kernel.tile[1], kernel.tiles_in_wave(multiprocessors))
            });
            let whole = (rows * 4096 / tile).is_multiple_of(wave);
            assert!(
                whole && (20_000..50_000).contains(&rows),
                "{} {candidate} on {multiprocessors}: {rows}",
                bundle.arch
            );
        }
    }
}

#[test]
fn a_race_that_needs_a_full_batch_passes_small_ones_and_fails_the_soak() {
    fn is_hidden(launch: &Launch) -> bool {
        launch.kernel.shape.is_some()
    }
    type Glitch = fn(&Launch, Place) -> bool;
    let races: [(&str, Glitch); 3] = [
        ("a second tile", |launch, _| is_hidden(launch) && launch.blocks == 3),
        ("the second stream", |launch, place| is_hidden(launch) && place.lane == 1),
        ("a graph", |launch, place| is_hidden(launch) && place.in_graph),
    ];
    let job = job(1, 1);
    let nonces = [1, 2, 3];
    let run = |glitch| {
        let rig = Rig::new(path("sm_90", GpuPath::FusedInt8, Some("128x256x128-tma")));
        rig.state.borrow_mut().glitch = glitch;
        let mut engine = GpuEngine::new(
            Box::new(rig.pipeline(Some(2 * GRANULE))),
            Info::default(),
            Sizing::Fixed,
        );
        (
            engine.digests(job.epoch, &CHALLENGE, &nonces).unwrap(),
            engine.soak(Profile::DEV, &|| ()).unwrap(),
        )
    };
    let (digests, sound) = run(None);
    assert_eq!((sound.mismatches, sound.compared), (0, 6 * 2 * GRANULE));
    for (race, glitch) in races {
        let (small, soaked) = run(Some(glitch));
        assert!(small == digests && soaked.mismatches > 0, "{race}");
    }
}

#[test]
fn a_layer_that_is_timed_leaves_the_headroom_too() {
    let rig = Rig::new(path("sm_90", GpuPath::BlasInt8, None));
    let mut pipeline = rig.pipeline(None);
    let shape = LayerShape { inputs: 256, outputs: 256, shift: Some(2) };
    let factors = Factors { x: vec![1; 256 * 256], w: vec![1; 256 * 256] };
    let mut times = [3, 2].into_iter();
    pipeline.repeat_layer(&factors, shape, &mut || times.next()).unwrap();
    let steps = std::mem::take(&mut rig.state.borrow_mut().steps);
    assert!(steps.len() == 5 && steps.iter().all(|step| matches!(step, Step::Matmul(_))));
    rig.state.borrow_mut().total_memory = (2 << 30) + crate::gpu::headroom::SLACK;
    let refusal = pipeline.repeat_layer(&factors, shape, &mut || None).unwrap_err();
    assert!(refusal.to_string().contains("beyond the --headroom of 2GiB"), "{refusal}");
}
