//! Command lines that are wrong, and what is said of them.

use zpu_consensus::Address;

use crate::run;

const PAYEE: Address = Address([7; 32]);

#[test]
fn an_inexact_amount_or_fee_is_refused_with_the_cause() {
    let send = ["send", "--dev-account", "0", "--to", &PAYEE.to_string()];
    let cases = [
        ("1,5", "comma"),
        ("1e3", "digits with at most one point"),
        ("0.000000001", "at most 8 decimals"),
        ("-1", "negative"),
    ];
    for (text, cause) in cases {
        run("", &[&send[..], &["--amount", text]].concat()).refused(2, cause);
        run("", &[&send[..], &["--amount", "1", "--fee", text]].concat()).refused(2, cause);
    }
}

#[test]
fn a_zero_or_mistyped_payee_is_refused() {
    let good = PAYEE.to_string();
    let cases = [
        (Address::default().to_string(), "all-zero address"),
        (good.replacen("1q", "1p", 1), "mistyped"),
        (good[..63].into(), "64 characters"),
        ("0".into(), "starts with"),
    ];
    for (text, cause) in cases {
        run("", &["mine", "--address", &text]).refused(2, cause);
        run("", &["send", "--dev-account", "0", "--amount", "1", "--to", &text]).refused(2, cause);
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let to = PAYEE.to_string();
    run("", &["send", "--to", &to, "--amount", "1"]).refused(2, "--key");
    run("", &["send", "--dev-account", "10", "--to", &to, "--amount", "1"]).refused(2, "10");
    run("", &["block", "../status"]).refused(2, "height");
    run("", &["status", "--node", "stratum+tcp://127.0.0.1:0"]).refused(2, "only `mine`");
    run("", &["status", "--node", "127.0.0.1:0,127.0.0.2:0"]).refused(2, "only `mine`");
    run("", &["mine", "--node", "stratum+tcp://127.0.0.1"]).refused(2, "needs a port");
    run("", &["mine", "--rig", "a\nb"]).refused(2, "one line");
    run("", &["send", "--dev-account=0", "--to", &to, "--amount=1", "--offline"])
        .refused(2, "--genesis");
    run("", &["mine", "--threads", "0"]).refused(2, "--threads");
}

#[test]
fn a_missing_node_is_named() {
    run("", &["status"]).refused(1, "cannot reach a node at http://127.0.0.1:0");
}

#[test]
fn completions_know_the_commands() {
    let ran = run("", &["completions", "bash"]);
    assert_eq!(ran.code, Some(0));
    assert!(ran.stdout.contains("--dev-account") && ran.stdout.contains("--max-blocks"));
}
