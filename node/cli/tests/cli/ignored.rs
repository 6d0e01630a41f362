//! Secrets that are made in a checkout stay out of commits and images.

use std::{fs, path::Path, process::Command};

use crate::run;

const SOURCES: [&str; 2] = ["Cargo.toml", "node/wallet/src/lib.rs"];
const SECRETS: [&str; 6] = [
    "node/exchange.key",
    "testnet/you.wallet",
    "wallet.json",
    "stratum.password",
    "payroll.csv.paid",
    "test-data/regtest/api.cookie",
];

/// The files that git would add, were `ignore_file` its only one. Docker reads the patterns that
/// its file has in the same way.
fn taken_under(ignore_file: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    run("word", &["wallet", "new", folder.path().join("my.wallet").to_str().unwrap()]).address();
    for name in SOURCES.iter().chain(&SECRETS) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "text").unwrap();
    }
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").current_dir(&folder);
        let output = git.args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    git(&["init"]);
    let patterns = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(ignore_file);
    let listing = git(&["ls-files", "--others", "--exclude-from", patterns.to_str().unwrap()]);
    listing.lines().map(String::from).collect()
}

#[test]
fn git_and_the_image_build_leave_out_wallets_and_other_secrets() {
    assert_eq!(taken_under(".gitignore"), SOURCES);
    assert_eq!(taken_under("testnet/deploy/Dockerfile.dockerignore"), [""; 0]);
}
