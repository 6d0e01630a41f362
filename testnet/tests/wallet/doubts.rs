//! Sheets and records that do not fit each other, and the advice that a batch gives.

use std::{fs, os::unix::fs::symlink};

use anyhow::{Context, Result};
use zpu_testnet::{Node, command};

use crate::{process::*, support::*};

/// A node on which a sheet of three rows is paid, and the sheet's path.
fn paid_sheet() -> Result<(Node, String)> {
    let node = regtest()?;
    let path = file(&node, "s.csv", sheet(3))?;
    batch(node.api().url(), &path, &[])?.result(0)?;
    mine(&node, 1)?;
    Ok((node, path))
}

#[test]
fn a_renamed_sheet_is_refused_until_its_record_is_named() -> Result<()> {
    let (node, old) = paid_sheet()?;
    let url = node.api().url();
    let new = place(&node, "t.csv");
    fs::rename(&old, &new)?;
    for _ in 0..2 {
        batch(url, &new, &[])?.fails("s.csv.paid holds some of its rows")?;
    }
    batch(url, &new, &["--record", &format!("{old}.paid")])?.result(0)?;
    assert_paid(&node, 1..=3, 1)?;
    batch(url, &new, &["--new-payments"])?.result(0)?;
    batch(url, &new, &[])?.result(0)?;
    assert_paid(&node, 1..=3, 2)
}

#[test]
fn a_copied_or_moved_sheet_is_refused_on_any_machine_until_its_rows_are_called_new() -> Result<()> {
    let (node, path) = paid_sheet()?;
    let url = node.api().url();
    let copy = file(&node, "february.csv", sheet(4))?;
    batch(url, &copy, &[])?.fails(&format!("of the record {path}.paid"))?;

    // So it is, too, where release 0.2.0 has left the record beside a link in another folder.
    let folder = tempfile::tempdir()?;
    let moved = folder.path().join("moved.csv").display().to_string();
    fs::rename(&path, &moved)?;
    let elsewhere = format!("--data-dir={}", folder.path().display());
    batch(url, &moved, &[&elsewhere])?.fails("row 4 equals the payment")?;
    assert_paid(&node, 1..=3, 1)?;

    batch(url, &copy, &["--new-payments"])?.result(0)?;
    batch(url, &copy, &[])?.result(0)?;
    assert_paid(&node, 1..=3, 2)
}

#[test]
fn a_copy_that_was_paid_while_the_question_stood_is_noticed() -> Result<()> {
    let node = regtest()?;
    let asking = Cli::start(&node, &["send", PAYER, "--batch", &file(&node, "a.csv", sheet(2))?])?;
    asking.wait_log("Send them?")?;
    batch(node.api().url(), &file(&node, "b.csv", sheet(2))?, &[])?.result(0)?;
    asking.answer("y\n")?.fails("--new-payments")?;
    assert_paid(&node, 1..=2, 1)
}

#[test]
fn a_copy_whose_rows_were_renumbered_or_whose_dates_were_saved_anew_is_refused() -> Result<()> {
    let node = regtest()?;
    let with = |cell: &str| format!("No,address,amount\n{cell},{},0.001\n", payee(1));
    batch(node.api().url(), &file(&node, "a.csv", with("2026-05-31"))?, &[])?.result(0)?;
    for (name, cell) in [("b.csv", "5/31/26"), ("c.csv", "46173"), ("d.csv", "2")] {
        batch(node.api().url(), &file(&node, name, with(cell))?, &[])?.fails("--new-payments")?;
    }
    assert_paid(&node, 1..=1, 1)
}

#[test]
fn of_copies_that_are_started_together_one_pays() -> Result<()> {
    let node = regtest()?;
    let mut runs = Vec::new();
    for name in ["a.csv", "b.csv", "c.csv", "d.csv"] {
        runs.push(batch(node.api().url(), &file(&node, name, sheet(2))?, &[])?);
    }
    let paid = runs.iter_mut().filter_map(|run| run.finish(0).ok()).count();
    assert_eq!(paid, 1);
    assert_paid(&node, 1..=2, 1)
}

