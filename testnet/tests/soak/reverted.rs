//! A reorganisation that reverts far more payments than the mempool holds.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use zpu_consensus::{Address, Terms, encode};
use zpu_genesis::dev_key;
use zpu_storage::Store;
use zpu_testnet::{ChainBuilder, FEE, Launch, Node, easy_params};

const STRANGER: Address = Address([7; 32]);
const CAPACITY: u64 = 65_536;

struct Times {
    /// Of a payment by someone whom the reorganisation does not touch.
    payment: Duration,
    start: Duration,
}

fn revert(blocks: u64, payments_each: u64) -> Result<Times> {
    let params = easy_params();
    let genesis = params.genesis().hash;
    let mut old = ChainBuilder::new(&params);
    let mut new = old.clone();
    new.set_miner(STRANGER).grow(blocks + 1);
    let key = dev_key(0);
    for block in 0..blocks {
        let nonces = block * payments_each..(block + 1) * payments_each;
        let pay =
            |nonce| key.transfer(&genesis, Terms { to: STRANGER, amount: 1, fee: FEE, nonce });
        old.push(nonces.into_par_iter().map(pay).collect());
    }
    let mut node = Launch::new(&params)?.holding(&old)?.start()?;

    let api = node.api().clone().with_timeout(zpu_testnet::PATIENCE);
    let payment = thread::scope(|scope| {
        let changing = scope.spawn(|| {
            new.blocks().iter().try_for_each(|block| api.submit_block(encode(block)).map(drop))
        });
        let paid = pay_after_the_change(&node, &new);
        changing.join().unwrap()?;
        paid
    })?;
    let pooled = (blocks * payments_each + 1).min(CAPACITY);
    assert_eq!(node.api().status()?.mempool as u64, pooled);

    // A payment is acknowledged after a save, and that save lets go of the abandoned branch.
    let terms = Terms { to: STRANGER, amount: 1, fee: 2 * FEE, nonce: 0 };
    node.api().submit_new_transaction(&dev_key(2).transfer(&genesis, terms))?;
    node.kill()?;
    let scratch = tempfile::tempdir()?;
    let view = Store::read_only(&node.launch().chain_folder().join("db"), scratch.path(), &params)?;
    assert!(view.abandoned()?.is_empty());
    drop(view);

    let began = Instant::now();
    node.restart()?;
    assert_eq!(node.api().status()?.mempool as u64, (pooled + 1).min(CAPACITY));
    Ok(Times { payment, start: began.elapsed() })
}

fn pay_after_the_change(node: &Node, new: &ChainBuilder) -> Result<Duration> {
    node.wait_tip(&new.tip().hash)?;
    let terms = Terms { to: STRANGER, amount: 1, fee: 2 * FEE, nonce: 0 };
    let payment = dev_key(1).transfer(&new.params().genesis().hash, terms);
    let began = Instant::now();
    node.api().submit_new_transaction(&payment)?;
    Ok(began.elapsed())
}

#[test]
fn reverted_payments_are_restored_once() -> Result<()> {
    revert(3, 500).map(drop)
}

#[test]
#[ignore = "takes minutes, and asserts on speed: scripts/soak runs it"]
fn long_the_api_answers_while_half_a_million_payments_are_reverted() -> Result<()> {
    let Times { payment, start } = revert(60, 8192)?;
    println!("a payment took {payment:?} meanwhile, and a start after a kill {start:?}");
    ensure!(payment < Duration::from_secs(2));
    Ok(())
}
