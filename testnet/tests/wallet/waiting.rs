//! What `--wait` and `pending` say while other things happen to a payment.

use std::fs;

use anyhow::{Context, Result};
use zpu_api::MempoolQuery;
use zpu_consensus::{SecretKey, Terms, Transaction, encode};
use zpu_genesis::dev_key;
use zpu_testnet::{FEE, Node, Signal, wait_until};

use crate::{
    process::{Cli, file, place, regtest},
    support::*,
};

fn waiting_id(node: &Node, nonce: u64) -> Result<String> {
    let listed = node.api().mempool(MempoolQuery::default())?.transactions;
    let waiting = listed.iter().find(|it| it.transfer.nonce == nonce);
    Ok(waiting.context("nothing waits with that nonce")?.transfer.id.to_string())
}

#[test]
fn a_bump_pays_the_payment_that_is_waited_for_whoever_makes_it() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let mut senders = Vec::new();
    for number in 1..=2 {
        let sender = send(url, number, &["--wait"])?;
        sender.wait_log("sent ")?;
        // It sees only the last of the bumps.
        sender.signal(Signal::STOP)?;
        senders.push(sender);
    }
    paying(url, &["bump", &waiting_id(&node, 0)?])?.result(0)?;
    node.api().submit_transaction(&sign(&node, 2, 2 * FEE, 1))?;
    let mut bumps = Vec::new();
    for nonce in 0..2 {
        bumps.push(paying(url, &["bump", &waiting_id(&node, nonce)?])?.result(0)?);
    }
    assert_paid(&node, 1..=2, 1)?;
    for (mut sender, bump) in senders.into_iter().zip(bumps) {
        sender.signal(Signal::CONT)?;
        let result = sender.result(0)?;
        assert_eq!((&result["id"], text(&result["state"])?), (&bump["id"], "paid"));
    }
    Ok(())
}

#[test]
fn if_the_old_payment_is_mined_after_all_a_bump_succeeds_and_a_cancellation_fails() -> Result<()> {
    for (command, code, state) in [("bump", 0, "paid"), ("cancel", 1, "displaced")] {
        let node = regtest()?;
        let miner = regtest()?;
        let old = sign(&node, 1, FEE, 0);
        node.api().submit_transaction(&old)?;
        miner.api().submit_transaction(&old)?;
        let mut replacing = paying(node.api().url(), &[command, &old.id().to_string(), "--wait"])?;
        replacing.wait_log("sent ")?;
        assert_ne!(waiting_id(&node, 0)?, old.id().to_string());
        mine(&miner, 1)?;
        share_chain(&miner, &node)?;
        assert_eq!(replacing.result(code)?["state"], state);
        assert_paid(&node, 1..=1, 1)?;
    }
    Ok(())
}

#[test]
fn a_pruned_payment_is_paid_if_it_was_seen_in_its_block_and_else_unknown() -> Result<()> {
    let mut node = regtest()?;
    node.restart_with(&["--prune=768"])?;
    let url = node.api().url();
    let seen_sheet = file(&node, "seen.csv", sheet(1))?;
    let unseen_sheet = file(&node, "unseen.csv", sheet(2))?;
    batch(url, &seen_sheet, &[])?.result(0)?;
    batch(url, &unseen_sheet, &["--new-payments"])?.result(0)?;
    let mut seen = send(url, 3, &["--wait", "--confirmations=780"])?;
    let mut unseen = send(url, 4, &["--wait"])?;
    wait_mempool(&node, 5)?;
    unseen.wait_log("sent ")?;
    unseen.signal(Signal::STOP)?;
    mine(&node, 1)?;
    seen.wait_log("in block 1,")?;
    seen.signal(Signal::STOP)?;
    batch(url, &seen_sheet, &[])?.result(0)?;

    mine(&node, 800)?;
    wait_until("pruning", || node.api().status().is_ok_and(|it| it.earliest_body > 1))?;
    seen.signal(Signal::CONT)?;
    unseen.signal(Signal::CONT)?;
    assert_eq!(seen.result(0)?["state"], "paid");
    let id = unseen.result(1)?["id"].take();
    assert!(unseen.log().contains("unknown: this node has pruned"), "{}", unseen.log());
    Cli::start(&node, &["tx", text(&id)?])?.fails("is unknown")?;
    assert_eq!(states(&batch(url, &seen_sheet, &[])?.result(0)?), ["paid"]);
    let insisting = batch(url, &unseen_sheet, &["--pay-again"])?.result(1)?;
    assert_eq!(states(&insisting), ["unknown", "unknown"]);
    // The node no longer has these payments, and the user's data folder does.
    batch(url, &file(&node, "copy.csv", sheet(2))?, &[])?.fails("unseen.csv.paid")?;
    assert_eq!(node.api().status()?.mempool, 0);
    Ok(())
}