#[test]
fn a_dated_sheet_that_was_edited_after_0_2_0_paid_it_is_refused() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let of = |month: &str| format!("address,amount,note\n{},0.001,{month}\n", payee(1));
    let path = file(&node, "s.csv", of("May"))?;
    batch(url, &path, &[])?.result(0)?;
    // That release noted only the payments.
    let record = fs::read_to_string(format!("{path}.paid"))?;
    let is_newer = |line: &&str| [" cells ", " at ", "title "].iter().any(|it| line.contains(it));
    let old: String = record.split_inclusive('\n').filter(|line| !is_newer(line)).collect();
    fs::write(format!("{path}.paid"), old)?;
    fs::write(&path, of("June"))?;
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(5);
    fs::File::options().write(true).open(&path)?.set_modified(later)?;

    batch(url, &path, &[])?.fails("the sheet was saved since")?;
    batch(url, &path, &["--same-payments"])?.result(0)?;
    batch(url, &path, &[])?.result(0)?;
    assert_paid(&node, 1..=1, 1)
}

#[test]
fn cancelling_a_payment_that_was_bumped_says_what_to_do() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let id = send(url, 1, &[])?.result(0)?["id"].take();
    paying(url, &["bump", text(&id)?])?.result(0)?;
    paying(url, &["cancel", text(&id)?])?.fails("run this again with that one's id")
}

#[test]
fn another_months_title_is_refused_under_the_old_name_and_is_new_only_if_the_user_says_so()
-> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let titled = |title: &str| format!("{title}\n{}", sheet(2));
    let path = file(&node, "s.csv", titled("Payroll for January"))?;
    batch(url, &path, &[])?.result(0)?;
    fs::write(&path, titled("Payroll for February"))?;
    batch(url, &path, &[])?.fails("under another title")?;
    let february = file(&node, "february.csv", titled("Payroll for February"))?;
    batch(url, &february, &[])?.fails("--new-payments")?;
    batch(url, &february, &["--new-payments"])?.result(0)?;

    fs::write(&path, titled("January's payroll"))?;
    batch(url, &path, &["--same-payments"])?.result(0)?;
    batch(url, &path, &[])?.result(0)?;
    assert_paid(&node, 1..=2, 2)
}

#[test]
fn a_row_that_an_equal_payment_has_displaced_can_be_taken_out() -> Result<()> {
    let mut node = regtest()?;
    let url = node.api().url().to_owned();
    let path = file(&node, "s.csv", sheet(2))?;
    batch(&url, &path, &[])?.result(0)?;
    lose_mempool(&mut node)?;
    send(&url, 1, &["--fee=0.002"])?.result(0)?;
    mine(&node, 1)?;
    batch(&url, &path, &[])?.fails("If the row is not to be paid, remove it")?;
    fs::write(&path, sheet(2).replace(",0.001", ",0.005"))?;
    batch(&url, &path, &[])?.fails("a new row pays that payee too")?;
    fs::write(&path, sheet(2).replace(&format!("{},0.001\n", payee(1)), ""))?;
    batch(&url, &path, &[])?.result(0)?;
    assert_paid(&node, 1..=2, 1)
}

#[test]
fn a_record_beside_a_link_in_the_current_folder_is_found() -> Result<()> {
    let (node, path) = paid_sheet()?;
    let folder = tempfile::tempdir()?;
    symlink(&path, folder.path().join("l.csv"))?;
    fs::copy(format!("{path}.paid"), folder.path().join("l.csv.paid"))?;
    fs::remove_file(format!("{path}.paid"))?;
    let mut cli = command("zpu-cli");
    cli.args(["send", "--node", node.api().url(), "--yes", PAYER, "--batch", &path]);
    Cli::spawn(cli.current_dir(&folder))?.fails("l.csv.paid holds some of its rows")?;
    assert_paid(&node, 1..=3, 1)
}

