//! `mine`: a worker pool here, on work from the first good one of several nodes.
//!
//! Whatever calls a node has a thread of its own and sends an [`Event`], so that a node that hangs
//! holds up neither the others, nor Ctrl-C, nor `--seconds`.

mod answers;
mod args;
mod audit;
mod choice;
mod earnings;
mod figures;
mod http;
mod metrics;
mod nodes;
mod payout;
mod plan;
mod report;
mod source;
mod stats;
mod stratum;
mod submitter;
mod table;

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use zpu_miner_gpu::Pool;

pub(crate) use self::{args::MineArgs, table::AboveTable};
use self::{
    figures::{Figures, Tally},
    nodes::Nodes,
    plan::Plan,
    source::Event,
    stats::Stats,
    submitter::Submitter,
    table::Table,
};
use crate::{access::Access, output::Outcome};

/// How often the limits, the nodes and the workers are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How often the table and `--stats` are renewed.
const SHOW_EVERY: Duration = Duration::from_millis(500);
/// How often the rate, or the reason for waiting, is logged.
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// At the end, a block that is being submitted gets this long for its answer.
const LAST_ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

struct Rig {
    pool: Pool,
    nodes: Nodes,
    tally: Tally,
    stats: Option<Stats>,
    table: Option<Table>,
}

pub(crate) fn run(access: &Access, args: &MineArgs) -> Result<Outcome> {
    let plan = Plan::new(access, args)?;
    let (events, inbox) = mpsc::channel();
    catch_signals(events.clone())?;
    let stats = plan.stats.as_deref().map(Stats::serve).transpose()?;
    let submitter = Submitter::new(args.max_blocks);
    let pool = Pool::launch(&plan.mining, {
        let submitter = submitter.clone();
        move |solution| submitter.submit(solution)
    })?;
    let nodes = Nodes::start(&plan, submitter.clone(), &events)?;
    let mut rig = Rig { pool, nodes, tally: Tally::new(plan.rig), stats, table: Table::open() };
    let failure = rig.run(&inbox, args).err();
    stop_submitting(&submitter, &rig.pool);
    // The last block may have been accepted since the last look.
    for event in inbox.try_iter() {
        if let Event::Earned { hash, amount } = event {
            rig.tally.count_block(hash, amount);
        }
    }
    Ok(report::outcome(&rig.figures()).failing(failure))
}

impl Rig {
    /// Passes events on until it is time to stop.
    fn run(&mut self, inbox: &Receiver<Event>, args: &MineArgs) -> Result<()> {
        let start = Instant::now();
        let mut shown: Option<Instant> = None;
        let mut reported = start;
        let mut has_mined = false;
        let mut was_waiting = false;
        while args.seconds.is_none_or(|limit| start.elapsed() < limit) {
            match inbox.recv_timeout(TICK) {
                Ok(Event::Offer { node, offer }) => self.nodes.offered(node, offer, &self.pool),
                Ok(Event::Failure { node, error }) => self.nodes.failed(node, error),
                Ok(Event::Share { device, result }) => self.tally.count(device, result),
                Ok(Event::Answer { node, answer }) => self.nodes.answered(node, answer),
                Ok(Event::Earned { hash, amount }) => self.tally.count_block(hash, amount),
                Ok(Event::Orphans { node, hashes }) => self.nodes.audited(node, hashes),
                Ok(Event::Interrupted) => return Ok(()),
                Err(_) => {}
            }
            let status = self.pool.status();
            self.nodes.count_attempts(status.attempts);
            self.nodes.choose(&self.pool);
            if let Some(failure) = self.nodes.failure() {
                return Err(failure);
            }
            if args.max_blocks.is_some_and(|limit| status.accepted >= limit) {
                return Ok(());
            }
            if !self.pool.has_workers() {
                bail!("no worker is left. {}", report::last_errors(&self.pool.status()));
            }
            has_mined |= self.nodes.current().is_some();
            if shown.is_none_or(|at| at.elapsed() >= SHOW_EVERY) {
                shown = Some(Instant::now());
                self.show();
            }
            let waiting = self.nodes.why_waiting();
            let has_begun_waiting = waiting.is_some() && !was_waiting;
            was_waiting = waiting.is_some();
            if has_begun_waiting || reported.elapsed() >= REPORT_EVERY {
                reported = Instant::now();
                match waiting {
                    Some(reason) => tracing::warn!("waiting: {reason}"),
                    None if self.table.is_none() => report::progress(&self.figures()),
                    None => {}
                }
            }
        }
        if !has_mined {
            let reason = self.nodes.why_waiting();
            bail!(
                "no work came in time: {}",
                reason.as_deref().unwrap_or("the node did not answer")
            );
        }
        Ok(())
    }

    fn figures(&mut self) -> Figures {
        self.pool.review_found(|height, hash| self.nodes.is_on_best_chain(height, hash));
        self.tally.figures(self.pool.status(), &self.nodes)
    }

    fn show(&mut self) {
        let figures = self.figures();
        if let Some(table) = &self.table {
            table.draw(&figures);
        }
        if let Some(stats) = &self.stats {
            stats.publish(figures);
        }
    }
}

/// Waits for the block that is being submitted, if any, so that the result counts it.
fn stop_submitting(submitter: &Submitter, pool: &Pool) {
    let deadline = Instant::now() + LAST_ANSWER_TIMEOUT;
    let Some(accepted) = submitter.close(deadline) else { return };
    // The worker pool counts a block a moment after the submitter has returned.
    while pool.status().accepted < accepted && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
}

/// The first signal stops mining in good order, and the second at once.
fn catch_signals(events: Sender<Event>) -> Result<()> {
    let handler = move || {
        events.send(Event::Interrupted).ok();
    };
    zpu_support::signals::on_first_stop(handler).context("cannot catch Ctrl-C")
}
