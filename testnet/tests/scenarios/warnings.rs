//! Each warning comes with its cause, and goes with it.

use std::fs;

use zpu_consensus::encode;
use zpu_testnet::{ChainBuilder, Launch, Node, command, easy_params};

use crate::{shim::Shim, support::*};

const HOUR: i64 = 3600;

fn cli_status(node: &Node) -> Result<String> {
    Ok(run(command("zpu-cli").args(["status", "--node", node.api().url()]))?.ok().into())
}

#[test]
fn a_clock_that_was_ahead_is_named_while_it_keeps_blocks_out() -> Result<()> {
    let shim = Shim::new()?;
    let node = shim.under(Launch::new(&easy_params())?).args(["--bootstrap"]).start()?;
    shim.set_clock_ahead(8 * HOUR)?;
    mine_one(&node)?;
    shim.set_clock_ahead(0)?;
    assert_mentions(&wait_warning(&node, "clock")?, &["the tip is stamped", "ahead of this clock"]);
    assert_mentions(&cli_status(&node)?, &["warning", "ahead of this clock"]);
    node.wait_log("ahead of this clock")?;
    let ready = || {
        ureq::get(format!("{}/ready", node.api().url())).config().proxy(None).build().call().is_ok()
    };
    assert!(!ready());
    shim.set_clock_ahead(8 * HOUR)?;
    wait_cleared(&node, "clock")?;
    assert!(ready());
    Ok(())
}

#[test]
fn a_clock_that_differs_from_most_peers_is_named_and_one_wrong_peer_is_not() -> Result<()> {
    let shim = Shim::new()?;
    let launch = || Launch::new(&easy_params());
    let hub = launch()?.args(["--bootstrap"]).start()?;
    let _right = launch()?.joining(&hub).start()?;
    shim.set_clock_ahead(-HOUR)?;
    let wrong = shim.under(launch()?).joining(&hub).start()?;
    assert_mentions(&wait_warning(&wrong, "clock")?, &["min behind"]);
    hub.wait("both peers", |status| status.peers == 2)?;
    assert_eq!(metric(&hub, "zpu_warnings{code=\"clock\"}")?, 0.0);
    shim.set_clock_ahead(0)?;
    mine_one(&hub)?;
    wait_cleared(&wrong, "clock")
}

#[test]
fn a_stall_is_named_until_a_block_follows() -> Result<()> {
    let mut chain = ChainBuilder::new(&easy_params());
    let node =
        Launch::new(&easy_params())?.holding(chain.grow(7))?.args(["--bootstrap"]).start()?;
    assert_mentions(&wait_warning(&node, "stalled")?, &["no block for"]);
    assert_mentions(&cli_status(&node)?, &["overdue by"]);
    mine_one(&node)?;
    wait_cleared(&node, "stalled")
}

#[test]
fn lost_blocks_are_named_until_they_are_back() -> Result<()> {
    let chain = busy_chain(&easy_params(), 5, 1);
    let mut node = Launch::new(chain.params())?.start()?;
    submit(&node, chain.blocks())?;
    node.kill()?;
    for (name, bytes) in files(&database(node.launch()))? {
        if name.extension() == Some("log".as_ref()) {
            fs::write(database(node.launch()).join(name), &bytes[..bytes.len() * 2 / 3])?;
        }
    }
    node.restart()?;
    assert_mentions(&wait_warning(&node, "lost_blocks")?, &["was at height 5"]);
    node.wait_log("the disk has lost blocks")?;
    for block in chain.blocks() {
        node.api().submit_block(encode(block))?;
    }
    wait_cleared(&node, "lost_blocks")
}

#[test]
fn a_node_whose_workers_have_died_does_not_say_that_it_mines() -> Result<()> {
    let launch = Launch::new(&quick_params())?.args(["--bootstrap", "--mine", "--exec", "false"]);
    let node = launch.args(["--coinbase", &dev_address(0).to_string()]).start()?;
    assert_mentions(&wait_warning(&node, "workers")?, &["worker 0", "exit status: 1"]);
    assert!(!node.api().status()?.mining && !node.api().mining()?.mining);
    assert_mentions(&cli_status(&node)?, &["stopped: no worker", "worker 0"]);
    Ok(())
}

#[test]
fn a_mining_node_logs_its_rate_and_blocks_and_counts_what_they_paid() -> Result<()> {
    let params = zpu_genesis::builtin("dev").unwrap();
    let node = Launch::new(&params)?.args(["--bootstrap"]).mining(0).start()?;
    node.wait_log("found a block, and earned 10 ZPU")?;
    node.wait_log(" attempts/s")?;
    let mining = node.api().mining()?;
    assert!(mining.earned > 0 && mining.since_ms.is_some());
    assert_eq!(mining.earned, mining.rewards.len() as u128 * u128::from(params.reward(1)));
    Ok(())
}
