use std::cell::RefCell;

use tempfile::TempDir;

use super::*;
use crate::{checks::trial::Speed, engine::Api};

/// A card whose paths have set speeds, with a cache of its own.
struct Rig {
    gpu: Gpu,
    cache: TempDir,
    /// A mean and a deviation by the start of a path's name. Any other path fails its trial.
    speeds: Vec<(&'static str, f64, f64)>,
    /// The start of the name of paths that fail when started.
    broken: Option<&'static str>,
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
    said: String,
}

impl Rig {
    fn new(speeds: &[(&'static str, f64, f64)]) -> Self {
        let gpu = Gpu { arch: "sm_90".into(), driver: "1".into(), ..Gpu::new(Api::Cuda, 0) };
        Self {
            gpu,
            cache: TempDir::new().unwrap(),
            speeds: speeds.into(),
            broken: None,
            hangs: false,
            inexact: false,
            avoid: Vec::new(),
        }
    }

    fn run(&self, args: &MiningSettings) -> Run {
        let (mut run, said) = (Run::default(), RefCell::new(String::new()));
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
                error: found.is_none().then(|| "it failed".into()),
                hung: found.is_none() && self.hangs,
                inexact: found.is_none() && self.inexact,
                ..Trial::default()
            }
        };
        let start = |candidate: &Candidate| match candidate.to_string() {
            name if self.broken.is_some_and(|broken| name.starts_with(broken)) => {
                Err(Error::Inexact("it is inexact".into()))
            }
            name => Ok(name),
        };
        let chosen = settle(
            &self.gpu,
            args,
            &self.avoid,
            Some(self.cache.path()),
            measure,
            start,
            &|status| *said.borrow_mut() += &status.message,
        );
        Run {
            chosen: chosen.unwrap_or_else(|error| error.to_string()),
            said: said.into_inner(),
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
    let mut rig = Rig::new(&[("fused", 100.0, 1.0), ("blas", 70.0, 1.0)]);
    let everything = rig.auto().measured;
    assert!(everything.len() > 3 && !everything.contains(&"naive".into()));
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
    assert!(rig.auto().chosen.contains("naive: it is inexact; blas-int8: it is inexact"));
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
    assert!(run.said.contains("avoiding lt-fp8 until `zpu-miner calibrate`, as it hung"));
    rig.broken = Some("blas");
    assert_eq!(rig.auto().chosen, "fused-int8 128x256x128-ws");
}

#[test]
fn an_inexact_path_is_not_tried_at_every_start() {
    let rig = Rig { inexact: true, ..Rig::new(&[("fused", 100.0, 1.0), ("blas", 70.0, 1.0)]) };
    assert!(rig.auto().measured.contains(&"lt-fp8".into()));
    let run = rig.auto();
    assert_eq!(run.measured, [""; 0]);
    assert!(run.said.contains("as it was not exact: it failed"), "{}", run.said);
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
