//! Checks against work that is not ours: the published vectors, and an independent miner.
//!
//! `ZPU_SHARED` names the folder that holds them, and `ZPU_REFERENCE_PYTHON` a Python with NumPy.

use crate::support::*;

fn shared(file: &str) -> String {
    format!("{}/{file}", std::env::var("ZPU_SHARED").expect("ZPU_SHARED names a folder"))
}

fn reference() -> String {
    let python =
        std::env::var("ZPU_REFERENCE_PYTHON").expect("ZPU_REFERENCE_PYTHON names a Python");
    format!("'{python}' '{}' serve", shared("reference/fp8c.py"))
}

#[test]
#[ignore = "needs ZPU_SHARED and ZPU_REFERENCE_PYTHON"]
fn outside_miner_mines_blocks_through_exec() {
    let (pool, solutions) = accepting(&exec(&[&reference()]));
    pool.set_work(Some(endless(0)));
    eventually(|| pool.status().devices[0].spot_checks > 0);
    mine(&pool, &solutions, 6, 9);
    // At difficulty 1 it reports every nonce of a batch, and all but one are stale.
    mine(&pool, &solutions, 2, 0);
    let status = pool.status();
    assert_eq!((status.devices[0].errors, status.rejected), (0, 0));
    assert!(status.stale > 0);
}

#[test]
#[ignore = "needs ZPU_SHARED and ZPU_REFERENCE_PYTHON"]
fn outside_miner_passes_our_selftest() {
    let output = miner(&["selftest", "--json", "--worker-timeout", "150", "--exec", &reference()]);
    assert_eq!(json(&output, 0)["passed"], 278);
}

#[test]
#[ignore = "needs ZPU_SHARED"]
fn outside_vectors_pass_on_the_cpu_and_on_wgpu() {
    let file = shared("vectors/fp8c-published.json");
    for flags in [&["--backend", "cpu"][..], &["--gemm", "wgpu", "--allow-software"]] {
        let result = json(&miner(&[&["selftest", &file, "--json"], flags].concat()), 0);
        assert_eq!((&result["passed"], &result["total"]), (&278.into(), &278.into()));
    }
}