#[test]
fn rows_whose_other_cells_have_changed_are_refused_and_earlier_runs_are_named() -> Result<()> {
    let (node, path) = paid_sheet()?;
    let url = node.api().url();
    let june = sheet(4).replace('\n', ",June\n").replacen("June", "Month", 1);
    fs::write(&path, &june)?;
    batch(url, &path, &[])?.fails("an earlier run sent rows 2-4, and other cells")?;
    let mut same = batch(url, &path, &["--same-payments"])?;
    let rows = same.result(0)?["payments"].take();
    assert_eq!((&rows[2]["earlier"], &rows[3]["earlier"]), (&true.into(), &false.into()));
    let log = same.log();
    let (preview, progress) = log.split_once("left after").context("no preview")?;
    for told in [preview, progress] {
        assert!(told.contains("rows 2-4 by an earlier run, 20"), "{told}");
    }
    assert_paid(&node, 1..=4, 1)?;

    // A second row with equal terms is the new one, wherever it stands.
    let july = format!("Month\n{},0.001,July\n", payee(1));
    fs::write(&path, june.replace("Month\n", &july))?;
    let table = Cli::text(&node, &["send", PAYER, "--yes", "--batch", &path])?;
    let is_new: Vec<_> = table.lines().skip(1).map(|line| line.contains("this run")).collect();
    assert_eq!(is_new, [true, false, false, false, false], "{table}");
    assert_paid(&node, 1..=1, 2)
}

#[test]
fn a_record_that_was_cut_is_refused_and_one_that_a_kill_tore_is_finished() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let path = file(&node, "s.csv", sheet(3))?;
    batch(url, &path, &[])?.result(0)?;
    let record = format!("{path}.paid");
    let whole = fs::read_to_string(&record)?;
    let between_lines = whole.find("\n2 ").context("no third row")? + 1;
    let heading = whole.find('\n').context("no heading")? + 1;
    // First the payments wait, and then they are mined.
    for _ in 0..2 {
        for length in [whole.len() - 20, between_lines, heading, 30, 0] {
            fs::write(&record, &whole[..length])?;
            batch(url, &path, &[])?.fails("row 4 equals the payment")?;
            assert_eq!(fs::read_to_string(&record)?, whole[..length]);
        }
        mine(&node, 1)?;
    }
    fs::write(&record, whole + "3 01ab")?;
    fs::write(&path, sheet(4))?;
    batch(url, &path, &[])?.result(0)?;
    assert_paid(&node, 1..=4, 1)?;
    fs::write(&record, "")?;
    batch(url, &path, &["--new-payments"])?.result(0)?;
    assert_paid(&node, 1..=4, 2)
}

#[test]
fn the_advice_on_a_changed_amount_pays_only_the_difference() -> Result<()> {
    let (node, path) = paid_sheet()?;
    fs::write(&path, sheet(3).replace(",0.002", ",0.004"))?;
    let mut refused = batch(node.api().url(), &path, &[])?;
    refused.finish(1)?;
    let advice = refused.log();
    assert!(advice.contains("add a row for the difference") && !advice.contains("cancel"));
    fs::write(&path, format!("{}{},0.002\n", sheet(3), payee(2)))?;
    batch(node.api().url(), &path, &[])?.result(0)?;
    assert_paid(&node, 2..=2, 2)?;
    assert_paid(&node, 3..=3, 1)
}

#[test]
fn a_cancelled_row_is_not_paid_after_a_hundred_blocks() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let path = file(&node, "s.csv", sheet(1))?;
    let ids = batch(url, &path, &[])?.result(0)?["ids"].take();
    paying(url, &["cancel", text(&ids[0])?])?.result(0)?;
    mine(&node, 101)?;
    batch(url, &path, &[])?.fails("--pay-again")?;
    assert_paid(&node, 1..=1, 0)?;
    batch(url, &path, &["--pay-again"])?.result(0)?;
    assert_paid(&node, 1..=1, 1)
}

#[test]
fn a_label_above_the_words_is_passed_over() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("wallet").display().to_string();
    let backup = format!("Seed phrase:\n{}art\n", "abandon ".repeat(23));
    Cli::alone(&["wallet", "restore", &path])?.answer(&backup)?.finish(0)?;
    Ok(())
}
