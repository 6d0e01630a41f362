//! Tests of the choice of a path, on a card whose speeds and faults are set.

use std::cell::RefCell;

use tempfile::TempDir;

use super::*;
use crate::{checks::trial::Speed, engine::Api, settings::GpuPath};

/// A card whose paths have set speeds, with a cache of its own.
struct Rig {
    gpu: Gpu,
    cache: TempDir,
    /// A mean and a deviation by the start of a path's name. Any other path fails its trial.
    speeds: Vec<(&'static str, f64, f64)>,
    /// The start of the name of paths that fail when started.
    broken: Option<&'static str>,
    /// How those fail.
    start_error: Error,
    /// Whether the trials that fail do so by hanging.
    hangs: bool,
    /// Or by a wrong result.
    inexact: bool,
    avoid: Vec<Candidate>,
}

#[derive(Default)]
struct Run {
    chosen: String,
    measured: Vec<String>,
    started: Vec<String>,
    said: String,
    warning: Option<Status>,
}

impl Rig {
    fn new(speeds: &[(&'static str, f64, f64)]) -> Self {
        let gpu = Gpu { arch: "sm_90".into(), driver: "1".into(), ..Gpu::new(Api::Cuda, 0) };
        Self {
            gpu,
            cache: TempDir::new().unwrap(),
            speeds: speeds.into(),
            broken: None,
            start_error: Error::Inexact("it is inexact".into()),
            hangs: false,
            inexact: false,
            avoid: Vec::new(),
        }
    }

    fn run(&self, settings: &MiningSettings) -> Run {
        let mut run = Run::default();
        let statuses = RefCell::new(Vec::new());
        let measure = |candidate: &Candidate| {
            let name = candidate.to_string();
            let found = self.speeds.iter().find(|(prefix, ..)| name.starts_with(prefix));
            run.measured.push(name);
            Trial {
                speed: found.map(|&(_, mean, sigma)| Speed {
                    mean,
                    sigma,
                    runs: 3,
                    stages: Vec::new(),
                }),
                error: if found.is_none() { Some("it failed".into()) } else { None },
                hung: found.is_none() && self.hangs,
                inexact: found.is_none() && self.inexact,
                ..Trial::default()
            }
        };
        let start = |candidate: &Candidate| {
            let name = candidate.to_string();
            run.started.push(name.clone());
            if self.broken.is_some_and(|broken| name.starts_with(broken)) {
                return Err(self.start_error.clone());
            }
            Ok(name)
        };
        let progress = |status| statuses.borrow_mut().push(status);
        let cache = Some(self.cache.path());
        let chooser =
            Chooser { gpu: &self.gpu, settings, avoid: &self.avoid, cache, progress: &progress };
        let chosen = chooser.start_best(measure, start);
        let statuses = statuses.into_inner();
        Run {
            chosen: chosen.unwrap_or_else(|error| error.to_string()),
            said: statuses.iter().map(|status| status.message.as_str()).collect(),
            warning: statuses.into_iter().find(|status| status.is_warning),
            ..run
        }
    }

    fn auto(&self) -> Run {
        self.run(&MiningSettings::default())
    }
}

#[test]
fn a_challenger_must_win_by_more_than_two_deviations() {
    let chosen =
        |blas, sigma| Rig::new(&[("fused", 100.0, 1.0), ("blas", blas, sigma)]).auto().chosen;
    assert_eq!(chosen(102.0, 0.1), "fused-int8 128x256x128-ws");
    assert_eq!(chosen(102.1, 0.1), "blas-int8");
    assert_eq!(chosen(105.0, 3.0), "fused-int8 128x256x128-ws");
}

#[test]
fn the_current_choice_holds_against_an_equal_that_comes_earlier() {
    let mut rig = Rig::new(&[("blas", 100.0, 1.0)]);
    assert_eq!(rig.auto().chosen, "blas-int8");
    rig.speeds.push(("fused", 101.0, 1.0));
    assert_eq!(rig.auto().chosen, "blas-int8");
}

#[test]
fn passes_are_cached_until_the_driver_changes_or_the_file_is_damaged() {
    let mut rig = Rig::new(&[("fused", 100.0, 1.0), ("blas", 70.0, 1.0), ("naive", 1.0, 0.0)]);
    let everything = rig.auto().measured;
    assert!(everything.len() == rig.gpu.paths().len());
    assert_eq!(rig.auto().measured, ["lt-fp8"]);
    for file in std::fs::read_dir(&rig.cache).unwrap() {
        std::fs::write(file.unwrap().path(), "{").unwrap();
    }
    assert_eq!(rig.auto().measured, everything);
    rig.gpu.driver = "2".into();
    assert_eq!(rig.auto().measured, everything);
}

#[test]
fn it_falls_back_and_says_why() {
    let mut rig = Rig::new(&[("blas", 70.0, 1.0), ("naive", 1.0, 0.0)]);
    rig.broken = Some("blas");
    let run = rig.auto();
    assert_eq!(run.chosen, "naive");
    assert!(run.said.contains("not using lt-fp8: it failed"));
    assert!(run.said.contains("not using blas-int8: it is inexact"));

    rig.speeds.pop();
    rig.broken = Some("");
    let refusal = rig.auto().chosen;
    assert!(refusal.contains("naive: it is inexact; blas-int8: it is inexact"), "{refusal}");
}

#[test]
fn an_avoided_path_is_the_last_resort_and_a_named_one_the_only_one() {
    let avoiding =
        MiningSettings { avoid_gemm: vec![GpuPath::FusedInt8], ..MiningSettings::default() };
    let rig = Rig::new(&[
        ("fused-int8 128x128", 110.0, 1.0),
        ("fused", 100.0, 1.0),
        ("blas", 200.0, 1.0),
    ]);
    assert_eq!(rig.run(&avoiding).chosen, "blas-int8");
    let named = MiningSettings { gemm: Some(GpuPath::FusedInt8), ..MiningSettings::default() };
    assert_eq!(rig.run(&named).chosen, "fused-int8 128x128x128");
    assert!(Rig::new(&[("fused", 1.0, 0.0)]).run(&avoiding).chosen.starts_with("fused"));
}

#[test]
fn a_path_that_hung_is_tried_again_only_if_nothing_else_works() {
    let mut rig = Rig { hangs: true, ..Rig::new(&[("blas", 70.0, 1.0)]) };
    assert_eq!(rig.auto().chosen, "blas-int8");
    rig.speeds.push(("fused", 100.0, 1.0));
    let run = rig.auto();
    assert_eq!((run.chosen.as_str(), run.measured.len()), ("blas-int8", 0));
    assert!(run.said.contains("not using lt-fp8: it hung in the last day; `zpu-miner calibrate`"));
    rig.broken = Some("blas");
    assert_eq!(rig.auto().chosen, "fused-int8 128x256x128-ws");
}

#[test]
fn an_inexact_path_is_not_tried_at_every_start() {
    let rig = Rig { inexact: true, ..Rig::new(&[("fused", 100.0, 1.0), ("blas", 70.0, 1.0)]) };
    assert!(rig.auto().measured.contains(&"lt-fp8".into()));
    let run = rig.auto();
    assert_eq!(run.measured, [""; 0]);
    assert!(run.said.contains("lt-fp8: it was not exact: it failed"), "{}", run.said);
}

#[test]
fn a_shape_that_failed_while_mining_gives_way_to_the_next_of_its_path() {
    let mut rig = Rig::new(&[
        ("fused-int8 128x256x128-tma", 90.0, 1.0),
        ("fused-int8 128x256x128-ws-e", 1.0, 1.0),
        ("fused-int8 128x256x128-ws", 100.0, 1.0),
        ("blas", 70.0, 1.0),
    ]);
    assert_eq!(rig.auto().chosen, "fused-int8 128x256x128-ws");
    rig.avoid.push(rig.gpu.paths().swap_remove(0));
    assert_eq!(rig.auto().chosen, "fused-int8 128x256x128-tma");
}

#[test]
fn a_plain_kernel_beats_tensor_cores_that_are_throttled() {
    let run = Rig::new(&[("fused", 3.0, 0.1), ("naive", 20.0, 0.1)]).auto();
    assert_eq!(run.chosen, "naive");
    assert_eq!(run.warning, None, "the missing library is not known to be faster");
}

#[test]
fn an_error_of_the_device_ends_the_process_and_blames_no_other_path() {
    let mut rig = Rig::new(&[("fused", 100.0, 1.0), ("blas", 70.0, 1.0), ("naive", 1.0, 0.0)]);
    rig.broken = Some("");
    rig.start_error = Error::Device("CUDA_ERROR_ILLEGAL_ADDRESS".into());
    let run = rig.auto();
    assert_eq!(run.started, ["fused-int8 128x256x128-ws"]);
    assert_eq!(run.chosen, "fused-int8 128x256x128-ws failed: CUDA_ERROR_ILLEGAL_ADDRESS");
}

#[test]
fn a_slower_path_is_a_warning_until_its_cause_has_passed() {
    let mut rig = Rig::new(&[("blas", 70.0, 1.0)]);
    let warning = rig.auto().warning.unwrap();
    assert_eq!(
        warning.message,
        "it mines on blas-int8, and not on the faster fused-int8 128x256x128-ws: it failed"
    );
    assert!(warning.may_pass);

    let by_choice =
        MiningSettings { avoid_gemm: vec![GpuPath::FusedInt8], ..MiningSettings::default() };
    assert_eq!(rig.run(&by_choice).warning, None);

    rig.speeds.push(("fused", 100.0, 1.0));
    assert_eq!(rig.auto().warning, None);

    rig.avoid = rig.gpu.paths();
    rig.avoid.retain(|path| path.gemm == GpuPath::FusedInt8);
    let warning = rig.auto().warning.unwrap();
    assert!(warning.message.contains("it failed twice"), "{}", warning.message);
    assert!(!warning.may_pass);
}
