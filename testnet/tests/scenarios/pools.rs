//! No pooled payment is lost: not by a partition, a reorganisation or a crash.

use std::time::{Duration, Instant};

use zpu_api::{MempoolQuery, TransactionStatus};
use zpu_consensus::{Address, SecretKey, Terms, Transaction};
use zpu_genesis::dev_key;
use zpu_testnet::{ChainBuilder, FEE, Launch, Node, easy_params};

use crate::support::*;

const PAYEE: Address = Address([0x42; 32]);

pub(crate) fn payments(key: &SecretKey, count: u64) -> Vec<Transaction> {
    let genesis = easy_params().genesis().hash;
    (0..count)
        .map(|nonce| key.transfer(&genesis, Terms { to: PAYEE, amount: 1, fee: FEE, nonce }))
        .collect()
}

pub(crate) fn pool(node: &Node, all: &[Transaction]) -> Result<()> {
    for transaction in all {
        node.api().submit_transaction(transaction)?;
    }
    Ok(())
}

fn lone_node() -> Result<Node> {
    Launch::new(&easy_params())?.args(["--bootstrap", "--no-discovery"]).start()
}

/// An empty branch from genesis that outweighs the node's.
fn revert_all(node: &Node) -> Result<()> {
    let height = node.api().status()?.height;
    submit(
        node,
        ChainBuilder::new(&easy_params())
            .set_miner(Address([height as u8; 32]))
            .grow(height + 1)
            .blocks(),
    )
}

#[test]
fn waiting_payments_reach_a_miner_two_hops_away_and_pools_that_agree_cost_little() -> Result<()> {
    let holder = lone_node()?;
    let miner = lone_node()?;
    pool(&holder, &payments(&dev_key(0), 3600))?;
    pool(&holder, &payments(&dev_key(1), 1000))?;
    let between =
        Launch::new(&easy_params())?.args(["--no-discovery"]).joining(&holder).joining(&miner);
    let between = between.start()?;
    let began = Instant::now();
    miner.wait("every payment", |status| status.mempool == 4600)?;
    println!("the miner had them after {:.1?}", began.elapsed());

    let received = || metric(&between, "zpu_network_received_bytes_total");
    std::thread::sleep(Duration::from_secs(5));
    let before = received()?;
    // Long enough for a comparison with each peer, and for the repeat that old peers get.
    std::thread::sleep(Duration::from_secs(16));
    assert!((1.0..5000.0).contains(&(received()? - before)), "{} bytes", received()? - before);
    assert_eq!(miner.api().block(mine_one(&miner)?)?.summary.transaction_count, 4600);
    Ok(())
}

#[test]
fn work_holds_every_payment_that_was_accepted_before_it_was_asked_for() -> Result<()> {
    let node = lone_node()?;
    let all = payments(&dev_key(0), 603);
    for part in [&all[..1], &all[1..601], &all[601..]] {
        node.api().work(Some(&dev_address(9)), None)?;
        pool(&node, part)?;
        assert_eq!(node.api().block(mine_one(&node)?)?.summary.transaction_count, part.len());
    }
    Ok(())
}

#[test]
fn reverted_payments_that_depend_on_each_other_are_all_mined_again_also_after_a_crash() -> Result<()>
{
    let mut chain = ChainBuilder::new(&easy_params());
    let genesis = chain.params().genesis().hash;
    let mut payer = dev_key(0);
    let mut all = Vec::new();
    for step in 1..=4 {
        let payee = SecretKey::from_bytes(&[step; 32]);
        all.push(payer.transfer(
            &genesis,
            Terms { to: payee.address(), amount: 100 * FEE / u64::from(step), fee: FEE, nonce: 0 },
        ));
        payer = payee;
    }
    chain.push(all[..2].to_vec());
    chain.push(all[2..3].to_vec());
    for crashes in [false, true] {
        let mut node = lone_node()?;
        submit(&node, chain.blocks())?;
        pool(&node, &all[3..])?;
        revert_all(&node)?;
        if crashes {
            node.kill()?;
        }
        node.restart()?;
        assert_eq!(node.api().transaction(&all[1].id())?.status, TransactionStatus::Queued);
        for payment in &all {
            mine_one(&node)?;
            assert_eq!(node.api().transaction(&payment.id())?.status, TransactionStatus::Confirmed);
        }
    }
    Ok(())
}

#[test]
fn five_thousand_reverted_payments_of_one_sender_all_return() -> Result<()> {
    let node = lone_node()?;
    let mut chain = ChainBuilder::new(&easy_params());
    for half in payments(&dev_key(0), 5000).chunks(2500) {
        chain.push(half.to_vec());
    }
    submit(&node, chain.blocks())?;
    revert_all(&node)?;
    assert_eq!(node.api().mempool(MempoolQuery::default())?.pending, 5000);
    mine_one(&node)?;
    assert_eq!(node.api().account(&PAYEE)?.balance, 5000);
    Ok(())
}

#[test]
fn a_payment_that_is_lost_is_logged_counted_and_explained() -> Result<()> {
    let mut old = ChainBuilder::new(&easy_params());
    let mut new = old.clone();
    let node = lone_node()?;
    let outbid = old.payment(0, PAYEE, 1);
    let kept = old.payment(1, PAYEE, 1);
    old.push(vec![outbid.clone(), kept.clone()]);
    new.push(vec![new.payment(0, PAYEE, 2), kept]);
    submit(&node, &[old.blocks(), new.grow(1).blocks()].concat())?;
    node.wait_log("lost=1")?;
    let fate = |lost: &Transaction| node.api().transaction(&lost.id()).unwrap_err().to_string();
    assert_mentions(&fate(&outbid), &["another with its nonce was confirmed", "not_found"]);

    let with_fee = |fee| {
        dev_key(2)
            .transfer(&new.params().genesis().hash, Terms { to: PAYEE, amount: 1, fee, nonce: 0 })
    };
    let first = with_fee(FEE);
    let second = with_fee(2 * FEE);
    pool(&node, &[first.clone(), second.clone()])?;
    assert_mentions(&fate(&first), &[&format!("was replaced by {}", second.id())]);
    mine_one(&node)?;
    for reason in ["nonce_used", "replaced"] {
        assert_eq!(
            metric(&node, &format!("zpu_mempool_dropped_total{{reason=\"{reason}\"}}"))?,
            1.0
        );
    }
    Ok(())
}
