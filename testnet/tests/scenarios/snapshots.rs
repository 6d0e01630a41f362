//! Pruned nodes, and joining from a snapshot.

use std::{fs, time::Duration};

use zpu_api::{ErrorCode, Status, SyncState};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_testnet::{ChainBuilder, Launch, Node, PATIENCE, command, easy_spec, wait_for};

use crate::{shim::Shim, support::*};

pub(crate) const PRUNE: &str = "--prune=96";
pub(crate) const SNAPSHOT: &str = "--sync=snapshot";

/// 300 blocks. The latest snapshot is at 288, and a pruned node keeps the blocks from 205.
pub(crate) fn chain() -> ChainBuilder {
    busy_chain(
        &Params::new(ChainSpec { epoch_length: 4, epoch_lag: 1, ..easy_spec() }).unwrap(),
        300,
        3,
    )
}

pub(crate) fn wait_status(
    node: &Node,
    what: &str,
    holds: impl Fn(&Status) -> bool,
) -> Result<Status> {
    let found = wait_for(what, PATIENCE, || Ok(Some(node.api().status()?).filter(&holds)));
    found.map_err(|error| error.context(node.log_ending()))
}

pub(crate) fn pruned(chain: &ChainBuilder) -> Result<Node> {
    let node =
        Launch::new(chain.params())?.holding(chain)?.args([PRUNE, "--no-discovery"]).start()?;
    wait_status(&node, "pruning", |it| it.earliest_body == chain.tip().height() - 95)?;
    Ok(node)
}

fn export(node: &Node) -> Result<Vec<u8>> {
    let file = node.launch().folder().join("chain.bin");
    run(node.launch().command().arg("export").arg(&file))?.ok();
    Ok(fs::read(file)?)
}

#[test]
fn pruned_is_an_answer_of_its_own_everywhere() -> Result<()> {
    let chain = chain();
    refused(&Launch::new(chain.params())?, &["--prune", "95"])?.fails(2, &["at least 96"]);
    let mut node = pruned(&chain)?;
    let api = node.api().clone();
    let launch = node.launch().clone();
    let gone = api.block(204).unwrap_err();
    assert!(gone.code() == Some(&ErrorCode::Pruned) && gone.to_string().contains("205"), "{gone}");
    assert_eq!(api.block(205)?.transactions.len(), 3);
    assert_eq!(api.history(&dev_address(0), None, 500)?.items.len(), 96);
    assert_mentions(
        &api.transaction(&chain.blocks()[0].transactions[0].id()).unwrap_err().to_string(),
        &["pruned"],
    );
    let history = run(command("zpu-cli").args([
        "--node",
        api.url(),
        "history",
        "--limit=500",
        &dev_address(0).to_string(),
    ]))?;
    assert_mentions(history.ok(), &["starts at height 205"]);
    assert_eq!(
        (metric(&node, "zpu_earliest_body")?, metric(&node, "zpu_fully_verified")?),
        (205.0, 1.0)
    );

    run(launch.command().arg("export").arg(launch.folder().join("file")))?
        .fails(1, &["pruned", "archive"]);
    run(launch.command().args(["resync", "--bootnodes", node.address()]))?
        .fails(1, &["pruned", "archive"]);
    assert_mentions(run(launch.command().args(["db", "check"]))?.ok(), &["sound", "from 205"]);
    let copy = Launch::new(chain.params())?;
    run(launch.command().args(["db", "backup"]).arg(copy.folder()))?.ok();
    assert_eq!(audit(&copy)?, audit(&launch)?);

    let behind = Launch::new(chain.params())?.joining(&node).start()?;
    wait_warning(&behind, "pruned_peers")?;
    node.restart_with(&[])?;
    assert_eq!(node.api().status()?.earliest_body, 205);
    Ok(())
}

