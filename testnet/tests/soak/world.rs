//! Four nodes on `regtest`, and all that happens to them.

use std::{
    sync::mpsc::{self, SyncSender},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use zpu_consensus::{Address, Hash, Params, SecretKey, Terms};
use zpu_genesis::dev_key;
use zpu_testnet::{ChainBuilder, FEE, Launch, Node};

use crate::{
    clients::{Events, Rig},
    figures::{Bound, Figures},
    readers::{self, News},
    usage::{self, Disk},
};

/// Each block moves the nodes' periodic work on by the testnet's block time.
const AS_ON_TESTNET: [&str; 2] = ["--skip-ms-per-block", "10000"];
/// Peers take 100 announcements a second from each other.
const SHORTEST_BLOCK: Duration = Duration::from_millis(11);
/// The least that `regtest` allows.
const FEW_KEPT: &str = "768";
const RIGS: u64 = 4;
/// Rigs come and go under this many names.
const RIG_NAMES: u64 = 16;
const BLOCKS_PER_NEW_RIG: u64 = 25;
const BLOCKS_PER_REORGANISATION: u64 = 290;
const SAMPLES_PER_JOIN: u64 = 10;
/// Every tenth payment goes to a new address, and the others to these many.
const REGULAR_PAYEES: u64 = 100;

#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) blocks: u64,
    /// Later figures are compared with those of this many blocks.
    pub(crate) warm_up: u64,
    pub(crate) between_samples: u64,
    /// The farm's `--prune`.
    pub(crate) kept: u64,
}

impl Plan {
    /// The chain starts so long that the farm prunes at every block, and gives space back at once.
    fn first_height(&self) -> u64 {
        self.kept + self.kept / 4
    }
}

pub(crate) struct World {
    plan: Plan,
    params: Params,
    /// It prunes, serves rigs, takes the payments, and runs from start to end.
    farm: Node,
    /// It keeps everything, causes the reorganisations, and runs from start to end.
    archive: Node,
    /// It keeps few blocks, and is killed or stopped at every sample.
    restarted: Node,
    /// It has joined from a snapshot, and verifies the past while blocks go on.
    newcomer: Option<Node>,
    /// Of the farm and of the archive.
    events: [Events; 2],
    rigs: Vec<Rig>,
    payer: SecretKey,
    payments: u64,
    tip: Hash,
    figures: Figures,
    /// The time of the blocks since the last sample, from mining each until the archive had it.
    block_time: Duration,
    farm_cpu_ms: f64,
    slowest_start: Duration,
}

impl World {
    pub(crate) fn start(plan: Plan) -> Result<Self> {
        let params = Params::new(zpu_genesis::regtest())?;
        let mut past = ChainBuilder::new(&params);
        past.grow(plan.first_height());
        let launch = || anyhow::Ok(Launch::new(&params)?.holding(&past)?.args(AS_ON_TESTNET));
        let kept = plan.kept.to_string();
        let farm = launch()?.args(["--prune", &kept, "--stratum", "127.0.0.1:0"]).start()?;
        let archive = launch()?.joining(&farm).start()?;
        let restarted = launch()?.args(["--prune", FEW_KEPT]).joining(&farm).start()?;
        farm.wait("its peers", |status| status.peers == 2)?;
        Ok(Self {
            plan,
            events: [Events::open(&farm)?, Events::open(&archive)?],
            rigs: (0..RIGS).map(|number| connect_rig(&farm, number)).collect::<Result<_>>()?,
            farm_cpu_ms: usage::cpu_ms(&farm)?,
            params,
            farm,
            archive,
            restarted,
            newcomer: None,
            payer: dev_key(1),
            payments: 0,
            tip: past.tip().hash,
            figures: Figures::new(plan.warm_up),
            block_time: Duration::ZERO,
            slowest_start: Duration::ZERO,
        })
    }

