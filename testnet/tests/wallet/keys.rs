//! Wallets, and the payments that need more than `send`.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;
use zpu_api::ErrorCode;
use zpu_consensus::{Address, amount};
use zpu_genesis::dev_key;
use zpu_testnet::{Launch, Node, command, easy_params, wait_until};

use crate::process::*;

const PAYEE: Address = Address([7; 32]);

fn text(value: &Value) -> Result<&str> {
    value.as_str().context("no text")
}

fn pay(node: &Node, args: &[&str]) -> Result<Value> {
    Cli::json(node, &[&["send", "--yes", "--to", &PAYEE.to_string()], args].concat())
}

#[test]
fn a_wallet_restored_in_an_empty_home_spends_all_that_the_first_one_mined() -> Result<()> {
    let node = regtest()?;
    let home = tempfile::tempdir()?;
    let first = place(&node, "wallet.json");
    let mut maker = Cli::alone(&["wallet", "new", &first])?;
    let printed = maker.finish(0)?;
    let (words, address) = printed.trim().split_once("\n\n").context("no words")?;
    let shown = Cli::json(&node, &["wallet", "show", &first, "--accounts", "3", "--words"])?;
    let phrase = text(&shown["words"])?;
    assert_eq!((phrase.split(' ').count(), text(&shown["addresses"][0])?), (24, address));
    assert!(!(maker.log() + &fs::read_to_string(&first)?).contains(&phrase[..12]));
    Cli::alone(&["wallet", "new", &first])?.fails("exists already")?;
    let third = text(&shown["addresses"][2])?;
    Cli::json(&node, &["regtest", "mine", "3", "--address", third])?;

    let at_home = |args: &[&str], passphrase| {
        let mut cli = command("zpu-cli");
        cli.args(["--json", "--node", node.api().url()])
            .args(args)
            .current_dir(&home)
            .env("HOME", home.path());
        Cli::spawn(cli.env("ZPU_PASSPHRASE", passphrase).env("ZPU_NEW_PASSPHRASE", "changed"))
    };
    let retyped = format!("\u{feff}{}\r\n", words.to_uppercase().replace('\n', "\t\r\n"));
    assert_eq!(
        at_home(&["wallet", "restore", "w"], "other")?.answer(&retyped)?.result(0)?["address"],
        address
    );
    at_home(&["key", "passphrase", "w"], "other")?.result(0)?;
    let send =
        ["send", "--key=w", "--account=2", "--amount=all", "--yes", "--to", &PAYEE.to_string()];
    at_home(&send, "other")?.fails("passphrase is wrong")?;
    at_home(&send, "changed")?.result(0)?;
    node.api().regtest_mine(1, None)?;
    assert_eq!(Cli::text(&node, &["balance", third])?, "0 ZPU\n");
    assert_eq!(Cli::text(&node, &["balance", &PAYEE.to_string()])?, "29.999 ZPU\n");
    at_home(&send, "changed")?.fails("insufficient_balance")
}

#[test]
fn wrong_words_are_named_and_no_wallet_is_written() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("wallet").display().to_string();
    for (last, cause) in [
        ("abuot", "word 12, \"abuot\", is not in the list; the nearest are about"),
        ("abandon", "checksum"),
        ("", "there are 11"),
    ] {
        Cli::alone(&["wallet", "restore", "--word-count=12", &path])?
            .answer(&("abandon ".repeat(11) + last))?
            .fails(cause)?;
    }
    assert_eq!(fs::read_dir(&folder)?.count(), 0);
    Ok(())
}

#[test]
fn a_waiting_payment_is_bumped_or_cancelled_and_a_confirmed_one_is_not() -> Result<()> {
    let node = regtest()?;
    let first = pay(&node, &["--dev-account=1", "--amount", "1"])?;
    let second = pay(&node, &["--dev-account=1", "--amount", "2"])?;
    let replace = |how, old: &Value, payer| {
        Cli::start(&node, &[how, text(&old["id"])?, "--yes", "--json", payer])
    };
    replace("bump", &first, "--dev-account=2")?.fails("check --key")?;
    let bumped = replace("bump", &first, "--dev-account=1")?.result(0)?;
    assert_eq!((&bumped["fee"], &bumped["nonce"]), (&"110000".into(), &0.into()));
    replace("cancel", &second, "--dev-account=1")?.result(0)?;
    node.api().regtest_mine(1, None)?;
    assert_eq!(Cli::text(&node, &["balance", &PAYEE.to_string()])?, "1 ZPU\n");
    assert_eq!(node.api().account(&dev_key(1).address())?.nonce, 2);
    replace("cancel", &bumped, "--dev-account=1")?.fails("too late")
}

