//! Joining a network and syncing from it.

use std::{
    net::{TcpListener, UdpSocket},
    time::Instant,
};

use zpu_api::{ErrorCode, SyncState};
use zpu_consensus::{Address, Block, ChainSpec, Params, Terms};
use zpu_genesis::dev_key;
use zpu_support::time::unix_ms;
use zpu_testnet::{ChainBuilder, FEE, Launch, Node, easy_params, easy_spec, wait_until};

use crate::support::*;

fn knows(node: &Node, peer: &Node) -> bool {
    node.api().peers().is_ok_and(|it| it.peers.iter().any(|it| it.peer_id == peer.peer_id()))
}

#[test]
fn a_node_joins_catches_up_follows_and_resumes() -> Result<()> {
    let params = quick_params();
    let miner = Launch::new(&params)?.args(["--bootstrap"]).mining(0).start()?;
    let running_at = miner.wait_height(30)?.height;

    let mut node = Launch::new(&params)?.joining(&miner).start()?;
    let caught_up =
        node.wait("sync", |it| it.sync == SyncState::Synced && it.height >= running_at)?;
    let followed = node.wait_height(caught_up.height + 10)?;
    assert!(node.stop()?.success());
    assert!(inspect(node.launch(), |view| Ok(view.tip().height()))? >= followed.height);

    // Without a bootnode, it has only the peers that it remembers.
    let ahead = miner.wait_height(miner.api().status()?.height + 10)?;
    node.restart_with(&[])?;
    assert_eq!(node.wait_height(ahead.height + 1)?.peer_id, followed.peer_id);
    assert_eq!(node.api().block(ahead.height)?.summary.hash, ahead.best_hash);
    Ok(())
}

#[test]
fn bootnodes_work_in_every_spelling() -> Result<()> {
    let chain = busy_chain(&easy_params(), 5, 1);
    let first = node_with(&chain)?;
    let port = first.port();
    let id = first.peer_id();
    let quic = first.addresses().iter().find(|address| address.contains("quic")).unwrap();
    for bootnodes in [
        format!("127.0.0.1:{port}"),
        format!("localhost:{port}"),
        format!("/dns4/localhost/tcp/{port}"),
        format!("/dns4/localhost/tcp/{port}/p2p/{id}"),
        format!("/ip4/127.0.0.1/tcp/{port},"),
        format!(" 127.0.0.1:{port}, {} , ", first.address()),
        quic.clone(),
    ] {
        let node = Launch::new(chain.params())?.args(["--bootnodes", &bootnodes]).start()?;
        node.wait_tip(&chain.tip().hash).map_err(|error| error.context(bootnodes))?;
    }

    let cut = &first.address()[..first.address().len() - 5];
    let list = format!("127.0.0.1:{port},{cut}");
    refused(&Launch::new(chain.params())?, &["--bootnodes", &list])?.fails(2, &[cut, "peer id"]);
    Ok(())
}

#[test]
fn a_bootnode_of_another_identity_or_chain_is_named_with_both_values() -> Result<()> {
    let ours = easy_params();
    let theirs = quick_params();
    let friend = Launch::new(&ours)?.start()?;
    let stranger = Launch::new(&theirs)?.start()?;
    let mistaken = friend.address().replace(friend.peer_id(), stranger.peer_id());
    let node = Launch::new(&ours)?.args(["--bootnodes", &mistaken]).joining(&stranger).start()?;

    let genesis = |params: &Params| params.genesis().hash.to_string();
    for words in [
        [&*mistaken, stranger.peer_id(), friend.peer_id()],
        [stranger.address(), &genesis(&ours), &genesis(&theirs)],
    ] {
        let told = || node.log().lines().any(|line| words.iter().all(|word| line.contains(word)));
        wait_until("the reason", told).map_err(|error| error.context(node.log()))?;
    }
    assert_eq!(node.api().status()?.peers, 0);
    Ok(())
}

