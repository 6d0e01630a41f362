//! What the tests of paying share: payees, sheets, and things that befall a regtest node.

use std::{fs, ops::RangeInclusive};

use anyhow::{Context, Result};
use serde_json::Value;
use zpu_consensus::{Address, Hash, Terms, Transaction, amount};
use zpu_genesis::dev_key;
use zpu_testnet::Node;

use crate::process::Cli;

/// Dev account 1 pays in all these tests.
pub(crate) const PAYER: &str = "--dev-account=1";

pub(crate) fn payer() -> Address {
    dev_key(1).address()
}

pub(crate) fn payee(number: u64) -> Address {
    Address(Hash::tagged("test/payee/", &[&number.to_le_bytes()]).0)
}

/// What a [`sheet`] owes a payee, in units.
pub(crate) fn due(number: u64) -> u64 {
    number * 100_000
}

/// A sheet for the payees from 1 on. Payee N is in row N + 1.
pub(crate) fn sheet(payees: u64) -> String {
    let row = |number| format!("{},{}\n", payee(number), amount::format(due(number)));
    ["address,amount\n".into()].into_iter().chain((1..=payees).map(row)).collect()
}

/// Starts a command that pays, without asking and for JSON, through the node or proxy at `url`.
pub(crate) fn paying(url: &str, args: &[&str]) -> Result<Cli> {
    Cli::alone(&[args, &["--node", url, "--yes", "--json", PAYER]].concat())
}

pub(crate) fn batch(url: &str, path: &str, flags: &[&str]) -> Result<Cli> {
    paying(url, &[&["send", "--batch", path], flags].concat())
}

/// Starts a `send` of what a sheet owes this payee.
pub(crate) fn send(url: &str, number: u64, flags: &[&str]) -> Result<Cli> {
    let to = payee(number).to_string();
    let amount = amount::format(due(number));
    paying(url, &[&["send", "--to", &to, "--amount", &amount], flags].concat())
}

/// The same payment as another program would sign it.
pub(crate) fn sign(node: &Node, number: u64, fee: u64, nonce: u64) -> Transaction {
    let genesis = node.launch().params().genesis().hash;
    dev_key(1).transfer(&genesis, Terms { to: payee(number), amount: due(number), fee, nonce })
}

pub(crate) fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("{value} is no text"))
}

/// The state of each row in a batch's JSON.
pub(crate) fn states(result: &Value) -> Vec<&str> {
    let payments = result["payments"].as_array().into_iter().flatten();
    payments.filter_map(|payment| payment["state"].as_str()).collect()
}

pub(crate) fn mine(node: &Node, blocks: u64) -> Result<()> {
    node.api().regtest_mine(blocks, None)?;
    Ok(())
}

pub(crate) fn wait_mempool(node: &Node, payments: usize) -> Result<()> {
    node.wait(&format!("{payments} waiting payments"), |status| status.mempool == payments)?;
    Ok(())
}

/// Mines what waits, and checks that each of these payees has been paid so many times.
pub(crate) fn assert_paid(node: &Node, payees: RangeInclusive<u64>, times: u64) -> Result<()> {
    mine(node, 1)?;
    for number in payees {
        let balance = node.api().account(&payee(number))?.balance;
        assert_eq!(balance, times * due(number), "payee {number}");
    }
    Ok(())
}

/// Kills the node, and starts it without the payments that waited.
pub(crate) fn lose_mempool(node: &mut Node) -> Result<()> {
    node.kill()?;
    fs::remove_file(node.launch().chain_folder().join("mempool.bin")).ok();
    node.restart()
}

/// Gives `to` the best chain of `from`, as when a partition heals.
pub(crate) fn share_chain(from: &Node, to: &Node) -> Result<()> {
    for height in 1..=from.api().status()?.height {
        to.api().submit_block(from.api().raw_block(height)?.raw)?;
    }
    to.wait_tip(&from.api().status()?.best_hash)?;
    Ok(())
}