#[test]
fn a_payment_signed_offline_is_broadcast_on_its_own_chain_only() -> Result<()> {
    let node = regtest()?;
    let other = Launch::new(&easy_params())?.start()?;
    let genesis = node.api().status()?.genesis_hash.to_string();
    let to = PAYEE.to_string();
    let sign = |more: &[&str]| {
        let args = [
            "send",
            "--offline",
            "--dev-account=1",
            "--amount=2.5",
            "--fee=0.001",
            "--to",
            &to,
            "--genesis",
            &genesis,
        ];
        let mut signer = Cli::alone(&[&args, more].concat())?.answer("y\n")?;
        let signed = signer.finish(0)?;
        assert!(["regtest", "2.5 ZPU", &to].iter().all(|fact| signer.log().contains(fact)));
        anyhow::Ok(signed)
    };
    let json = file(&node, "signed.json", sign(&["--nonce=0", "--json"])?)?;
    let hex = sign(&["--nonce=1"])?;
    Cli::start(&other, &["broadcast", &json])?.fails("another chain")?;
    Cli::start(&node, &["broadcast", "-"])?.answer(&hex[2..])?.fails("152 bytes")?;
    Cli::json(&node, &["broadcast", &json])?;
    let wrapped = format!("{}\r\n{}", &hex[..76], &hex[76..]);
    let mut sender =
        Cli::start(&node, &["broadcast", "-", "--wait", "--json"])?.answer(&wrapped)?;
    sender.wait_log("sent ")?;
    node.api().regtest_mine(1, None)?;
    assert!(sender.result(0)?["status"] == "confirmed" && sender.log().contains("2.5 ZPU"));
    assert_eq!(Cli::text(&node, &["balance", &to])?, "5 ZPU\n");
    Ok(())
}

#[test]
fn a_statement_adds_up_from_genesis_or_from_where_pruning_left_it() -> Result<()> {
    let mut node = regtest()?;
    let own = dev_key(0).address();
    node.api().regtest_mine(800, None)?;
    pay(&node, &["--dev-account=0", "--amount=1.5"])?;
    for payer in ["--dev-account=0", "--dev-account=1"] {
        Cli::json(&node, &["send", payer, "--yes", "--amount=3", "--to", &own.to_string()])?;
    }
    node.api().regtest_mine(1, None)?;
    let units = |cell: &str| {
        anyhow::Ok(
            i128::from(amount::parse(cell.trim_start_matches('-'))?)
                * if cell.starts_with('-') { -1 } else { 1 },
        )
    };
    let check = |node: &Node, opening: &str, rows| {
        let csv = Cli::text(node, &["history", "--csv", &own.to_string()])?;
        let mut balance = 0;
        for row in csv.lines().skip(1) {
            let cells: Vec<_> = row.split(',').collect();
            balance += units(cells[4])? + units(cells[5])?;
            assert_eq!((cells.len(), units(cells[6])?), (8, balance), "{row}");
        }
        assert_eq!(
            (balance, csv.lines().count()),
            (node.api().account(&own)?.balance.into(), rows)
        );
        assert!(csv.lines().nth(1).is_some_and(|row| row.starts_with(opening)), "{csv:.300}");
        anyhow::Ok(())
    };
    check(&node, ",0,genesis,,1000000,", 806)?;
    node.restart_with(&["--prune=768"])?;
    wait_until("pruning", || node.api().status().is_ok_and(|it| it.earliest_body == 34))?;
    check(&node, ",34,brought forward from pruned blocks,,1000330,", 773)?;

    let error = node.api().changes(&own, None, 5).unwrap_err();
    let restart = error.to_string().split("since=").nth(1).context("no advice")?[..64].parse()?;
    assert_eq!(
        (error.code(), node.api().changes(&own, Some(&restart), 5)?.added[0].height),
        (Some(&ErrorCode::Pruned), 34)
    );
    Ok(())
}