#[test]
fn a_bootnode_may_start_late_and_restart() -> Result<()> {
    let mut bootnode = Launch::new(&easy_params())?.start()?;
    let identity = bootnode.peer_id().to_owned();
    bootnode.stop()?;
    let node = Launch::new(&easy_params())?.joining(&bootnode).start()?;
    node.wait_log("cannot join through bootnode")?;

    for _ in 0..2 {
        // It must not be the bootnode that dials.
        std::fs::write(bootnode.launch().chain_folder().join("peers.txt"), "")?;
        bootnode.restart()?;
        let start = Instant::now();
        wait_until("a connection", || knows(&node, &bootnode) && knows(&bootnode, &node))?;
        println!("connected after {:.1?}", start.elapsed());
        assert_eq!(bootnode.peer_id(), identity);
        bootnode.kill()?;
        node.wait("the loss of its peer", |status| status.peers == 0)?;
    }
    Ok(())
}

#[test]
fn a_taken_port_or_folder_is_named() -> Result<()> {
    let first = Launch::new(&easy_params())?.start()?;
    let second = Launch::new(&easy_params())?;
    let peers = format!("127.0.0.1:{}", first.port());
    refused(&second, &["--listen", &peers])?.fails(1, &[&first.port().to_string(), "--listen"]);

    let udp = UdpSocket::bind("127.0.0.1:0")?;
    let port = udp.local_addr()?.port().to_string();
    let quic = format!("/ip4/127.0.0.1/udp/{port}/quic-v1");
    refused(&second, &["--listen", &quic])?.fails(1, &[&port, "--listen"]);

    let tcp = TcpListener::bind("127.0.0.1:0")?;
    let api = tcp.local_addr()?;
    refused(&second, &["--api", &api.to_string()])?.fails(1, &[&api.port().to_string(), "--api"]);

    let folder = first.launch().chain_folder();
    refused(first.launch(), &[])?.fails(1, &[&folder.to_string_lossy(), "--data-dir"]);
    assert!(folder.join("node.json").exists());
    assert_eq!(first.api().status()?.peer_id, first.peer_id());
    Ok(())
}

#[test]
fn two_nodes_outlive_the_bootnode_that_they_met_through() -> Result<()> {
    let mut chain = ChainBuilder::new(&easy_params());
    let mut a = Launch::new(chain.params())?.start()?;
    let b = Launch::new(chain.params())?.joining(&a).start()?;
    let c = Launch::new(chain.params())?.joining(&a).start()?;
    wait_until("B and C to meet", || knows(&b, &c) && knows(&c, &b))?;
    a.kill()?;
    for (from, to) in [(&b, &c), (&c, &b)] {
        submit(from, &[chain.push(Vec::new()).clone()])?;
        to.wait_tip(&chain.tip().hash)?;
    }
    Ok(())
}

#[test]
fn the_largest_block_crosses_two_hops_whether_pooled_or_not() -> Result<()> {
    let max_block_transactions = Block::MAX_TRANSACTIONS as u32;
    let params = Params::new(ChainSpec { max_block_transactions, ..easy_spec() })?;
    let launch = || Ok::<_, anyhow::Error>(Launch::new(&params)?.args(["--no-discovery"]));
    let a = launch()?.start()?;
    let b = launch()?.joining(&a).start()?;
    let c = launch()?.joining(&b).start()?;
    b.wait("both peers", |status| status.peers == 2)?;

    // Eight payers, as the pool takes 4,096 transactions from each.
    let payers = Vec::from_iter((0..8).map(dev_key));
    let payee = Address([3; 32]);
    let pay = |number: u64| {
        payers[number as usize % 8].transfer(
            &params.genesis().hash,
            Terms { to: payee, amount: 1, fee: FEE, nonce: number / 8 },
        )
    };
    let mut chain = ChainBuilder::new(&params);
    let full = u64::from(max_block_transactions);
    for (pooled, paid) in [(false, full), (true, 2 * full)] {
        let transactions: Vec<_> = (paid - full..paid).map(pay).collect();
        if pooled {
            for transaction in &transactions {
                b.api().submit_transaction(transaction)?;
            }
            assert_eq!(b.api().status()?.mempool, transactions.len());
        }
        let block = chain.push_at(unix_ms(), transactions);
        assert_eq!(zpu_consensus::encode(block).len(), Block::MAX_SIZE);
        submit(&a, std::slice::from_ref(block))?;

        c.wait_tip(&chain.tip().hash)?;
        assert_eq!(c.api().account(&payee)?.balance, paid);
        assert_eq!(b.api().status()?.mempool, 0);
    }
    assert!(!knows(&c, &a));
    Ok(())
}

