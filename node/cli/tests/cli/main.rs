//! `zpu-cli` as a process, in the cases that need no node. The others are in `testnet/tests/wallet`.

mod ignored;
mod keys;
mod usage;
mod words;

use std::{
    io::{Seek, Write},
    process::Command,
};

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ran {
    #[track_caller]
    fn address(&self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        let result: serde_json::Value = serde_json::from_str(&self.stdout).unwrap();
        result["address"].as_str().unwrap().into()
    }

    #[track_caller]
    fn refused(&self, code: i32, cause: &str) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "{}", self.stderr);
        assert!(self.stderr.contains(cause), "{cause:?} is not in: {}", self.stderr);
    }
}

fn run(passphrase: &str, args: &[&str]) -> Ran {
    run_with_input(passphrase, args, "")
}

fn run_with_input(passphrase: &str, args: &[&str], input: &str) -> Ran {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    // With no terminal, at which it could ask for a passphrase.
    let mut command = Command::new("setsid");
    command.args(["--wait", env!("CARGO_BIN_EXE_zpu-cli")]);
    // Nothing can listen on port 0, so no test here can reach a real node.
    command.env_clear().env("ZPU_PASSPHRASE", passphrase).env("ZPU_NODE", "127.0.0.1:0");
    let output = command.arg("--json").args(args).stdin(stdin).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
