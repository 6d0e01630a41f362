//! Transactions that gossip could not deliver at first.

use std::time::Instant;

use anyhow::Result;
use zpu_testnet::{ChainBuilder, Launch, easy_params};

use crate::arena::STRANGER;

#[test]
fn a_payment_taken_before_a_peer_joined_reaches_it() -> Result<()> {
    let params = easy_params();
    let first = Launch::new(&params)?.args(["--bootstrap"]).start()?;
    let chain = ChainBuilder::new(&params);
    first.api().submit_transaction(&chain.payment(0, STRANGER, 1))?;
    for which in ["first", "second"] {
        let peer = Launch::new(&params)?.joining(&first).start()?;
        let start = Instant::now();
        peer.wait("the payment", |status| status.mempool == 1)?;
        println!("the {which} peer had it after {} ms", start.elapsed().as_millis());
    }
    Ok(())
}
