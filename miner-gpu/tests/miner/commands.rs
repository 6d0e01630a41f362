//! The commands of `zpu-miner` that need no GPU.

use crate::support::*;

const OWN_VECTORS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../consensus/pow/tests/vectors/fp8c_v0.1.json");

#[test]
fn selftest_passes_on_the_cpu_and_through_exec() {
    for flags in [["--backend", "cpu"], ["--exec", &honest()]] {
        let result = json(&miner(&[&["--json", "selftest"], &flags[..]].concat()), 0);
        assert_eq!((&result["passed"], &result["total"]), (&278.into(), &278.into()));
        assert_eq!((&result["backend"], &result["wide_last_layer"]), (&"cpu".into(), &true.into()));
    }
}

#[test]
fn selftest_fails_on_one_wrong_digest() {
    let mut vectors: serde_json::Value =
        serde_json::from_slice(&std::fs::read(OWN_VECTORS).unwrap()).unwrap();
    vectors["dev"]["attempts"][2]["digest"] = "00".repeat(32).into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, vectors.to_string()).unwrap();
    let output = miner(&["--backend", "cpu", "selftest", file.path().to_str().unwrap(), "--json"]);
    assert_eq!(json(&output, 1)["passed"], 277);
}

#[test]
fn bench_reports_consistent_figures() {
    let result = json(
        &miner(&["bench", "--backend", "cpu", "--profile", "dev", "--seconds", "0.2", "--json"]),
        0,
    );
    let figure = |name: &str| result[name].as_f64().unwrap();
    assert!(figure("attempts_per_s") > 0.0 && figure("launch_overhead_s") > 0.0);
    assert!((figure("tera_macs_per_s") * 1e12 / figure("attempts_per_s") - 229_376.0).abs() < 0.01);
    assert!(result["devices"][0]["samples_checked"].as_u64().unwrap() >= 6);
}

#[test]
fn mistakes_get_their_exit_status_and_their_cause() {
    for (arguments, status, cause) in [
        (&["bench", "--seconds", "NaN"][..], 2, "--seconds"),
        (&["bench", "--profile", "v02"], 2, "v01 or dev"),
        (&["bench", "--headroom", "lots"], 2, "2GiB"),
        (&["selftest", "--backend", "exec"], 2, "--exec"),
        (&["serve", "--exec", "true"], 2, "--exec"),
        (&["selftest", "/no/such/file"], 1, "/no/such/file"),
        (&["selftest", "Cargo.toml"], 1, "not a vector file"),
    ] {
        let output = miner(arguments);
        assert_eq!(output.status.code(), Some(status), "{arguments:?}");
        assert!(output.stdout.is_empty() && stderr(&output).contains(cause), "{}", stderr(&output));
    }
}

#[test]
fn completions_know_the_commands_and_flags() {
    let script = String::from_utf8(miner(&["completions", "bash"]).stdout).unwrap();
    assert!(script.contains("selftest") && script.contains("--spot-check"));
}
