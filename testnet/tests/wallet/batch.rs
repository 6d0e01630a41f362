//! `send --batch`.

use std::fs;

use anyhow::{Context, Result};
use zpu_api::MempoolQuery;
use zpu_consensus::{Transaction, encode};
use zpu_testnet::{FEE, Node, Signal};

use crate::{process::*, proxy::Proxy, support::*};

fn run(node: &Node, path: &str) -> Result<Cli> {
    batch(node.api().url(), path, &[])
}

#[test]
fn a_thousand_rows_are_paid_once_through_kills_an_interrupt_and_a_crash_of_the_node() -> Result<()>
{
    let mut node = regtest()?;
    let path = file(&node, "pay.csv", sheet(1000))?;
    let noted = || {
        fs::read_to_string(format!("{path}.paid"))
            .map_or(0, |text| text.lines().filter(|line| line.split(' ').count() == 2).count())
    };
    // It is stopped between looks, so that it cannot finish unseen.
    let run_until = |node: &Node, rows| {
        let sender = run(node, &path)?;
        for _ in 0..200_000 {
            sender.signal(Signal::STOP)?;
            if noted() > rows {
                return Ok(sender);
            }
            sender.signal(Signal::CONT)?;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        anyhow::bail!("{}", sender.log())
    };
    let frozen = run_until(&node, 100)?;
    run(&node, &path)?.fails("another zpu-cli is paying")?;
    drop(frozen);
    node.api().regtest_mine(1, None)?;

    let mut interrupted = run_until(&node, 300)?;
    interrupted.signal(Signal::INT)?;
    interrupted.signal(Signal::CONT)?;
    let sent = interrupted.result(1)?["ids"].as_array().context("no ids")?.len();
    let unsent = format!("unsent: rows {}-1001\n", sent + 2);
    assert!(interrupted.log().contains(&unsent), "{}", interrupted.log());
    assert_eq!(node.api().account(&payer())?.next_nonce, sent as u64);

    drop(run_until(&node, 500)?);
    lose_mempool(&mut node)?;
    // The spreadsheet is saved in another way meanwhile.
    let resaved =
        format!("\u{feff}Payroll;\n;\n{}", sheet(1000).replace(',', ";").replace('.', ","))
            .replace('\n', "\r\n");
    fs::write(&path, resaved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
    let finished = run(&node, &path)?.result(0)?;
    assert_eq!(finished["ids"].as_array().map(Vec::len), Some(1000));
    assert_paid(&node, 1..=1000, 1)?;

    // Finding that out takes a few pages of the history, and no request for each row.
    let proxy = Proxy::start(&node, |request| request.forward())?;
    let again = batch(proxy.url(), &path, &[])?.result(0)?;
    assert!(proxy.count("") < 25, "{} requests", proxy.count(""));
    assert_eq!((&again["ids"], &again["paid_before"]), (&finished["ids"], &1000.into()));
    assert_eq!(node.api().status()?.mempool, 0);
    Ok(())
}

#[test]
fn nothing_is_sent_unless_every_row_is_good_and_the_total_is_agreed() -> Result<()> {
    let node = regtest()?;
    let wrong = file(&node, "wrong.csv", sheet(3) + &format!("{},\"1,000\"\n", payee(4)))?;
    run(&node, &wrong)?.fails("row 5, column B")?;
    let dear = file(&node, "dear.csv", sheet(3) + &format!("{},999999.999\n", payee(4)))?;
    run(&node, &dear)?.fails("insufficient_balance")?;
    let good = file(&node, "good.csv", sheet(3))?;
    let asking = Cli::start(&node, &["send", "--dev-account=1", "--batch", &good])?;
    asking.wait_log("Send them?")?;
    let first_row = format!("row 2: 0.001 ZPU to {}", payee(1));
    for fact in ["column A (\"address\")", "column B (\"amount\")", &first_row, "0.006 ZPU"] {
        assert!(asking.log().contains(fact), "{fact} is not in {}", asking.log());
    }
    asking.answer("n\n")?.fails("nothing was sent")?;
    assert_eq!(node.api().status()?.mempool, 0);
    Ok(())
}

#[test]
fn a_dry_run_lists_the_rows_and_neither_sends_nor_writes() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let path = file(&node, "pay.csv", sheet(2))?;
    let listed = batch(url, &path, &["--dry-run"])?.result(0)?;
    assert_eq!(states(&listed), ["unsent", "unsent"]);
    assert_eq!(listed["payments"][1]["to"], payee(2).to_string());
    assert_eq!(listed["payments"][1]["amount"], due(2).to_string());
    assert!(!fs::exists(format!("{path}.paid"))?);
    // It would otherwise pay, as it is of batches only.
    send(url, 1, &["--dry-run"])?.finish(2)?;
    assert_eq!(node.api().status()?.mempool, 0);

    assert_eq!(states(&run(&node, &path)?.result(0)?), ["sent", "sent"]);
    let again = run(&node, &path)?.result(0)?;
    assert_eq!((&again["paid_before"], &again["sent_before"]), (&0.into(), &2.into()));
    mine(&node, 1)?;
    assert_eq!(states(&batch(url, &path, &["--dry-run"])?.result(0)?), ["paid", "paid"]);
    Ok(())
}

#[test]
fn a_bumped_row_is_paid_and_a_displaced_one_waits_for_a_hundred_blocks_or_the_flag() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let path = file(&node, "pay.csv", sheet(4))?;
    let ids = run(&node, &path)?.result(0)?["ids"].take();
    paying(url, &["bump", text(&ids[0])?])?.result(0)?;
    node.api().submit_transaction(&sign(&node, 2, 2 * FEE, 1))?;
    node.api().submit_transaction(&sign(&node, 9, 2 * FEE, 2))?;
    let insisting = batch(url, &path, &["--pay-again"])?.result(1)?;
    assert_eq!(states(&insisting), ["sent", "sent", "displaced", "sent"]);
    mine(&node, 99)?;
    run(&node, &path)?.fails("--pay-again")?;
    mine(&node, 1)?;
    let finished = run(&node, &path)?.result(0)?;
    assert_eq!(states(&finished), ["paid", "paid", "sent", "paid"]);

    paying(url, &["cancel", text(&finished["ids"][2])?])?.result(0)?;
    mine(&node, 1)?;
    run(&node, &path)?.fails("displaced: row 4")?;
    batch(url, &path, &["--pay-again"])?.result(0)?;
    assert_paid(&node, 1..=4, 1)
}

