//! Writes out launches for `kernels/interpret.py`, which repeats them with the kernels' own source.
//!
//! Each is a launch that the pipeline really made, with its buffers before and after, from a run
//! whose results equal the scalar implementation's.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use zpu_pow::vectors::wide_last_layer;

use super::{super::device::Argument, standin::Memory, *};

/// Launches by what makes them differ, of which the first of each kind is kept.
type Cases = Rc<RefCell<BTreeMap<String, Value>>>;

/// Saves a buffer under the name of its contents.
fn save(folder: &Path, bytes: Option<&[u8]>) -> Option<String> {
    let name = hex::encode(&Sha256::digest(bytes?)[..12]);
    std::fs::write(folder.join(&name), bytes?).unwrap();
    Some(name)
}

fn watch(rig: &Rig, scene: &str, wanted: fn(&Launch) -> bool, folder: &Path, cases: &Cases) {
    let scene = scene.to_owned();
    let folder = folder.to_owned();
    let cases = cases.clone();
    let encoding = rig.pipeline(None).encoding();
    let observer = move |step: &Step, before: &Memory, after: &Memory| {
        let Step::Launch(launch) = step else { return };
        let kernel = launch.kernel;
        let numbers: Vec<_> = launch
            .arguments
            .iter()
            .filter(|argument| matches!(argument, Argument::Int(_)))
            .collect();
        let key = format!("{scene} {} {:?} {encoding:?} {numbers:?}", kernel.function, kernel.tile);
        let argument = |((name, _), argument): ((&str, bool), &Argument)| match *argument {
            _ if name.ends_with("scratch") => None,
            Argument::Int(value) => Some(json!(value)),
            Argument::Buffer(address) => {
                Some(json!([before, after].map(|memory| save(&folder, memory.rest(address)))))
            }
        };
        // Gluon has no interpreter. The emulator runs those kernels.
        let gluon = ["fused_ws", "fused_ring", "fused_turing", "product_turing"];
        let is_gluon = gluon.iter().any(|name| kernel.function.starts_with(name));
        if wanted(launch) && !is_gluon {
            cases.borrow_mut().entry(key).or_insert_with(|| {
                let arguments: Vec<_> =
                    kernel.parameters().zip(&launch.arguments).filter_map(argument).collect();
                json!({
                    "function": kernel.function,
                    "encoding": format!("{encoding:?}"),
                    "tile": kernel.tile,
                    "blocks": launch.blocks,
                    "arguments": arguments,
                })
            });
        }
    };
    rig.state.borrow_mut().observer = Some(Box::new(observer));
}

#[test]
#[ignore = "a step of scripts/check-kernels, which names a folder in ZPU_KERNEL_CASES"]
fn write_kernel_cases() {
    // `cargo test -- --ignored` runs it too, for its assertions alone.
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("ZPU_KERNEL_CASES").map_or(scratch.path().into(), PathBuf::from);
    let cases = Cases::default();
    let is_layer = |launch: &Launch| launch.kernel.tile[1] > 1;

    // Every kernel in a whole search, whose target one digest equals and another just beats.
    let mut job = job(1, 200);
    job.target.0 = winners(&job).iter().map(|winner| winner.digest).max().unwrap();
    for rig in all_paths().into_iter().map(Rig::new) {
        watch(&rig, "search", |_| true, &folder, &cases);
        assert_eq!(search(&mut rig.engine(), &job), Ok(winners(&job)));
    }
    let rig = Rig::new(path("sm_90", GpuPath::FusedInt8, None));
    watch(
        &rig,
        "just below the target",
        |launch| launch.kernel.function == "digests",
        &folder,
        &cases,
    );
    job.target.0[31] = job.target.0[31].checked_add(1).unwrap();
    assert_eq!(search(&mut rig.engine(), &job), Ok(winners(&job)));

    // The production profile's last layer and digest, with a sum outside 16 bits.
    watch(
        &rig,
        "wide",
        |launch| ["product", "digests"].contains(&launch.kernel.function.as_str()),
        &folder,
        &cases,
    );
    let wide = wide_last_layer();
    let nonces: Vec<_> = wide.attempts.iter().map(|attempt| attempt.nonce).collect();
    assert_eq!(
        rig.engine().digests(
            EpochId::new(wide.profile, wide.seed),
            &wide.attempts[0].challenge,
            &nonces
        ),
        Ok(wide.digests)
    );

    // Every product on the stress rows, and on a grid whose last group of tiles is short. The naive
    // kernel, at four inputs a step, is too slow in the interpreter for the full sizes.
    let shape = |outputs, inputs| LayerShape { outputs, inputs, ..stress::SHAPE };
    let is_requantized = |launch: &Launch| launch.arguments.contains(&Argument::Int(2));
    for (scene, gemm, rows, shape, wanted) in [
        ("stress", GpuPath::FusedInt8, GRANULE, shape(256, 4096), is_layer as fn(&Launch) -> bool),
        ("stress", GpuPath::FusedFp8, GRANULE, shape(256, 1024), is_layer),
        ("stress", GpuPath::Naive, GRANULE, shape(64, 1024), is_layer),
        ("grid", GpuPath::FusedInt8, 9 * GRANULE, shape(512, 256), is_requantized),
    ] {
        let case = stress::Case::new(rows, shape);
        let mut seen = Vec::new();
        for rig in all_paths().into_iter().map(Rig::new) {
            // A Gluon kernel may have the shape of a Triton one, and must not take its place.
            let is_gluon = rig.bundle.arch == "sm_75";
            if rig.path.gemm == gemm && !is_gluon && !seen.contains(&rig.path) {
                seen.push(rig.path.clone());
                watch(&rig, scene, wanted, &folder, &cases);
                let mut pipeline = rig.pipeline(None);
                let factors = pipeline.encoding().factors_of(&case);
                assert_eq!(case.compare(&pipeline.product(&factors, shape).unwrap()).mismatches, 0);
            }
        }
    }
    std::fs::write(folder.join("cases.json"), json!(*cases.borrow()).to_string()).unwrap();
}
