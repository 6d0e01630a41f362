//! Three rigs and two nodes, of which the first fails in every way.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use anyhow::{Context, Result};
use zpu_testnet::{Launch, Node, Signal, wait_until};

use crate::rigs::rig;

/// The way to a port, which may change. While there is none, all that is sent is lost.
#[derive(Clone)]
struct Link {
    entrance: SocketAddr,
    exit: Arc<Mutex<Option<String>>>,
}

impl Link {
    fn new() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let link = Self { entrance: listener.local_addr()?, exit: Arc::default() };
        let own = link.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten().take(100_000) {
                let _ = own.carry(near);
            }
        });
        Ok(link)
    }

    fn lead_to(&self, url: Option<&str>) {
        *self.exit.lock().unwrap() = url.and_then(|url| Some(url.split_once("://")?.1.into()));
    }

    fn carry(&self, near: TcpStream) -> Result<()> {
        let far = TcpStream::connect(self.exit.lock().unwrap().clone().context("it is cut")?)?;
        for (mut from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
            let exit = self.exit.clone();
            let mut bytes = [0; 4096];
            thread::spawn(move || {
                to.set_nodelay(true).ok();
                while let Ok(count @ 1..) = from.read(&mut bytes) {
                    if exit.lock().unwrap().is_some() && to.write_all(&bytes[..count]).is_err() {
                        break;
                    }
                }
                to.shutdown(Shutdown::Both)
            });
        }
        Ok(())
    }
}

#[test]
fn rigs_leave_a_node_that_is_killed_frozen_or_cut_off_and_come_back() -> Result<()> {
    let launch = || {
        anyhow::Ok(
            Launch::new(&zpu_genesis::builtin("dev").context("no dev chain")?)?
                .args(["--stratum=127.0.0.1:0", "--bootstrap"]),
        )
    };
    let second = launch()?.start()?;
    let mut first = launch()?.joining(&second).start()?;
    let stratum = Link::new()?;
    let api = Link::new()?;
    let connect = |node: Option<&Node>| {
        stratum.lead_to(node.map(Node::stratum));
        api.lead_to(node.map(|node| node.api().url()));
    };
    connect(Some(&first));
    let by_stratum = [format!("stratum+tcp://{}", stratum.entrance), second.stratum().into()];
    let by_api = [format!("http://{}", api.entrance), second.api().url().into()];
    let lists = [&by_stratum, &by_stratum, &by_api];
    let rigs = lists.iter().map(|list| rig(&list.join(","), &[])).collect::<Result<Vec<_>>>()?;
    let all_mine_on = |index: usize, node: &Node, event: &str| {
        let began = Instant::now();
        for (rig, list) in rigs.iter().zip(lists) {
            rig.wait_stats(event, |figures| figures["node"] == list[index])?;
        }
        println!("{event}: every rig has moved after {:.1?}", began.elapsed());
        node.wait_height(node.api().status()?.height + 2).map(drop)
    };
    all_mine_on(0, &first, "the start")?;

    first.kill()?;
    all_mine_on(1, &second, "a kill")?;
    first.restart()?;
    connect(Some(&first));
    all_mine_on(0, &first, "a restart")?;

    first.signal(Signal::STOP)?;
    all_mine_on(1, &second, "a freeze")?;
    first.signal(Signal::CONT)?;
    all_mine_on(0, &first, "a thaw")?;

    connect(None);
    first.api().ban(second.peer_id(), None)?;
    all_mine_on(1, &second, "a partition")?;
    // It answers its rigs again, and is behind.
    connect(Some(&first));
    for rig in &rigs {
        rig.wait_stats("a lag", |it| it["nodes"][0]["state"] == "behind")?;
    }
    first.api().unban(second.peer_id())?;
    first.api().add_peer(second.address())?;
    all_mine_on(0, &first, "its end")?;

    let mut found = 0;
    let mut kept = 0;
    for mut rig in rigs {
        rig.signal(Signal::INT)?;
        let result = rig.result(0)?;
        let log = rig.log();
        assert_eq!(log.matches("is ready").count(), 1, "the worker was restarted:\n{log}");
        let hashes: Vec<_> = log
            .lines()
            .filter_map(|line| line.split_once("found block ")?.1.split(['(', ')']).nth(1))
            .collect();
        assert!(result["accepted"].as_u64() <= Some(hashes.len() as u64));
        for hash in hashes {
            let held =
                || [&first, &second].into_iter().find_map(|node| node.api().block(hash).ok());
            wait_until("an accepted block", || held().is_some())?;
            found += 1;
            kept += usize::from(held().is_some_and(|block| block.summary.confirmations > 0));
        }
    }
    println!("{kept} of {found} accepted blocks are on the best chain");
    // Only a block that was on its way at one of the six moves can have lost a race.
    assert!(found >= 14 && kept + 6 >= found);
    Ok(())
}
