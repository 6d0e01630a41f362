//! A node that is held up says why, in its status and its log, and goes on when it can.

use zpu_api::{CauseCode, ErrorCode, Status, SyncState};
use zpu_consensus::{ChainSpec, Params};
use zpu_testnet::{Launch, Node, Signal, command, easy_params, easy_spec};

use crate::{
    snapshots::{SNAPSHOT, chain, pruned},
    support::*,
};

const QUIET: &str = "--no-discovery";

fn wait_no_peers(node: &Node, code: CauseCode) -> Result<String> {
    let cause_of = |status: &Status| status.no_peers.clone().filter(|cause| cause.code == code);
    let status = node.wait(&format!("{code:?}"), |status| cause_of(status).is_some())?;
    Ok(cause_of(&status).unwrap().message)
}

fn cli_status(node: &Node) -> Result<String> {
    Ok(run(command("zpu-cli").args(["--node", node.api().url(), "status"]))?.ok().into())
}

#[test]
fn the_advice_to_a_node_without_peers_fits_the_cause() -> Result<()> {
    let mut first = Launch::new(&easy_params())?.args(["--bootstrap", QUIET]).start()?;
    wait_no_peers(&first, CauseCode::Bootstrap)?;
    assert_eq!(first.api().status()?.waiting_for, None);

    let other_spec = Params::new(ChainSpec { name: "other".into(), ..easy_spec() })?;
    let stranger = Launch::new(&other_spec)?.joining(&first).start()?;
    let advice = wait_no_peers(&stranger, CauseCode::OtherNetwork)?;
    assert_mentions(&cli_status(&stranger)?, &[&advice]);
    assert_mentions(&wait_warning(&stranger, "bootnode")?, &["Get the network's spec", "--chain"]);
    assert!(!stranger.log().contains("trying again"), "{}", stranger.log());
    drop(stranger);

    // Each of these is the node itself. Nothing listens on port 1, as behind a router that does
    // not lead its public address back inside.
    let mut node = Launch::new(&easy_params())?.start()?;
    let mut own = node.addresses().to_vec();
    own.push(format!("localhost:{}", node.port()));
    own.push(format!("/ip4/127.0.0.1/tcp/1/p2p/{}", node.peer_id()));
    node.restart_with(&["--bootnodes", &own.join(",")])?;
    zpu_testnet::wait_until("each to be passed over", || {
        node.log().matches("is this node").count() == own.len()
    })?;
    assert_mentions(&wait_no_peers(&node, CauseCode::NoneKnown)?, &["--bootnodes"]);
    assert!(!node.log().contains("cannot join"), "{}", node.log());

    // The bootnode comes back on another port, so only its own dial can clear the warning.
    node.restart_with(&[QUIET, "--bootnodes", &format!("127.0.0.1:{}", first.port())])?;
    node.wait("a peer", |status| status.no_peers.is_none())?;
    first.stop()?;
    wait_warning(&node, "bootnode")?;
    let advice = wait_no_peers(&node, CauseCode::Unreachable)?;
    assert!(!advice.contains("--boot"), "{advice}");
    assert_eq!(node.api().status()?.waiting_for.map(|cause| cause.message), Some(advice));
    first.restart_with(&["--listen", "127.0.0.1:0", QUIET, "--bootnodes", node.address()])?;
    wait_cleared(&node, "bootnode")?;
    assert_eq!(node.api().peers()?.failed_dials, []);
    Ok(())
}

#[test]
fn a_node_that_sleeps_through_its_peers_window_gives_no_work_until_it_has_joined_again()
-> Result<()> {
    let mut chain = chain();
    let source = pruned(&chain)?;
    let launch = Launch::new(chain.params())?.holding(&chain)?.args([QUIET]);
    let mut node = launch.joining(&source).start()?;
    node.wait("sync", |status| status.sync == SyncState::Synced)?;

    node.signal(Signal::STOP)?;
    grow_busy(&mut chain, 110, 1, 1);
    submit(&source, &chain.blocks()[300..])?;
    source.wait("pruning", |status| status.earliest_body == 315)?;
    // Its queued announcements would otherwise bring it some of the blocks.
    source.api().drop_peer(node.peer_id())?;
    node.signal(Signal::CONT)?;
    let is_stranded = |status: &Status| {
        status.waiting_for.as_ref().is_some_and(|cause| cause.code == CauseCode::ArchivePeer)
    };
    assert_eq!(node.wait("the cause", is_stranded)?.sync, SyncState::Syncing);
    let refusal = node.api().work(Some(&dev_address(9)), None).unwrap_err();
    assert_eq!(refusal.code(), Some(&ErrorCode::NotSynced));
    assert_mentions(&wait_warning(&node, "pruned_peers")?, &["--sync snapshot"]);
    node.wait_log("and no peer keeps it")?;

    node.restart_with(&[SNAPSHOT, QUIET, "--bootnodes", source.address()])?;
    let joined = node.wait("the join", |status| {
        let is_synced = status.best_hash == chain.tip().hash && status.sync == SyncState::Synced;
        is_synced && status.phase.is_some()
    })?;
    assert!(!joined.fully_verified && joined.waiting_for.is_none(), "{joined:?}");
    let phase = joined.phase.unwrap();
    assert_eq!((phase.stage, phase.stages, phase.seconds_left), (Some(5), Some(5), None));
    assert_mentions(&cli_status(&node)?, &["stage 5 of 5", "not verified yet"]);
    assert_mentions(&node.log(), &["stage 1 of 5", "stage 2 of 5", "stage 3 of 5"]);
    Ok(())
}

#[test]
fn a_pruned_node_that_starts_without_prune_fetches_the_old_blocks_or_says_why_not() -> Result<()> {
    let chain = chain();
    let mut node = pruned(&chain)?;
    node.restart_with(&[QUIET])?;
    assert_mentions(&wait_warning(&node, "pruned")?, &["below 205", "archive node", "--prune"]);

    let archive = Launch::new(chain.params())?.holding(&chain)?.joining(&node).start()?;
    let status = node.wait("the old blocks", |status| status.earliest_body == 0)?;
    assert!(status.fully_verified && status.best_hash == chain.tip().hash, "{status:?}");
    wait_cleared(&node, "pruned")?;
    assert_eq!(node.api().block(1)?.transactions.len(), 3);
    assert_eq!(audit(node.launch())?, audit(archive.launch())?);
    Ok(())
}