    /// Runs the whole plan, and gives the time of the slowest start.
    pub(crate) fn live(mut self) -> Result<Duration> {
        let apis = [self.farm.api().clone(), self.archive.api().clone()];
        let (news, to_read) = mpsc::sync_channel(4);
        thread::scope(|scope| {
            let reading = scope.spawn(|| readers::read(&apis, to_read));
            let lived = self.take_blocks(news);
            let read = reading.join().map_err(|_| anyhow!("the reader panicked"))?;
            read.and(lived)
        })
        .with_context(|| format!("the farm's node. {}", self.farm.log_ending()))?;
        let growing = self.figures.growing();
        ensure!(growing.is_empty(), "{}", growing.join("; "));
        self.check_the_outcome()?;
        println!("the slowest start took {} ms", self.slowest_start.as_millis());
        Ok(self.slowest_start)
    }

    fn take_blocks(&mut self, news: SyncSender<News>) -> Result<()> {
        for count in 1..=self.plan.blocks {
            let began = Instant::now();
            let (payment, payee) = self.pay()?;
            self.mine(count).with_context(|| format!("at block {count}"))?;
            news.send(News { height: self.plan.first_height() + count, payment, payee })?;
            if count % BLOCKS_PER_NEW_RIG == 0 {
                let number = count / BLOCKS_PER_NEW_RIG;
                self.rigs[(number % RIGS) as usize] = connect_rig(&self.farm, number % RIG_NAMES)?;
            }
            if count % BLOCKS_PER_REORGANISATION == 0 {
                let depth = 1 + count / BLOCKS_PER_REORGANISATION % 8;
                self.follow(self.archive.api().regtest_reorg(depth)?.best_hash)?;
            }
            if count % self.plan.between_samples == 0 {
                self.sample(count)?;
                if (count / self.plan.between_samples) % SAMPLES_PER_JOIN == 2 {
                    self.join_from_snapshot()?;
                }
            }
            thread::sleep(SHORTEST_BLOCK.saturating_sub(began.elapsed()));
        }
        Ok(())
    }

    fn pay(&mut self) -> Result<(Hash, Address)> {
        let nonce = self.payments;
        let number =
            if nonce.is_multiple_of(10) { REGULAR_PAYEES + nonce } else { nonce % REGULAR_PAYEES };
        let to = address(number);
        let terms = Terms { to, amount: 1000, fee: FEE, nonce };
        let payment = self.payer.transfer(&self.params.genesis().hash, terms);
        self.farm.api().submit_new_transaction(&payment)?;
        self.payments += 1;
        Ok((payment.id(), to))
    }

    /// A rig's job may lack the latest payments, so every other block is mined through the API.
    fn mine(&mut self, count: u64) -> Result<()> {
        let began = Instant::now();
        let tip = if count.is_multiple_of(2) {
            self.farm.api().regtest_mine(1, None)?.best_hash
        } else {
            self.rigs[(count / 2 % RIGS) as usize].mine(&self.tip)?
        };
        self.follow(tip)?;
        self.block_time += began.elapsed();
        Ok(())
    }

    fn follow(&mut self, tip: Hash) -> Result<()> {
        self.tip = tip;
        for events in &mut self.events {
            events.wait_tip(&tip)?;
        }
        for rig in &mut self.rigs {
            rig.wait_job(&tip)?;
        }
        Ok(())
    }

    fn join_from_snapshot(&mut self) -> Result<()> {
        self.finish_joining()?;
        let flags = ["--sync", "snapshot", "--prune", FEW_KEPT];
        let launch = Launch::new(&self.params)?.args(AS_ON_TESTNET).args(flags);
        self.newcomer = Some(launch.joining(&self.farm).joining(&self.archive).start()?);
        Ok(())
    }

    fn finish_joining(&mut self) -> Result<()> {
        let Some(newcomer) = self.newcomer.take() else { return Ok(()) };
        let is_done =
            |status: &zpu_api::Status| status.best_hash == self.tip && status.fully_verified;
        newcomer.wait("the tip, verified", is_done)?;
        ensure!(newcomer.log().contains("checking the accounts against their header"));
        Ok(())
    }