#[test]
fn a_row_that_is_displaced_on_a_branch_that_then_loses_is_paid_once() -> Result<()> {
    let cut_off = regtest()?;
    let other = regtest()?;
    let path = file(&other, "pay.csv", sheet(3))?;
    run(&cut_off, &path)?.result(0)?;
    mine(&cut_off, 3)?;
    send(other.api().url(), 9, &[])?.result(0)?;
    mine(&other, 1)?;
    let rerun = run(&other, &path)?.result(1);
    share_chain(&cut_off, &other)?;
    assert_paid(&other, 1..=3, 1)?;
    assert_eq!(states(&rerun?), ["displaced", "sent", "sent"]);
    assert_eq!(run(&other, &path)?.result(0)?["paid_before"], 3);
    Ok(())
}

#[test]
fn rows_that_are_queued_behind_a_lost_nonce_are_not_called_paid_and_the_gap_is_filled() -> Result<()>
{
    let mut node = regtest()?;
    let path = file(&node, "pay.csv", sheet(3))?;
    send(node.api().url(), 9, &[])?.result(0)?;
    let ids = run(&node, &path)?.result(0)?["ids"].take();
    let waiting = node.api().mempool(MempoolQuery::default())?.transactions;
    lose_mempool(&mut node)?;
    for row in &waiting[1..] {
        let signature = row.transfer.signature.as_slice().try_into()?;
        let payment = sign(&node, row.transfer.nonce, FEE, row.transfer.nonce);
        node.api().submit_transaction(&Transaction { signature, ..payment })?;
    }
    assert_eq!(node.api().mempool(MempoolQuery::default())?.queued, 3);

    let mut again = run(&node, &path)?;
    let result = again.result(0)?;
    assert_paid(&node, 1..=3, 1)?;
    assert_eq!((&result["ids"], states(&result)), (&ids, vec!["sent"; 3]));
    assert!(again.log().contains("fills each lost nonce"), "{}", again.log());
    Ok(())
}

#[test]
fn a_lost_sheet_does_not_count_the_payments_of_an_equal_one() -> Result<()> {
    for fee in ["--fee=0.001", "--fee=0.002"] {
        let mut node = regtest()?;
        let january = file(&node, "january.csv", sheet(2))?;
        let february = file(&node, "february.csv", sheet(2))?;
        run(&node, &january)?.result(0)?;
        lose_mempool(&mut node)?;
        let url = node.api().url();
        batch(url, &february, &[fee])?.result(0)?;
        assert_paid(&node, 1..=2, 1)?;
        assert_eq!(states(&run(&node, &january)?.result(1)?), ["displaced"; 2]);
        batch(url, &january, &["--pay-again"])?.result(0)?;
        assert_paid(&node, 1..=2, 2)?;
    }
    Ok(())
}

#[test]
fn a_waiting_payment_is_replaced_only_by_the_flag() -> Result<()> {
    let mut node = regtest()?;
    let path = file(&node, "pay.csv", sheet(1))?;
    batch(node.api().url(), &path, &["--fee=0.002"])?.result(0)?;
    lose_mempool(&mut node)?;
    let url = node.api().url();
    let at_prompt = |args: &[&str]| {
        let asking = Cli::start(&node, &[&["send", PAYER], args].concat())?;
        asking.wait_log("[y/N]")?;
        anyhow::Ok(asking)
    };
    let left_batch = at_prompt(&["--batch", &path])?;
    let to = payee(3).to_string();
    let left_send = at_prompt(&["--nonce=0", "--fee=0.005", "--amount=1", "--to", &to])?;
    let other = send(url, 9, &[])?.result(0)?["id"].take();
    let signed = file(&node, "signed", hex::encode(encode(&sign(&node, 2, 2 * FEE, 0))))?;
    left_batch.answer("y\n")?.fails("--replace")?;
    left_send.answer("y\n")?.fails("--replace")?;
    Cli::start(&node, &["broadcast", &signed])?.fails("--replace")?;
    Cli::json(&node, &["tx", text(&other)?])?;

    Cli::json(&node, &["broadcast", &signed, "--replace"])?;
    assert_eq!(node.api().mempool(MempoolQuery::default())?.transactions[0].transfer.to, payee(2));
    batch(url, &path, &["--replace"])?.result(0)?;
    assert_paid(&node, 1..=1, 1)?;
    assert_paid(&node, 2..=9, 0)
}

#[test]
fn a_batch_that_was_refused_for_its_fee_is_paid_with_a_better_one() -> Result<()> {
    for is_nonce_used_meanwhile in [false, true] {
        let node = regtest()?;
        let url = node.api().url();
        let path = file(&node, "pay.csv", sheet(3))?;
        batch(url, &path, &["--fee=0.0001"])?.fails("fee_too_low")?;
        if is_nonce_used_meanwhile {
            send(url, 9, &[])?.result(0)?;
        }
        run(&node, &path)?.result(0)?;
        assert_paid(&node, 1..=3, 1)?;
    }
    Ok(())
}
