//! A block's hop from a node whose explorer has 2,000 open pages.

use std::{
    net::Ipv4Addr,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{Instant, sleep, timeout_at},
};
use zpu_consensus::{ChainSpec, Params};
use zpu_testnet::{ChainBuilder, Launch, Node, wait_until};

use crate::{
    results::{Target, compare, state},
    tip::time_work,
};

const PAGES: u32 = 2000;
/// Idle and crowded stretches take turns, so that a drift of the machine meets both.
const STRETCHES: usize = 3;
const BLOCKS_IN_A_STRETCH: usize = 5;
/// As the page does on an explorer, each renews its view at this interval, and soon after a block.
const RENEWAL: Duration = Duration::from_secs(10);
const DELAY_MS: Range<u64> = 1000..3000;
const VIEW: [&str; 3] = ["/v1/status", "/v1/blocks?limit=20", "/v1/mempool?limit=10"];

#[derive(Default)]
struct Counts {
    open: AtomicU64,
    tips: AtomicU64,
    served: AtomicU64,
    failed: AtomicU64,
}

/// Sends a request as a proxy would for this visitor.
async fn request(address: &str, path: &str, visitor: Ipv4Addr) -> Result<TcpStream> {
    let mut socket = TcpStream::connect(address).await?;
    let text = format!("GET {path} HTTP/1.0\r\nx-forwarded-for: {visitor}\r\n\r\n");
    socket.write_all(text.as_bytes()).await?;
    Ok(socket)
}

async fn fetch(address: &str, path: &str, visitor: Ipv4Addr) -> Result<()> {
    let mut reply = Vec::new();
    request(address, path, visitor).await?.read_to_end(&mut reply).await?;
    ensure!(reply.starts_with(b"HTTP/1.0 200"), "the request was refused");
    Ok(())
}

/// One open page, until its runtime is dropped.
async fn page(address: String, visitor: Ipv4Addr, counts: Arc<Counts>) -> Result<()> {
    sleep(Duration::from_millis(fastrand::u64(DELAY_MS))).await;
    let mut events =
        BufReader::new(request(&address, "/v1/events?only=tip,reorganisation", visitor).await?)
            .lines();
    ensure!(events.next_line().await?.is_some_and(|status| status.contains(" 200")), "no stream");
    counts.open.fetch_add(1, Ordering::Relaxed);
    let mut due = Instant::now() + RENEWAL;
    loop {
        if let Ok(line) = timeout_at(due, events.next_line()).await {
            if line?.context("the stream has ended")? == "event: tip" {
                counts.tips.fetch_add(1, Ordering::Relaxed);
                due = due.min(Instant::now() + Duration::from_millis(fastrand::u64(DELAY_MS)));
            }
            continue;
        }
        for path in VIEW {
            let is_served = fetch(&address, path, visitor).await.is_ok();
            let count = if is_served { &counts.served } else { &counts.failed };
            count.fetch_add(1, Ordering::Relaxed);
        }
        due = Instant::now() + RENEWAL;
    }
}

/// The milliseconds from each block's submission to `node` until `peer` gives work on it.
fn hops(chain: &mut ChainBuilder, node: &Node, peer: &Node) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for _ in 0..BLOCKS_IN_A_STRETCH {
        // Blocks come at any moment of the pages' round, also while they read of the last.
        std::thread::sleep(Duration::from_millis(fastrand::u64(..8000)));
        let [arrived, began] = time_work(peer, chain.push(Vec::new()), node)?;
        times.push((arrived - began).as_secs_f64() * 1e3);
    }
    Ok(times)
}

pub(crate) fn open_pages() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let spec = ChainSpec {
        name: "explorer".into(),
        base_difficulty: 1,
        half_life_ms: 0,
        ..zpu_genesis::testnet()
    };
    let params = Params::new(spec)?;
    let flags = ["--bootstrap", "--explorer=127.0.0.1:0", "--trusted-proxy=127.0.0.1"];
    let node = Launch::new(&params)?.args(flags).start()?;
    let peer = Launch::new(&params)?.joining(&node).start()?;
    peer.wait("synced", |it| it.sync == zpu_api::SyncState::Synced)?;
    let mut chain = ChainBuilder::new(&params);

    let mut pairs = Vec::new();
    let mut served = 0;
    let mut failed = 0;
    for _ in 0..STRETCHES {
        let idle = hops(&mut chain, &node, &peer)?;

        // The visitors stand for other machines, and so must not take this one's cores from the nodes.
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(1).enable_all().on_thread_start(|| {
            rustix::process::nice(19).ok();
        });
        let visitors = builder.build()?;
        let counts = Arc::new(Counts::default());
        for number in 0..PAGES {
            let visitor = Ipv4Addr::from(u32::from(Ipv4Addr::new(198, 18, 0, 0)) + number);
            visitors.spawn(page(node.explorer().replace("http://", ""), visitor, counts.clone()));
        }
        wait_until("every page", || counts.open.load(Ordering::Relaxed) == u64::from(PAGES))?;
        pairs.extend(hops(&mut chain, &node, &peer)?.into_iter().zip(idle));
        let tips = u64::from(PAGES) * (BLOCKS_IN_A_STRETCH as u64 + 1);
        wait_until("every page to hear", || counts.tips.load(Ordering::Relaxed) >= tips)?;
        served += counts.served.load(Ordering::Relaxed);
        failed += counts.failed.load(Ordering::Relaxed);
    }
    let what = format!("a block to a peer with {PAGES} open pages, against none");
    compare(&what, "ms", &pairs, Target::AtMost(1.5));
    let share = 100.0 * served as f64 / (served + failed) as f64;
    state("the pages' requests that were served", "%", share, Target::AtLeast(99.0));
    println!("{served} requests were served, in at most {} MB", node.peak_rss()? / 1_000_000);
    Ok(())
}
