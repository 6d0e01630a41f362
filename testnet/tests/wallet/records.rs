//! A batch's record: where it is, which sheets it fits, and those of earlier releases.

use std::{fs, os::unix::fs::symlink};

use anyhow::Result;
use zpu_consensus::{Transaction, amount};

use crate::{
    process::{file, place, regtest, source},
    support::*,
};

#[test]
fn a_sheet_is_paid_once_by_whichever_of_its_names_it_is_run() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let path = file(&node, "pay.csv", sheet(2))?;
    let link = place(&node, "current.csv");
    symlink(&path, &link)?;
    batch(url, &link, &[])?.result(0)?;
    batch(url, &path, &[])?.result(0)?;
    assert_paid(&node, 1..=2, 1)?;

    // Release 0.2.0 put the record beside the link.
    fs::rename(format!("{path}.paid"), format!("{link}.paid"))?;
    fs::write(&path, sheet(1))?;
    batch(url, &link, &[])?.fails("the sheet has no such row")?;
    assert!(fs::exists(format!("{link}.paid"))?);
    fs::write(&path, sheet(2))?;
    assert_eq!(batch(url, &link, &[])?.result(0)?["paid_before"], 2);
    assert_eq!(batch(url, &path, &[])?.result(0)?["paid_before"], 2);
    fs::copy(format!("{path}.paid"), format!("{link}.paid"))?;
    batch(url, &link, &[])?.fails("two records")?;

    let second_name = place(&node, "second.csv");
    fs::hard_link(&path, &second_name)?;
    batch(url, &second_name, &[])?.fails("--record")?;
    batch(url, "/dev/stdin", &[])?.answer(&sheet(2))?.fails("--record")?;
    assert_paid(&node, 1..=2, 1)
}

#[test]
fn a_row_that_is_added_to_a_paid_sheet_is_paid_and_one_that_is_changed_is_refused() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let path = file(&node, "pay.csv", sheet(3))?;
    batch(url, &path, &[])?.result(0)?;
    mine(&node, 1)?;
    let mut rows: Vec<_> = sheet(4).lines().map(|row| format!("{row}\n")).collect();
    rows[1..].reverse();
    fs::write(&path, rows.concat())?;
    let extended = batch(url, &path, &[])?.result(0)?;
    assert_eq!(states(&extended), ["sent", "paid", "paid", "paid"]);

    fs::write(&path, rows.concat().replace(",0.004", ",0.4"))?;
    batch(url, &path, &[])?.fails("the sheet has no such row")?;
    // Once its payment is cancelled, a row may go.
    paying(url, &["cancel", text(&extended["ids"][0])?])?.result(0)?;
    batch(url, &path, &[])?.fails("the sheet has no such row")?;
    mine(&node, 1)?;
    batch(url, &path, &[])?.result(0)?;
    assert_paid(&node, 1..=3, 1)?;
    assert_eq!(node.api().account(&payee(4))?.balance, 40_000_000);
    Ok(())
}

/// The released `zpu-cli` paid this sheet on regtest from dev account 1, until `ulimit -f 2` ended
/// it in the middle of the sixth payment's line.
#[test]
fn a_batch_that_release_0_2_0_left_unfinished_is_finished() -> Result<()> {
    let node = regtest()?;
    let fixture =
        |name| fs::read_to_string(source(&format!("testnet/tests/fixtures/0.2.0/{name}")));
    let sheet = fixture("payroll.csv")?;
    let record = fixture("payroll.csv.paid")?;
    let path = file(&node, "payroll.csv", &sheet)?;
    file(&node, "payroll.csv.paid", &record)?;
    let mut signed = Vec::new();
    for line in record.lines().skip(1).take(5) {
        signed.push(Transaction::decode(&hex::decode(&line[2..])?)?);
    }
    // Two of its payments are mined, one waits, and two are lost.
    node.api().submit_transaction(&signed[0])?;
    node.api().submit_transaction(&signed[1])?;
    mine(&node, 1)?;
    node.api().submit_transaction(&signed[2])?;

    let finished = batch(node.api().url(), &path, &[])?.result(0)?;
    assert_eq!((&finished["paid_before"], &finished["sent_before"]), (&2.into(), &1.into()));
    for (index, payment) in signed.iter().enumerate() {
        assert_eq!(finished["ids"][index], payment.id().to_string());
    }
    mine(&node, 1)?;
    assert_eq!(batch(node.api().url(), &path, &[])?.result(0)?["paid_before"], 8);
    mine(&node, 1)?;
    for (address, due) in sheet.lines().skip(1).filter_map(|row| row.split_once(',')) {
        assert_eq!(node.api().account(&address.parse()?)?.balance, amount::parse(due)?);
    }
    Ok(())
}