    fn sample(&mut self, count: u64) -> Result<()> {
        let blocks = self.plan.between_samples as f64;
        let farm_cpu_ms = usage::cpu_ms(&self.farm)?;
        let block_cpu_ms = (farm_cpu_ms - self.farm_cpu_ms) / blocks;
        self.farm_cpu_ms = farm_cpu_ms;
        let block_ms = std::mem::take(&mut self.block_time).as_secs_f64() * 1e3 / blocks;

        self.restarted.wait_tip(&self.tip)?;
        let is_killed = (count / self.plan.between_samples).is_multiple_of(2);
        if is_killed {
            self.restarted.kill()?;
        } else {
            ensure!(self.restarted.stop()?.success(), "{}", self.restarted.log_ending());
        }
        let start = timed_start(&mut self.restarted)?;
        let start_cpu_ms = usage::cpu_ms(&self.restarted)?;
        self.slowest_start = self.slowest_start.max(start);
        let restarted_disk = self.restarted_disk_at_rest()?;

        let mut record = |name: &str, value, bound| self.figures.record(count, name, value, bound);
        for (name, node) in [("farm", &self.farm), ("archive", &self.archive)] {
            let disk = Disk::of(node);
            record(&format!("{name}_memory_mb"), usage::memory_mb(node)?, Bound::Times(1.2));
            record(&format!("{name}_open_files"), usage::open_files(node)?, Bound::Plus(12.0));
            record(&format!("{name}_threads"), usage::threads(node)?, Bound::Plus(24.0));
            record(&format!("{name}_files"), disk.files, Bound::Plus(60.0));
            // Beside the write-ahead log, a block and its payment take about a kilobyte.
            let bound = Bound::Linear { fixed: 8.0, per_block: 0.002 };
            record(&format!("{name}_disk_mb"), disk.mb, bound);
        }
        record("restarted_files", restarted_disk.files, Bound::Plus(40.0));
        // Of an old block it keeps only the header.
        let bound = Bound::Linear { fixed: 4.0, per_block: 0.0005 };
        record("restarted_disk_mb", restarted_disk.mb, bound);
        record("start_ms", start.as_secs_f64() * 1e3, Bound::None);
        record("start_cpu_ms", start_cpu_ms, Bound::Time(200.0));
        record("block_ms", block_ms, Bound::None);
        record("block_cpu_ms", block_cpu_ms, Bound::Time(1.0));
        self.figures.print_row(count);
        Ok(())
    }

    /// A compaction that is running, or was killed, has both its old tables and its new ones on
    /// disk. What a start and a clean stop leave is there to stay.
    fn restarted_disk_at_rest(&mut self) -> Result<Disk> {
        ensure!(self.restarted.stop()?.success(), "{}", self.restarted.log_ending());
        let disk = Disk::of(&self.restarted);
        timed_start(&mut self.restarted)?;
        Ok(disk)
    }

    /// Nothing was lost on the way, pruning kept up, and the nodes that never stopped start after a kill.
    fn check_the_outcome(&mut self) -> Result<()> {
        let last = self.farm.api().regtest_mine(1, None)?;
        self.follow(last.best_hash)?;
        self.finish_joining()?;
        let earliest_body = last.height + 1 - self.plan.kept;
        self.farm.wait("pruning", |status| status.earliest_body == earliest_body)?;
        for node in [&mut self.restarted, &mut self.archive, &mut self.farm] {
            node.wait_tip(&self.tip)?;
        }
        for node in [&mut self.restarted, &mut self.archive, &mut self.farm] {
            node.kill()?;
            self.slowest_start = self.slowest_start.max(timed_start(node)?);
            ensure!(node.api().status()?.best_hash == self.tip);
            ensure!(node.api().account(&self.payer.address())?.nonce == self.payments);
        }
        let check = self.restarted.launch().command().args(["db", "check"]).output()?;
        ensure!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
        Ok(())
    }
}

/// Starts a node that has ended, and waits for its first reply.
fn timed_start(node: &mut Node) -> Result<Duration> {
    let began = Instant::now();
    node.restart()?;
    node.api().status()?;
    Ok(began.elapsed())
}

fn address(number: u64) -> Address {
    Address(Hash::tagged("soak/address/", &[&number.to_le_bytes()]).0)
}

fn connect_rig(farm: &Node, number: u64) -> Result<Rig> {
    Rig::connect(farm, format!("{}.rig-{number}", address(number)))
}