#[test]
fn a_node_that_joins_from_a_pruned_peer_mines_serves_the_next_and_ends_as_an_archive() -> Result<()>
{
    let chain = chain();
    let mut source = pruned(&chain)?;
    let joining = |peer: &Node| {
        Launch::new(chain.params())?.args([SNAPSHOT, "--no-discovery"]).joining(peer).start()
    };
    let node = joining(&source)?;
    let joined = wait_status(&node, "sync", |it| it.sync == SyncState::Synced)?;
    assert_eq!(
        (joined.best_hash, joined.fully_verified, joined.earliest_body),
        (chain.tip().hash, false, 289)
    );
    for (address, account) in chain.accounts() {
        assert_eq!(node.api().account(&address)?.balance, account.balance);
    }
    source.stop()?;
    let next = joining(&node)?;
    next.wait_tip(&chain.tip().hash)?;
    node.api().submit_transaction(&chain.payment(0, Address([9; 32]), 1))?;
    let mined = mine_one(&node)?;
    assert_eq!(node.api().history(&Address([9; 32]), None, 9)?.items.len(), 1);

    let archive = Launch::new(chain.params())?.holding(&chain)?.joining(&node).start()?;
    archive.wait_tip(&mined)?;
    for node in [&node, &next] {
        wait_status(node, "verification", |it| {
            it.fully_verified && it.earliest_body == 0 && it.best_hash == mined
        })?;
        assert_eq!(
            (export(node)?, audit(node.launch())?),
            (export(&archive)?, audit(archive.launch())?)
        );
        zpu_testnet::wait_until("the spare to go", || {
            !database(node.launch()).join("second").exists()
        })?;
        assert!(fs::read_to_string(database(node.launch()).join("ZPU"))?.starts_with("format 1\n"));
    }
    Ok(())
}

#[test]
fn a_pruned_node_replays_a_heavier_fork_below_what_it_keeps() -> Result<()> {
    let mut fork = busy_chain(chain().params(), 50, 3);
    grow_busy(&mut fork, 260, 2, 7);
    let node = pruned(&chain())?;
    let mut short_of_bodies = pruned(&fork)?;
    node.api().add_peer(short_of_bodies.address())?;
    assert_mentions(&wait_warning(&node, "fork")?, &["archive"]);
    assert_eq!(node.api().status()?.best_hash, chain().tip().hash);
    short_of_bodies.stop()?;

    let _archive = Launch::new(fork.params())?.holding(&fork)?.joining(&node).start()?;
    node.wait_tip(&fork.tip().hash)?;
    wait_cleared(&node, "fork")?;
    wait_status(&node, "pruning", |it| it.earliest_body == 215)?;
    run(node.launch().command().args(["db", "check"]))?.ok();
    Ok(())
}

#[test]
fn payments_of_a_chain_that_a_deep_fork_replaces_outlive_a_kill_before_the_pool_is_saved()
-> Result<()> {
    let chain = chain();
    let mut fork = busy_chain(chain.params(), 50, 3);
    grow_busy(&mut fork, 260, 2, 7);
    let shim = Shim::new()?;
    let launch = Launch::new(chain.params())?.holding(&chain)?.args([PRUNE, "--no-discovery"]);
    let mut node = shim.under(launch).start()?;
    wait_status(&node, "pruning", |it| it.earliest_body == 205)?;
    shim.fail_pool_syncs(true)?;
    let mut archive = Launch::new(fork.params())?.holding(&fork)?.joining(&node).start()?;
    node.wait_tip(&fork.tip().hash)?;
    node.kill()?;
    archive.stop()?;
    node.restart()?;
    // The third payer has no payment on the fork, and the node held 96 of its blocks.
    assert_eq!(node.api().status()?.mempool, 96);
    node.api().transaction(&chain.blocks()[299].transactions[2].id())?;
    Ok(())
}

#[test]
fn a_short_chain_is_synced_in_full_and_that_is_said() -> Result<()> {
    let chain = busy_chain(chain().params(), 20, 1);
    let archive = node_with(&chain)?;
    let node = Launch::new(chain.params())?.args([SNAPSHOT]).joining(&archive).start()?;
    node.wait_tip(&chain.tip().hash)?;
    assert_mentions(&node.log(), &["syncs in full"]);
    Ok(())
}

#[test]
fn kills_at_any_point_of_joining_verifying_and_pruning_lose_nothing() -> Result<()> {
    let chain = chain();
    let mut random = fastrand::Rng::with_seed(1);
    let archive = node_with(&chain)?;
    let mut node =
        Launch::new(chain.params())?.args([SNAPSHOT, PRUNE]).joining(&archive).start()?;
    for round in 0..14 {
        std::thread::sleep(Duration::from_millis(500 + random.u64(..100 * round + 200)));
        node.kill()?;
        audit(node.launch())?;
        node.restart()?;
    }
    wait_status(&node, "the end", |it| it.fully_verified && it.earliest_body == 205)?;
    assert_eq!(audit(node.launch())?, audit(pruned(&chain)?.launch())?);
    Ok(())
}