#[test]
fn of_two_equal_payments_through_two_nodes_only_the_one_that_is_mined_says_paid() -> Result<()> {
    for is_bumped in [false, true] {
        let first = regtest()?;
        let second = regtest()?;
        let mut winner = send(first.api().url(), 1, &["--wait"])?;
        let loser = send(second.api().url(), 1, &["--wait"])?;
        winner.wait_log("sent ")?;
        loser.wait_log("sent ")?;
        let id = waiting_id(&first, 0)?;
        if is_bumped {
            paying(first.api().url(), &["bump", &id])?.result(0)?;
        }
        mine(&first, 1)?;
        share_chain(&first, &second)?;
        winner.result(0)?;
        loser.fails("another payment with nonce 0 was confirmed")?;
        assert_paid(&second, 1..=1, 1)?;
    }
    Ok(())
}

#[test]
fn a_batch_names_the_row_that_was_cancelled_while_it_waited_and_does_not_pay_it() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let mut sender = batch(url, &file(&node, "pay.csv", sheet(3))?, &["--wait"])?;
    wait_mempool(&node, 3)?;
    paying(url, &["cancel", &waiting_id(&node, 0)?])?.result(0)?;
    sender.signal(Signal::STOP)?;
    mine(&node, 101)?;
    sender.signal(Signal::CONT)?;
    assert_eq!(states(&sender.result(1)?), ["displaced", "paid", "paid"]);
    assert!(sender.log().contains("displaced: row 2\n"), "{}", sender.log());
    assert_paid(&node, 1..=1, 0)
}

#[test]
fn a_final_block_is_deep_enough_and_is_called_so() -> Result<()> {
    let mut node = regtest()?;
    let url = node.api().url().to_owned();
    let path = file(&node, "pay.csv", sheet(2))?;
    batch(&url, &path, &[])?.result(0)?;
    let mut sender = send(&url, 3, &["--wait", "--confirmations=50"])?;
    sender.wait_log("sent ")?;
    node.api().submit_transaction(&sign(&node, 9, 2 * FEE, 0))?;
    mine(&node, 1)?;
    sender.wait_log("1 deep")?;
    assert_eq!(states(&batch(&url, &path, &[])?.result(1)?), ["displaced", "paid"]);

    let pin = format!("--checkpoint=1:{}", node.api().status()?.best_hash);
    node.restart_with(&[&pin])?;
    let paid = sender.result(0)?;
    assert_eq!((&paid["final"], &paid["confirmations"]), (&true.into(), &1.into()));
    assert!(sender.log().contains("1 deep and final"), "{}", sender.log());
    for query in [["tx", text(&paid["id"])?], ["block", "1"]] {
        assert!(Cli::text(&node, &query)?.contains("1, and final"));
    }
    let again = batch(&url, &path, &[])?.result(0)?;
    assert_eq!(states(&again), ["sent", "paid"]);
    assert_eq!(again["payments"][1]["final"], true);
    assert_paid(&node, 1..=3, 1)
}

#[test]
fn a_lost_cancellation_is_sent_again_in_place_of_the_payment() -> Result<()> {
    let mut node = regtest()?;
    let url = node.api().url().to_owned();
    let elsewhere = format!("--data-dir={}", place(&node, "another machine"));
    let path = file(&node, "pay.csv", sheet(1))?;
    batch(&url, &path, &[])?.result(0)?;
    let unaware = send(&url, 2, &["--wait"])?;
    unaware.wait_log("sent ")?;
    let aware = send(&url, 3, &["--wait"])?;
    aware.wait_log("sent ")?;

    // Only the last of the three sees its cancellation, which is made on another machine.
    unaware.signal(Signal::STOP)?;
    for nonce in 0..2 {
        paying(&url, &["cancel", &waiting_id(&node, nonce)?])?.result(0)?;
    }
    paying(&url, &["cancel", &waiting_id(&node, 2)?, &elsewhere])?.result(0)?;
    aware.wait_log("another payment with nonce 2 is waiting")?;
    aware.signal(Signal::STOP)?;
    lose_mempool(&mut node)?;
    batch(&url, &path, &[])?.fails("displaced: row 2")?;
    for (sender, waiting) in [(&unaware, 2), (&aware, 3)] {
        sender.signal(Signal::CONT)?;
        wait_mempool(&node, waiting)?;
    }
    assert_paid(&node, 1..=3, 0)?;
    unaware.fails("was confirmed in its place")?;
    aware.fails("was confirmed in its place")
}

#[test]
fn a_nonce_that_is_lost_during_a_wait_gets_its_payment_back_or_is_filled() -> Result<()> {
    for is_seen in [true, false] {
        let mut node = regtest()?;
        send(node.api().url(), 9, &[])?.result(0)?;
        if !is_seen {
            mine(&node, 1)?;
        }
        let mut sender = batch(node.api().url(), &file(&node, "pay.csv", sheet(2))?, &["--wait"])?;
        sender.wait_log("rows: 2 sent")?;
        sender.signal(Signal::STOP)?;
        if !is_seen {
            node.api().regtest_reorg(1)?;
            // The answer to a payment comes once the mempool is on disk, with what was reverted.
            paying(node.api().url(), &["bump", &waiting_id(&node, 2)?])?.result(0)?;
        }
        lose_mempool(&mut node)?;
        sender.signal(Signal::CONT)?;
        wait_mempool(&node, 3)?;
        assert_paid(&node, 1..=2, 1)?;
        assert_paid(&node, 9..=9, is_seen.into())?;
        sender.result(0)?;
    }
    Ok(())
}

