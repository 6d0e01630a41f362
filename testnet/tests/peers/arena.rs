//! A node with one honest peer, and what must hold whatever other peers do.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use zpu_api::ErrorCode;
use zpu_consensus::{Address, Block, ChainSpec, Params};
use zpu_p2p::wire::Response;
use zpu_testnet::{ChainBuilder, Launch, Node, PATIENCE, easy_spec};

use crate::peer::Peer;

const MAX_MEMORY: u64 = 600_000_000;
/// For the database and the log together. The honest blocks take about 15 kB.
const MAX_DISK_GROWTH: u64 = 256 << 10;
const HONEST_BLOCKS: usize = 5;
pub(crate) const STRANGER: Address = Address([0x55; 32]);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// On the dev proof of work, and with no assertion on speed.
    Patient,
    /// On the production proof of work, and with one second for each honest block.
    Timed,
}

impl Mode {
    /// A chain on which blocks cost nothing, so that bad peers have as many as they like.
    pub(crate) fn chain(self, change: impl FnOnce(&mut ChainSpec)) -> ChainBuilder {
        let mut spec = easy_spec();
        if self == Self::Timed {
            spec.pow_profile = zpu_pow::Profile::V01;
        }
        change(&mut spec);
        let mut chain = ChainBuilder::new(&Params::new(spec).unwrap());
        chain.grow(3);
        chain
    }
}

pub(crate) struct Arena {
    pub(crate) node: Node,
    /// What the honest peer has.
    pub(crate) chain: ChainBuilder,
    pub(crate) honest: Peer,
    mode: Mode,
    disk_at_start: u64,
}

impl Arena {
    /// The node has synced `chain` from the honest peer.
    pub(crate) fn new(mode: Mode, chain: ChainBuilder) -> Result<Self> {
        let launch = Launch::new(chain.params())?;
        Self::around(mode, chain, launch)
    }

    /// Like [`Self::new`], for a node with flags or limits of its own.
    pub(crate) fn around(mode: Mode, chain: ChainBuilder, launch: Launch) -> Result<Self> {
        let node = launch.start()?;
        let honest = Peer::joining(&node, Some)?;
        honest.offer(chain.blocks());
        node.wait_tip(&chain.tip().hash)?;
        let disk_at_start = size_of_folder(node.launch().folder());
        Ok(Self { node, chain, honest, mode, disk_at_start })
    }

    pub(crate) fn peers(
        &self,
        count: usize,
        alter: fn(Response) -> Option<Response>,
    ) -> Result<Vec<Peer>> {
        (0..count).map(|_| Peer::joining(&self.node, alter)).collect()
    }

    /// The honest chain as it stands, for another miner to build on.
    pub(crate) fn fork(&self) -> ChainBuilder {
        let mut fork = self.chain.clone();
        fork.set_miner(STRANGER);
        fork
    }

    /// Whether the node has this block, on any branch.
    pub(crate) fn stores(&self, block: &Block) -> Result<bool> {
        match self.node.api().block(block.header.hash()) {
            Err(error) if error.code() == Some(&ErrorCode::NotFound) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    /// Like [`Self::holds_up`], while `attack` runs again and again.
    pub(crate) fn holds_up_under(
        &mut self,
        mut attack: impl FnMut() -> Result<()> + Send,
    ) -> Result<()> {
        let over = AtomicBool::new(false);
        let start = Instant::now();
        attack()?;
        thread::scope(|scope| {
            let attacker = scope.spawn(|| {
                while !over.load(Ordering::Relaxed) && start.elapsed() < PATIENCE {
                    attack()?;
                    thread::sleep(Duration::from_millis(20));
                }
                Ok(())
            });
            let verdict = self.holds_up();
            over.store(true, Ordering::Relaxed);
            attacker.join().unwrap().and(verdict)
        })
    }

    /// The node keeps up, and stores nothing but the honest blocks.
    pub(crate) fn holds_up(&mut self) -> Result<()> {
        self.keeps_up()?;
        let grown = size_of_folder(self.node.launch().folder()).saturating_sub(self.disk_at_start);
        println!("disk grew {} kB", grown / 1000);
        ensure!(grown < MAX_DISK_GROWTH, "{grown} bytes more on disk. {}", self.node.log_ending());
        Ok(())
    }

    /// Honest blocks get through, memory stays bounded, and the honest peer is welcome.
    pub(crate) fn keeps_up(&mut self) -> Result<()> {
        let mut slowest = Duration::ZERO;
        for _ in 0..HONEST_BLOCKS {
            thread::sleep(Duration::from_millis(if self.mode == Mode::Timed { 1000 } else { 200 }));
            // The node has never seen this payment, so it must ask for it.
            let payment = self.chain.payment(9, STRANGER, 1);
            let block = self.chain.push(vec![payment]).clone();
            let start = Instant::now();
            self.honest.offer(self.chain.blocks());
            self.honest.announce(&block);
            self.node.wait_tip(&self.chain.tip().hash)?;
            slowest = slowest.max(start.elapsed());
        }
        let memory = self.node.peak_rss()?;
        let slowest_ms = slowest.as_millis();
        println!("slowest honest block {slowest_ms} ms, peak memory {} MB", memory / 1_000_000);
        let peers = self.node.api().peers()?;
        let honest = self.honest.id().to_string();
        ensure!(peers.banned.iter().all(|ban| ban.peer_id != honest), "{:?}", peers.banned);
        ensure!(peers.peers.iter().any(|peer| peer.peer_id == honest), "the honest peer is gone");
        ensure!(memory < MAX_MEMORY, "{memory} bytes of memory");
        ensure!(self.mode == Mode::Patient || slowest < Duration::from_secs(1), "{slowest:?}");
        Ok(())
    }
}

fn size_of_folder(folder: &Path) -> u64 {
    let size = |file: fs::DirEntry| match file.metadata() {
        Ok(found) if found.is_dir() => size_of_folder(&file.path()),
        found => found.map_or(0, |metadata| metadata.len()),
    };
    fs::read_dir(folder).unwrap().flatten().map(size).sum()
}
