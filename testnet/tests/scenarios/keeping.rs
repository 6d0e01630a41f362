//! The node keeps what it has acknowledged: payments, their replacements, and reverted payments.

use std::fs;

use zpu_api::{MempoolQuery, TransactionStatus};
use zpu_consensus::{Address, Hash, Terms, Transaction, encode};
use zpu_genesis::dev_key;
use zpu_testnet::{ChainBuilder, FEE, Launch, Node, easy_params, wait_until};

use crate::{pools::pool, shim::Shim, support::*};

const PAYEE: Address = Address([0x42; 32]);

fn payment(payer: u32, amount: u64, fee: u64, nonce: u64) -> Transaction {
    dev_key(payer).transfer(&easy_params().genesis().hash, Terms { to: PAYEE, amount, fee, nonce })
}

fn lone_launch() -> Result<Launch> {
    Ok(Launch::new(&easy_params())?.args(["--bootstrap", "--no-discovery"]))
}

fn crash(node: &mut Node) -> Result<()> {
    node.kill()?;
    node.restart()
}

#[track_caller]
fn assert_pooled(node: &Node, expected: &[&Transaction]) {
    let listed = node.api().mempool(MempoolQuery::default()).unwrap().transactions;
    let mut pooled: Vec<Hash> = listed.iter().map(|each| each.transfer.id).collect();
    let mut expected: Vec<Hash> = expected.iter().map(|each| each.id()).collect();
    pooled.sort();
    expected.sort();
    assert_eq!(pooled, expected);
}

/// Three branches from genesis, each heavier than the last. The first two confirm a payment each.
fn three_branches() -> ([ChainBuilder; 3], [Transaction; 2]) {
    let payments = [payment(0, 1, FEE, 0), payment(1, 1, FEE, 0)];
    let mut branches = [(); 3].map(|()| ChainBuilder::new(&easy_params()));
    branches[0].push(vec![payments[0].clone()]);
    branches[1].push(vec![payments[1].clone()]);
    branches[1].grow(1);
    branches[2].grow(3);
    (branches, payments)
}

#[test]
fn a_payment_outlives_a_kill_and_one_that_was_replaced_or_displaced_does_not() -> Result<()> {
    let mut node = lone_launch()?.start()?;
    let balance = node.api().account(&dev_address(0))?.balance;
    let first = payment(0, 1, FEE, 0);
    let second = payment(0, balance / 2, FEE, 1);
    pool(&node, &[first.clone(), second.clone()])?;
    crash(&mut node)?;
    assert_pooled(&node, &[&first, &second]);

    // A clean stop writes them where every release looks.
    node.stop()?;
    let file = fs::read(node.launch().chain_folder().join("mempool.bin"))?;
    assert_eq!(file, [&b"ZPUPOOL1"[..], &encode(&vec![first, second])].concat());
    node.restart()?;

    // It takes the first one's nonce, and the money of the second.
    let replacement = payment(0, balance / 2, 3 * FEE, 0);
    node.api().submit_transaction(&replacement)?;
    for _ in 0..2 {
        crash(&mut node)?;
        assert_pooled(&node, &[&replacement]);
    }
    Ok(())
}

#[test]
fn reverted_payments_outlive_two_reorganisations_and_a_kill() -> Result<()> {
    let (branches, payments) = three_branches();
    let mut node = lone_launch()?.start()?;
    for branch in &branches {
        submit(&node, branch.blocks())?;
    }
    crash(&mut node)?;
    assert_pooled(&node, &[&payments[0], &payments[1]]);
    Ok(())
}

#[test]
fn payments_that_two_imports_have_reverted_are_pooled_at_the_next_start() -> Result<()> {
    let (branches, payments) = three_branches();
    let mut launch = lone_launch()?;
    for branch in &branches {
        launch = launch.holding(branch)?;
    }
    assert_pooled(&launch.start()?, &[&payments[0], &payments[1]]);
    Ok(())
}

#[test]
fn a_reverted_payment_that_is_then_displaced_does_not_come_back() -> Result<()> {
    let mut node = lone_launch()?.start()?;
    let balance = node.api().account(&dev_address(0))?.balance;
    let mut reverted = ChainBuilder::new(&easy_params());
    reverted.push(vec![payment(0, 1, FEE, 0), payment(0, balance / 2, FEE, 1)]);
    submit(&node, reverted.blocks())?;
    submit(&node, ChainBuilder::new(&easy_params()).grow(2).blocks())?;
    let replacement = payment(0, balance / 2, 3 * FEE, 0);
    node.api().submit_transaction(&replacement)?;
    crash(&mut node)?;
    assert_pooled(&node, &[&replacement]);
    Ok(())
}

#[test]
fn a_node_that_cannot_save_its_pool_acknowledges_nothing_until_it_can() -> Result<()> {
    let shim = Shim::new()?;
    let mut node = shim.under(lone_launch()?).start()?;
    let saved = payment(0, 1, FEE, 0);
    let in_doubt = payment(1, 1, FEE, 0);
    let refused = payment(2, 1, FEE, 0);
    node.api().submit_transaction(&saved)?;
    shim.fail_pool_syncs(true)?;
    for _ in 0..2 {
        let error = node.api().submit_transaction(&in_doubt).unwrap_err();
        assert_mentions(&error.to_string(), &["may still be mined", "(internal)"]);
    }
    let error = node.api().submit_transaction(&refused).unwrap_err();
    assert_mentions(&error.to_string(), &["is not taken", "(disk_full)"]);
    assert_pooled(&node, &[&saved, &in_doubt]);
    node.wait_log("No space left")?;

    shim.fail_pool_syncs(false)?;
    wait_until("payments to be taken", || node.api().submit_transaction(&refused).is_ok())?;
    crash(&mut node)?;
    assert_pooled(&node, &[&saved, &in_doubt, &refused]);
    Ok(())
}

#[test]
fn a_reset_empties_the_pool_and_says_how_to_have_its_payments_back() -> Result<()> {
    let mut node = lone_launch()?.start()?;
    let waiting = payment(0, 1, FEE, 0);
    node.api().submit_transaction(&waiting)?;
    node.kill()?;
    let reset = run(node.launch().command().args(["db", "reset"]))?;
    assert_mentions(reset.ok(), &["mempool.bin.before-reset"]);
    node.restart()?;
    assert_pooled(&node, &[]);
    node.stop()?;
    let folder = node.launch().chain_folder();
    fs::rename(folder.join("mempool.bin.before-reset"), folder.join("mempool.bin"))?;
    node.restart()?;
    assert_pooled(&node, &[&waiting]);
    Ok(())
}

#[test]
fn a_pool_file_that_cannot_be_read_is_set_aside_whole() -> Result<()> {
    let mut node = lone_launch()?.start()?;
    node.stop()?;
    let file = node.launch().chain_folder().join("mempool.bin");
    fs::write(&file, b"ZPUPOOL1\x05")?;
    node.restart()?;
    assert_eq!(fs::read(file.with_extension("bin.damaged"))?, b"ZPUPOOL1\x05");
    let receipt = node.api().submit_transaction(&payment(0, 1, FEE, 0))?;
    assert_eq!(receipt.status, TransactionStatus::Pending);
    Ok(())
}
