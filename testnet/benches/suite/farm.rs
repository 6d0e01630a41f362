//! A thousand rigs on one node.

use std::{
    sync::mpsc::{self, Sender},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use zpu_api::{
    Submission,
    stratum::{Message, Request},
};
use zpu_consensus::{Address, ChainSpec, Hash, Params};
use zpu_pow::{Attempt, Epoch, Profile};
use zpu_testnet::{Launch, Node, PATIENCE};

use crate::{
    results::{Target, compare, median, state},
    tip::await_work,
};

const RIGS: u64 = 1000;
/// As the node asks of that many.
const SHARE_INTERVAL: Duration = Duration::from_secs(10);
const DIFFICULTY: u64 = 2048;
const ROUNDS: usize = 11;

/// Reports each new height. Its shares cost the node as much as any, but miss their target, as nothing
/// here could find a hundred a second. So it reconnects before it would be dropped.
async fn rig(
    address: String,
    number: u64,
    payees: u64,
    heights: Sender<(u64, Instant)>,
) -> Result<()> {
    let payee = Address(Hash::tagged("bench/payee/", &[&(number % payees).to_le_bytes()]).0);
    let user = format!("{payee}.{number}");
    let first = tokio::time::Instant::now() + SHARE_INTERVAL * number as u32 / RIGS as u32;
    let mut timer = tokio::time::interval_at(first, SHARE_INTERVAL);
    let mut height = 0;
    for _ in 0..100 {
        let (reader, mut writer) = TcpStream::connect(&address).await?.into_split();
        let greeting = Request::Subscribe { agent: "bench".into() }.encode(1)
            + &Request::Authorize { user: user.clone(), password: String::new() }.encode(2);
        writer.write_all(greeting.as_bytes()).await?;
        let mut lines = BufReader::new(reader).lines();
        let mut nonce = 0;
        let mut latest = String::new();
        let mut sent = 0;
        while sent < 9 {
            tokio::select! {
                line = lines.next_line() => match Message::decode(line?.context("closed")?.as_bytes())? {
                    Some(Message::Notify { job, about, .. }) => {
                        if about.height != height {
                            height = about.height;
                            heights.send((height, Instant::now()))?;
                        }
                        latest = job;
                    }
                    Some(Message::Reply { id, outcome: Ok(result) }) if id == 1 => {
                        nonce = u64::from_str_radix(result[1].as_str().context("no prefix")?, 16)? << 48;
                    }
                    _ => {}
                },
                _ = timer.tick(), if !latest.is_empty() => {
                    sent += 1;
                    let share = Request::Submit { user: user.clone(), job: latest.clone(), nonce: nonce + sent, digest: None };
                    writer.write_all(share.encode(3).as_bytes()).await?;
                }
            }
        }
    }
    Ok(())
}

/// Mines a block for `node`. Gives its height, when it was submitted, and the milliseconds until `peer` had it.
fn next_block(node: &Node, peer: &Node) -> Result<(u64, Instant, f64)> {
    for _ in 0..100 {
        let work = node.api().work(Some(&Address([1; 32])), None)?;
        let epoch = Epoch::shared(Profile::V01, work.epoch_seed.0);
        let winner = (0..100 * DIFFICULTY).step_by(512).find_map(|first| {
            let attempts: Vec<_> = (first..first + 512)
                .map(|nonce| Attempt { challenge: work.challenge.0, nonce })
                .collect();
            epoch
                .digests(&attempts)
                .iter()
                .position(|digest| *digest < work.target.0)
                .map(|at| attempts[at].nonce)
        });
        let submission = Submission { work_id: work.work_id, nonce: winner.context("no winner")? };
        let (began, reply, arrived) = std::thread::scope(|scope| {
            let arrived = scope.spawn(|| await_work(peer, work.height));
            std::thread::sleep(Duration::from_millis(1500 + fastrand::u64(..1000)));
            (Instant::now(), node.api().submit(&submission), arrived.join())
        });
        // Now and then a rig's share wins first.
        if reply?.accepted {
            let arrived = arrived.ok().context("the wait panicked")??;
            return Ok((work.height, began, (arrived - began).as_secs_f64() * 1e3));
        }
    }
    anyhow::bail!("no block was accepted")
}

fn resident_mb(node: &Node) -> Result<f64> {
    let pages = std::fs::read_to_string(format!("/proc/{}/statm", node.pid()))?;
    Ok(pages.split(' ').nth(1).context("no size")?.parse::<f64>()? * 4096e-6)
}

pub(crate) fn thousand_rigs() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let spec = ChainSpec {
        name: "farm".into(),
        base_difficulty: DIFFICULTY,
        half_life_ms: 0,
        ..zpu_genesis::testnet()
    };
    let params = Params::new(spec)?;
    let node = Launch::new(&params)?.args(["--bootstrap", "--stratum=127.0.0.1:0"]).start()?;
    let peer = Launch::new(&params)?.joining(&node).start()?;
    peer.wait("synced", |it| it.sync == zpu_api::SyncState::Synced)?;
    let alone = (0..ROUNDS).map(|_| Ok(next_block(&node, &peer)?.2)).collect::<Result<Vec<_>>>()?;

    for payees in [10, RIGS] {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (heights, heard) = mpsc::channel();
        for number in 0..RIGS {
            runtime.spawn(rig(
                node.stratum().replace("stratum+tcp://", ""),
                number,
                payees,
                heights.clone(),
            ));
        }
        // Until each has its full count of jobs.
        std::thread::sleep(Duration::from_secs(32));
        let before_mb = resident_mb(&node)?;
        let mut last_ms = Vec::new();
        let mut hops = Vec::new();
        for hop_alone in &alone {
            let (height, began, hop) = next_block(&node, &peer)?;
            let mut news = std::iter::from_fn(|| heard.recv_timeout(PATIENCE).ok())
                .filter(|(of, _)| *of == height + 1);
            let (_, last) = news.nth(RIGS as usize - 1).context("a rig got no job")?;
            last_ms.push((last - began).as_secs_f64() * 1e3);
            hops.push((hop, *hop_alone));
        }
        let what =
            format!("a block's arrival to the last job of {RIGS} rigs that pay {payees} addresses");
        state(&what, "ms", median(last_ms), Target::AtMost(50.0));
        compare("that block to a peer, against no rigs", "ms", &hops, Target::AtMost(1.5));
        compare(
            "memory at the end, against the start",
            "MB",
            &[(resident_mb(&node)?, before_mb)],
            Target::AtMost(1.05),
        );
    }
    let verified: u64 = node.api().mining()?.rigs.iter().map(|rig| rig.invalid + rig.shares).sum();
    println!("{verified} shares were verified");
    Ok(())
}