#[test]
fn bumps_of_any_fee_count_and_a_restarted_node_names_each_replacement() -> Result<()> {
    let mut node = regtest()?;
    let url = node.api().url().to_owned();
    let path = file(&node, "pay.csv", sheet(1))?;
    batch(&url, &path, &[])?.result(0)?;
    let mut ids = vec![waiting_id(&node, 0)?];
    for fee in ["--fee=0.0017", "--fee=0.004", "--fee=0.009"] {
        paying(&url, &["bump", &waiting_id(&node, 0)?, fee])?.result(0)?;
        ids.push(waiting_id(&node, 0)?);
    }
    node.kill()?;
    node.restart()?;
    for pair in ids.windows(2) {
        Cli::start(&node, &["tx", &pair[0]])?.fails(&format!("was replaced by {}", pair[1]))?;
    }
    mine(&node, 1)?;
    assert_eq!(states(&batch(&url, &path, &[])?.result(0)?), ["paid"]);
    Ok(())
}

#[test]
fn a_batch_that_waits_sends_every_row_again_that_the_node_has_lost() -> Result<()> {
    let mut node = regtest()?;
    let mut sender = batch(node.api().url(), &file(&node, "pay.csv", sheet(20))?, &["--wait"])?;
    wait_mempool(&node, 20)?;
    sender.signal(Signal::STOP)?;
    lose_mempool(&mut node)?;
    assert_eq!(node.api().status()?.mempool, 0);
    sender.signal(Signal::CONT)?;
    wait_mempool(&node, 20)?;
    assert_paid(&node, 1..=20, 1)?;
    assert_eq!(states(&sender.result(0)?), ["paid"; 20]);
    Ok(())
}

#[test]
fn a_batch_that_waits_sends_again_the_rows_that_a_full_mempool_has_evicted() -> Result<()> {
    const CAPACITY: u64 = 65_536;
    let mut node = regtest()?;
    let genesis = node.launch().params().genesis().hash;
    let dear = |key: &SecretKey, nonce| {
        key.transfer(&genesis, Terms { to: payee(0), amount: 1, fee: 5 * FEE, nonce })
    };
    let key = dev_key(2);
    let others: Vec<Transaction> = (0..CAPACITY - 100).map(|nonce| dear(&key, nonce)).collect();
    node.stop()?;
    let saved = [&b"ZPUPOOL1"[..], &encode(&others)].concat();
    fs::write(node.launch().chain_folder().join("mempool.bin"), saved)?;
    node.restart()?;
    wait_mempool(&node, others.len())?;

    let path = file(&node, "pay.csv", sheet(100))?;
    let mut sender = batch(node.api().url(), &path, &["--wait", "--fee=0.001"])?;
    wait_mempool(&node, others.len() + 100)?;
    for nonce in 0..51 {
        node.api().submit_transaction(&dear(&dev_key(3), nonce))?;
    }
    assert_eq!(node.api().account(&payer())?.next_nonce, 49);
    sender.wait_log("row 51: the node refused it")?;
    mine(&node, 1)?;
    wait_until("the rows to return", || {
        node.api().account(&payer()).is_ok_and(|account| account.next_nonce == 100)
    })?;
    mine(&node, 8)?;
    sender.result(0)?;
    assert_paid(&node, 1..=100, 1)
}

#[test]
fn a_payment_that_is_held_up_names_the_command_that_frees_it() -> Result<()> {
    let node = regtest()?;
    let url = node.api().url();
    let own = payer().to_string();
    assert_eq!(Cli::text(&node, &["pending", &own])?, "no payment waits\n");
    let mut sender = send(url, 1, &["--nonce=1", "--wait"])?;
    sender.wait_log("no payment has the earlier nonce 0")?;
    let key = file(&node, "payee.key", hex::encode([5; 32]))?;
    let address = Cli::text(&node, &["key", "show", &key])?;
    Cli::json(&node, &["send", "--yes", "--dev-account=2", "--amount=1", "--to", address.trim()])?;
    assert_eq!(Cli::json(&node, &["pending", &key])?["incoming"][0]["amount"], "100000000");

    let pending = Cli::json(&node, &["pending", &own])?;
    assert_eq!(pending["outgoing"][0]["status"], "queued");
    let advice = text(&pending["outgoing"][0]["held_up_by"])?;
    assert!(Cli::text(&node, &["pending", &own])?.contains(advice));
    let command: Vec<_> = advice.split('`').nth(1).unwrap_or_default().split(' ').collect();
    let command = command.strip_suffix(&["--key", "FILE"]).expect("the advice names the key");
    paying(url, &command[1..])?.result(0)?;
    assert_paid(&node, 1..=1, 1)?;
    sender.result(0)?;
    Ok(())
}
