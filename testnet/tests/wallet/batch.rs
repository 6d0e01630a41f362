//! `send --batch`.

use std::fs;

use anyhow::{Context, Result};
use zpu_consensus::{Address, Hash, amount, encode};
use zpu_genesis::dev_key;
use zpu_testnet::{FEE, Node, Signal, wait_until};

use crate::process::*;

fn payee(row: u64) -> Address {
    Address(Hash::tagged("test/payee/", &[&row.to_le_bytes()]).0)
}

fn sheet(rows: u64) -> String {
    let row = |row| format!("{},{}\n", payee(row), amount::format(row * 1_000_000));
    ["address,amount\n".into()].into_iter().chain((1..=rows).map(row)).collect()
}

fn send(node: &Node, path: &str) -> Result<Cli> {
    Cli::start(node, &["send", "--json", "--yes", "--dev-account=1", "--batch", path])
}

fn assert_paid_once(node: &Node, rows: u64) -> Result<()> {
    node.api().regtest_mine(1, None)?;
    for row in 1..=rows {
        assert_eq!(node.api().account(&payee(row))?.balance, row * 1_000_000, "row {row}");
    }
    Ok(())
}

#[test]
fn a_thousand_rows_are_paid_once_through_kills_an_interrupt_and_a_crash_of_the_node() -> Result<()>
{
    let mut node = regtest()?;
    let path = file(&node, "pay.csv", sheet(1000))?;
    let noted =
        || fs::read_to_string(format!("{path}.paid")).map_or(0, |text| text.lines().count());
    // It is stopped between looks, so that it cannot finish unseen.
    let run_until = |node: &Node, rows| {
        let sender = send(node, &path)?;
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
    send(&node, &path)?.fails("another zpu-cli is paying")?;
    drop(frozen);
    node.api().regtest_mine(1, None)?;

    let mut interrupted = run_until(&node, 300)?;
    interrupted.signal(Signal::INT)?;
    interrupted.signal(Signal::CONT)?;
    let paid = interrupted.result(1)?["ids"].as_array().context("no ids")?.len();
    assert!(
        interrupted.log().contains(&format!("paid: rows 2-{}\n", paid + 1)),
        "{}",
        interrupted.log()
    );
    assert_eq!(node.api().account(&dev_key(1).address())?.next_nonce, paid as u64);

    drop(run_until(&node, 500)?);
    node.kill()?;
    node.restart()?;
    // The spreadsheet is saved in another way meanwhile.
    let resaved =
        format!("\u{feff}Payroll;\n;\n{}", sheet(1000).replace(',', ";").replace('.', ","))
            .replace('\n', "\r\n");
    fs::write(&path, resaved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())?;
    let finished = send(&node, &path)?.result(0)?;
    assert_eq!(finished["ids"].as_array().map(Vec::len), Some(1000));
    assert_paid_once(&node, 1000)?;
    let again = send(&node, &path)?.result(0)?;
    assert_eq!((&again["ids"], &again["paid_before"]), (&finished["ids"], &1000.into()));
    assert_eq!(node.api().status()?.mempool, 0);
    Ok(())
}

#[test]
fn nothing_is_sent_unless_every_row_is_good_and_the_total_is_agreed() -> Result<()> {
    let node = regtest()?;
    let wrong = file(&node, "wrong.csv", sheet(3) + &format!("{},\"1,000\"\n", payee(4)))?;
    send(&node, &wrong)?.fails("row 5: the amount is \"1,000\": it could be 1000")?;
    let dear = file(&node, "dear.csv", sheet(3) + &format!("{},999999.99\n", payee(4)))?;
    send(&node, &dear)?.fails("insufficient_balance")?;
    let good = file(&node, "good.csv", sheet(3))?;
    let asking = Cli::start(&node, &["send", "--dev-account=1", "--batch", &good])?;
    asking.wait_log("0.06 ZPU")?;
    asking.answer("n\n")?.fails("nothing was sent")?;
    assert_eq!(node.api().status()?.mempool, 0);

    send(&node, &good)?.result(0)?;
    fs::write(&good, sheet(4))?;
    send(&node, &good)?.fails("it is of other payments")
}

#[test]
fn a_bumped_row_is_paid_and_a_row_whose_nonce_went_elsewhere_is_not() -> Result<()> {
    let node = regtest()?;
    let path = file(&node, "pay.csv", sheet(3))?;
    let ids = send(&node, &path)?.result(0)?["ids"].take();
    Cli::json(&node, &["bump", "--yes", "--dev-account=1", ids[0].as_str().context("no id")?])?;
    let rival =
        dev_key(1).transfer(&node.launch().params().genesis().hash, payee(9), 1, 2 * FEE, 1);
    Cli::json(&node, &["broadcast", &file(&node, "rival", hex::encode(encode(&rival)))?])?;
    send(&node, &path)?.fails("row 3 is in doubt")?;
    node.api().regtest_mine(1, None)?;
    wait_until("an empty pool", || node.api().status().is_ok_and(|it| it.mempool == 0))?;
    assert_eq!(send(&node, &path)?.result(0)?["paid_before"], 2);
    assert_paid_once(&node, 3)
}