#[test]
fn a_lone_node_is_never_synced_and_mines_only_to_bootstrap() -> Result<()> {
    let lone = Launch::new(&quick_params())?.mining(0).start()?;
    let founder = Launch::new(&quick_params())?.args(["--bootstrap"]).mining(1).start()?;
    assert_eq!(founder.wait_height(60)?.sync, SyncState::Synced);

    let status = lone.api().status()?;
    assert_eq!((status.height, status.sync, status.mining), (0, SyncState::Waiting, false));
    assert_eq!(lone.api().work(None, None).unwrap_err().code(), Some(&ErrorCode::NotSynced));
    Ok(())
}

#[test]
fn new_nodes_serve_no_work_until_they_meet_the_network_which_resumes_after_a_blackout() -> Result<()>
{
    let params = zpu_testnet::easy_params();
    let mut first = Launch::new(&params)?.start()?;
    let mut second = Launch::new(&params)?.joining(&first).start()?;
    first.wait("a peer", |status| status.peers == 1)?;
    for node in [&first, &second] {
        // That takes longer than a node which is level with its peers waits.
        node.wait_log("waiting for one that has caught up")?;
        let refusal = node.api().work(Some(&dev_address(0)), None).unwrap_err();
        assert_eq!(refusal.code(), Some(&ErrorCode::NotSynced));
    }

    let mut founder = Launch::new(&params)?.args(["--bootstrap"]).joining(&first).start()?;
    first.wait_tip(&mine_one(&second)?)?;
    for node in [&mut founder, &mut second, &mut first] {
        node.stop()?;
    }
    first.restart()?;
    second.restart()?;
    second.wait_tip(&mine_one(&first)?)?;

    for node in [&mut second, &mut first] {
        node.stop()?;
        run(node.launch().command().args(["db", "reset"]))?.ok();
        assert!(!node.launch().chain_folder().join("standing.txt").exists());
    }
    Ok(())
}

#[test]
fn a_network_that_was_idle_for_a_month_is_synced_and_mines() -> Result<()> {
    let month_ms = 31 * 24 * 3600 * 1000;
    let genesis_timestamp_ms = unix_ms() - month_ms - 60_000;
    let params = Params::new(ChainSpec { genesis_timestamp_ms, ..(*quick_params()).clone() })?;
    let chain = busy_chain(&params, 20, 1);
    let idle = node_with(&chain)?;
    assert!(idle.api().status()?.tip_age_s > (month_ms / 1000) as f64);

    let miner = Launch::new(&params)?.joining(&idle).mining(0).start()?;
    idle.wait("new blocks", |status| status.height >= 25 && status.sync == SyncState::Synced)?;
    assert_eq!(miner.api().block(20)?.summary.hash, chain.tip().hash);
    assert_eq!(miner.api().status()?.sync, SyncState::Synced);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "takes minutes"]
fn long_syncing_20_000_production_blocks_stays_under_400_mb() -> Result<()> {
    let spec = ChainSpec { base_difficulty: 1, half_life_ms: 0, ..zpu_genesis::testnet() };
    let mut chain = ChainBuilder::new(&Params::new(spec)?);
    let source = node_with(chain.set_spacing_ms(1000).grow(20_000))?;
    let start = Instant::now();
    let node = Launch::new(chain.params())?.joining(&source).start()?;
    node.wait_tip(&chain.tip().hash)?;
    let peak = node.peak_rss()?;
    println!("synced in {:.1?} with a peak of {} MB", start.elapsed(), peak / 1_000_000);
    assert!(peak < 400_000_000);
    Ok(())
}
