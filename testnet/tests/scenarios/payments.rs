//! A payment's way through a network.

use zpu_api::{HistoryKind, TransactionStatus};
use zpu_consensus::{Address, Hash};
use zpu_testnet::{
    ChainBuilder, Launch, Node, PATIENCE, command, easy_params, wait_for, wait_until,
};

use crate::support::*;

const PAYEE: Address = Address([0x42; 32]);

fn has(node: &Node, id: &Hash, status: TransactionStatus) -> bool {
    node.api().transaction(id).is_ok_and(|info| info.status == status)
}

/// Mines on the first node until the payment confirms, checks it on all, and returns its block.
fn confirm(nodes: &[Node], id: &Hash) -> Result<Hash> {
    wait_until("the payment to reach the miner", || {
        has(&nodes[0], id, TransactionStatus::Pending)
    })?;
    let block = wait_for("a block with the payment", PATIENCE, || {
        mine_one(&nodes[0])?;
        Ok(nodes[0].api().transaction(id)?.block)
    })?;
    for node in nodes {
        wait_until("its confirmation", || has(node, id, TransactionStatus::Confirmed))?;
        assert_eq!(node.api().account(&PAYEE)?.balance, 150_000_000);
        for (address, kind) in [(dev_address(0), HistoryKind::Sent), (PAYEE, HistoryKind::Received)]
        {
            let history = node.api().history(&address, None, 10)?.items;
            let history: Vec<_> =
                history.iter().map(|it| (it.kind, it.id, it.block_hash)).collect();
            assert_eq!(history, [(kind, Some(*id), block.hash)]);
        }
    }
    Ok(block.hash)
}

#[test]
fn a_payment_to_a_non_mining_node_confirms_everywhere_and_survives_a_reorganisation() -> Result<()>
{
    let params = easy_params();
    let mut nodes = vec![Launch::new(&params)?.args(["--bootstrap"]).start()?];
    for last in 0..3 {
        nodes.push(Launch::new(&params)?.joining(&nodes[last]).start()?);
    }
    nodes[3].wait_tip(&mine_one(&nodes[0])?)?;

    let mut send = command("zpu-cli");
    send.args(["send", "--node", nodes[3].api().url(), "--dev-account", "0", "--amount", "1.5"]);
    let sent = run(send.args(["--to", &PAYEE.to_string(), "--yes", "--json"]))?.json();
    let id: Hash = serde_json::from_value(sent["id"].clone())?;
    let first_block = confirm(&nodes, &id)?;

    let mut fork = ChainBuilder::new(&params);
    submit(&nodes[2], fork.grow(nodes[0].api().status()?.height + 1).blocks())?;
    for node in &nodes {
        node.wait_tip(&fork.tip().hash)?;
        assert_eq!(node.api().account(&PAYEE)?.balance, 0);
        assert_eq!(node.api().history(&PAYEE, None, 10)?.items, []);
    }
    assert_ne!(confirm(&nodes, &id)?, first_block);
    Ok(())
}
