//! `zpu-miner serve`, spoken to as any pool would.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use zpu_pow::{Attempt, Profile, scalar};

use crate::support::*;

const SEED: [u8; 32] = [1; 32];
const CHALLENGE: [u8; 32] = [2; 32];

pub(crate) fn request(cmd: &str, fields: Value) -> String {
    let mut request = json!({
        "cmd": cmd,
        "profile": Profile::DEV,
        "epoch_seed": hex::encode(SEED),
        "challenge": hex::encode(CHALLENGE),
        "target": format!("20{}", "00".repeat(31)),
    });
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    request.to_string()
}

fn talk(lines: &[String]) -> Vec<Value> {
    let mut command = Command::new(MINER);
    let mut child = command
        .args(["--backend", "cpu"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(lines.join("\n").as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_job_reports_exactly_the_winners_up_to_the_last_nonce() {
    let epoch = scalar::Epoch::new(Profile::DEV, SEED);
    let digest = |nonce| epoch.digest(&Attempt { challenge: CHALLENGE, nonce });
    let first = u64::MAX - 99;
    let winners: Vec<_> = (first..=u64::MAX)
        .filter(|&nonce| digest(nonce)[0] < 0x20)
        .map(|nonce| (nonce.to_string(), hex::encode(digest(nonce))))
        .map(|(nonce, digest)| json!({"event": "found", "nonce": nonce, "digest": digest}))
        .collect();
    assert!(winners.len() > 1);

    let job = |stop| {
        request(
            "job",
            json!({"nonce_start": first.to_string(), "nonce_count": 100, "stop_on_found": stop}),
        )
    };
    let replies = talk(&[job(false), job(true), request("digest", json!({"nonces": ["7", 0]}))]);
    let (all, rest) = replies.split_at(winners.len());
    assert_eq!(all, winners);
    assert_eq!((&rest[0]["event"], &rest[0]["attempts"]), (&json!("done"), &json!("100")));
    assert_eq!((&rest[1], &rest[2]["event"]), (&winners[0], &json!("done")));
    assert_eq!(rest[3]["digests"], json!([hex::encode(digest(7)), hex::encode(digest(0))]));
}

#[test]
fn cancel_ends_earlier_jobs_only() {
    let job = |count: u64| {
        request("job", json!({"nonce_start": 0, "nonce_count": count, "target": "00".repeat(32)}))
    };
    let replies = talk(&[job(u64::MAX), job(u64::MAX), r#"{"cmd":"cancel"}"#.into(), job(50)]);
    assert_eq!(replies.len(), 3);
    assert!(replies.iter().all(|reply| reply["event"] == "done"));
    assert_eq!(replies[2]["attempts"], "50");
}

#[test]
fn a_bad_request_gets_an_error_and_the_next_is_served() {
    let huge = Profile { hidden: u32::MAX, ..Profile::DEV };
    let cases = [
        ("hello".to_owned(), "hello"),
        (r#"{"cmd":"dance"}"#.to_owned(), "dance"),
        (request("job", json!({"nonce_start": 0})), "nonce_count"),
        (request("job", json!({"nonce_start": u64::MAX, "nonce_count": 2})), "wraps"),
        (request("digest", json!({"nonces": [1], "challenge": "abc"})), "digits"),
        (request("digest", json!({"nonces": [1], "profile": huge})), "neither v01 nor dev"),
    ];
    let mut lines: Vec<_> = cases.iter().map(|(line, _)| line.clone()).collect();
    lines.extend([r#"{"cmd":"info"}"#, r#"{"cmd":"quit"}"#, r#"{"cmd":"info"}"#].map(Into::into));
    let replies = talk(&lines);
    assert_eq!(replies.len(), cases.len() + 1);
    for ((_, cause), reply) in cases.iter().zip(&replies) {
        assert!(reply["message"].as_str().unwrap().contains(cause), "{reply}");
    }
    assert_eq!((&replies[6]["backend"], &replies[6]["protocol"]), (&json!("cpu"), &json!(1)));
}

#[test]
fn a_pools_worker_ends_when_its_stdin_closes_even_mid_job() {
    let mut command = Command::new(MINER);
    command
        .args(["worker", "--backend", "cpu", "--threads", "1"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null());
    let mut child = command.spawn().unwrap();
    let job = request("job", json!({"nonce_start": 0, "nonce_count": u64::MAX}));
    writeln!(child.stdin.take().unwrap(), "{job}").unwrap();
    eventually(|| child.try_wait().unwrap().is_some());
    assert!(!child.wait().unwrap().success());
}
