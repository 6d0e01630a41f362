//! Takes a network through a scenario's timeline, and then waits for its tips to stop changing.

use std::{
    path::Path,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use zpu_api::{Status, SyncState};
use zpu_support::time::unix_ms;

use super::{
    companion::Companion,
    machine::MachineMonitor,
    miners::{self, Miners},
    recorder::Recorder,
    set_up::{self, Steward},
};
use crate::devnet::{
    chain::coinbase,
    interrupt::Interrupts,
    load,
    network::{Network, State, have_equal_work, have_one_tip, statuses_of},
    record::{Record, RecordedEvent, Verdict},
    scenario::{Action, Event, Expectation, Expected, Load, Scenario},
    view::{MinerFigures, View},
};

const TICK: Duration = Duration::from_millis(50);
/// Asking every node for its state takes time from them, so the table is renewed only this often.
const TABLE_INTERVAL: Duration = Duration::from_secs(1);
/// The network is stable when no tip has changed for this long, and for a few trips over a link.
const QUIET_TIME: Duration = Duration::from_secs(2);
const QUIET_TRIPS: u32 = 8;
/// The longest wait for that, and for a block that breaks a tie.
const SETTLING_LIMIT: Duration = Duration::from_secs(60);
/// Branches of equal work stay apart until one gets another block.
const TIE_BREAKS: usize = 3;

/// An expectation whose time is not over.
struct OpenExpectation<'a> {
    expectation: &'a Expectation,
    /// Its index among the events of the record.
    event: usize,
}

pub(super) struct Runner<'a> {
    scenario: &'a Scenario,
    interrupts: &'a Interrupts,
    // These are dropped in this order, so that the miners go before their nodes.
    miners: Miners,
    signer: Option<Companion>,
    network: Network,
    /// What each node's miner is held to whenever the node runs.
    rates: Vec<f64>,
    steward: Option<Steward>,
    recorder: Recorder,
    monitor: Option<MachineMonitor>,
    expectations: Vec<OpenExpectation<'a>>,
    loads: Vec<JoinHandle<Result<()>>>,
    view: View,
    started: Instant,
    shown: Instant,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        scenario: &'a Scenario,
        interrupts: &'a Interrupts,
        view: View,
    ) -> Result<Self> {
        Ok(Self {
            scenario,
            interrupts,
            miners: Miners::default(),
            signer: None,
            network: Network::new()?,
            rates: scenario.nodes.iter().map(|node| node.max_rate).collect(),
            steward: None,
            recorder: Recorder::new(scenario.nodes.len()),
            monitor: None,
            expectations: Vec::new(),
            loads: Vec::new(),
            view,
            started: Instant::now(),
            shown: Instant::now(),
        })
    }

    /// Runs the scenario, with the nodes' data in `folder`. However it ends, there is a record.
    pub(super) fn run(mut self, folder: &Path) -> Record {
        let ending = self
            .set_up(folder)
            .and_then(|()| self.follow_timeline())
            .and_then(|()| self.wind_down());
        let stopping = self.miners.stop(0..self.scenario.nodes.len());
        let mut node_memory_bytes = 0;
        for index in self.network.running() {
            self.collect_side_blocks(index);
            node_memory_bytes += self.network.nodes[index].peak_rss().unwrap_or(0);
        }

        let mut record = self.recorder.finish();
        record.time_ms.end = unix_ms();
        record.mining = std::mem::take(&mut self.miners.finished);
        record.machine = self.monitor.take().map(MachineMonitor::finish).unwrap_or_default();
        record.machine.node_memory_bytes = node_memory_bytes;
        record.failure = ending.and(stopping).err().map(|error| format!("{error:#}"));
        record
    }

    fn set_up(&mut self, folder: &Path) -> Result<()> {
        let scenario = self.scenario;
        self.steward = Steward::of(scenario, folder)?;
        let steward = self.steward.as_ref();
        set_up::start_nodes(&mut self.network, scenario, steward, folder, self.interrupts)?;
        for (index, plan) in scenario.nodes.iter().enumerate() {
            self.recorder.follow(index, self.network.nodes[index].api().url())?;
            if plan.is_stopped {
                self.prepare_to_stop(&[index])?;
                self.network.stop(index)?;
            }
        }
        set_up::join_nodes(&mut self.network, scenario, self.interrupts)?;

        self.monitor = Some(MachineMonitor::start()?);
        self.started = Instant::now();
        self.recorder.record().time_ms.start = unix_ms();
        for index in self.network.running() {
            self.start_companions(index)?;
        }
        Ok(())
    }

    fn follow_timeline(&mut self) -> Result<()> {
        let scenario = self.scenario;
        for event in &scenario.events {
            self.wait_until(self.started + event.at)?;
            self.carry_out(event).with_context(|| format!("cannot {}", event.description))?;
        }
        self.wait_until(self.started + scenario.duration)?;

        // An expectation gets all its time with the miners at work, and a load gets to its end.
        while !self.expectations.is_empty() || !self.loads.is_empty() {
            self.wait_until(Instant::now() + TICK)?;
        }
        Ok(())
    }

    fn carry_out(&mut self, event: &'a Event) -> Result<()> {
        let is_expectation = matches!(event.action, Action::Expect(_));
        let mut record = self.recorder.record();
        let event_index = record.events.len();
        record.events.push(RecordedEvent {
            at_ms: unix_ms(),
            description: event.description.clone(),
            verdict: if is_expectation { Some(Verdict::Open) } else { None },
        });
        drop(record);
        self.view.say(&format!("{:.0} s: {}", event.at.as_secs_f64(), event.description));

        match &event.action {
            Action::Start(nodes) => self.start(nodes)?,
            Action::Stop(nodes) => {
                self.prepare_to_stop(nodes)?;
                nodes.iter().try_for_each(|&index| self.network.stop(index))?;
            }
            Action::Kill(nodes) => {
                self.prepare_to_stop(nodes)?;
                nodes.iter().try_for_each(|&index| self.network.kill(index))?;
            }
            Action::SetRates(rates) => self.set_rates(rates)?,
            Action::Partition(groups) => {
                self.network.groups = groups.clone();
                self.network.connect()?;
            }
            Action::Heal => {
                self.network.groups.clear();
                self.network.connect()?;
            }
            &Action::Load(Load { node, tps, seconds }) => {
                let url = self.network.nodes[node].api().url().to_owned();
                let args = load::Args { node: url, tps, seconds };
                self.loads.push(thread::Builder::new().spawn(move || load::send_unchecked(&args))?);
            }
            Action::Expect(expectation) => {
                self.expectations.push(OpenExpectation { expectation, event: event_index });
            }
        }
        Ok(())
    }

    fn start(&mut self, nodes: &[usize]) -> Result<()> {
        for &index in nodes {
            self.network.start(index)?;
            if let Some(downtime) = self.recorder.record().nodes[index].downtimes.last_mut() {
                downtime.end = unix_ms();
            }
        }
        self.network.connect()?;
        nodes.iter().try_for_each(|&index| self.start_companions(index))
    }

    fn start_companions(&mut self, index: usize) -> Result<()> {
        let node = &self.network.nodes[index];
        if let (Some(steward), Some(depth)) =
            (&self.steward, self.scenario.nodes[index].steward_depth)
        {
            self.signer = Some(steward.follow(node, depth)?);
        }
        self.miners.start(index, node, self.rates[index])
    }

    /// For nodes that are about to stop: ends their miners and the signer, and collects the arrival
    /// times that they keep only in memory.
    fn prepare_to_stop(&mut self, nodes: &[usize]) -> Result<()> {
        self.miners.stop(nodes.iter().copied())?;
        for &index in nodes {
            if self.scenario.nodes[index].steward_depth.is_some() {
                self.signer = None;
            }
            self.collect_side_blocks(index);
            self.recorder.record().nodes[index].downtimes.push(unix_ms()..u64::MAX);
        }
        Ok(())
    }

    fn collect_side_blocks(&self, index: usize) {
        self.recorder.collect_side_blocks(index, self.network.nodes[index].api().url());
    }

    fn set_rates(&mut self, rates: &[(usize, f64)]) -> Result<()> {
        self.miners.stop(rates.iter().map(|(index, _)| *index))?;
        for &(index, rate) in rates {
            self.rates[index] = rate;
            if !self.network.stopped.contains(&index) {
                self.miners.start(index, &self.network.nodes[index], rate)?;
            }
        }
        Ok(())
    }

    /// Waits until `time`. Meanwhile it checks the processes, judges the open expectations and renews
    /// the table.
    fn wait_until(&mut self, time: Instant) -> Result<()> {
        loop {
            self.check_processes()?;
            self.judge_expectations();
            let left = time.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            if self.shown.elapsed() >= TABLE_INTERVAL {
                self.show()?;
            }
            self.interrupts.pause(left.min(TICK))?;
        }
    }

    fn check_processes(&mut self) -> Result<()> {
        self.network.check_running()?;
        self.miners.check_running(&self.network.names)?;
        if let Some(signer) = &mut self.signer {
            signer.check_running().context("the steward's signer")?;
        }
        for load in self.loads.extract_if(.., |load| load.is_finished()) {
            let ending = load.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            ending.context("the load failed")?;
        }
        Ok(())
    }

    /// Gives a verdict on each expectation whose nodes have agreed, or whose time is over.
    fn judge_expectations(&mut self) {
        let mut record = self.recorder.record();
        self.expectations.retain(|&OpenExpectation { expectation, event }| {
            let since_ms = record.events[event].at_ms;
            let waited = Duration::from_millis(unix_ms().saturating_sub(since_ms));
            let observed = if record.have_agreed(&expectation.nodes, since_ms) {
                Expected::Equal
            } else if waited >= expectation.within {
                Expected::Split
            } else {
                return true;
            };
            let verdict =
                if observed == expectation.expected { Verdict::Met } else { Verdict::Failed };
            record.events[event].verdict = Some(verdict);
            let word = if verdict == Verdict::Met { "met" } else { "FAILED" };
            self.view.say(&format!("{word}: {}", record.events[event].description));
            false
        });
    }

    fn show(&mut self) -> Result<Vec<State>> {
        let states = self.network.states()?;
        let record = self.recorder.record();
        let miner_figures = |index: usize| {
            let attempts_per_s = self.miners.rate_of(index)?;
            let address = coinbase(index);
            let found = record.blocks.values().filter(|block| block.miner == address).count();
            Some(MinerFigures { attempts_per_s, found: found as u64 })
        };
        let miner_figures: Vec<_> = (0..states.len()).map(miner_figures).collect();
        drop(record);
        let elapsed_s = self.started.elapsed().as_secs();
        let progress = format!("{elapsed_s} of {} s: ", self.scenario.duration.as_secs());
        self.view.show(&self.network, &states, &miner_figures, &progress);
        self.shown = Instant::now();
        Ok(states)
    }

    /// Stops the miners, lets the last blocks spread, and breaks a tie.
    fn wind_down(&mut self) -> Result<()> {
        self.miners.stop(0..self.scenario.nodes.len())?;
        for _ in 0..TIE_BREAKS {
            let statuses = self.wait_until_stable()?;
            let is_tie = have_equal_work(&statuses) && !have_one_tip(&statuses);
            let is_partitioned = !self.network.groups.is_empty();
            if !is_tie || is_partitioned {
                return Ok(());
            }
            let miner = self.network.running().into_iter().find(|&index| self.rates[index] > 0.0);
            let Some(index) = miner else { return Ok(()) };
            self.view.say("the branches have equal work, so one gets another block");
            let mut process = miners::for_one_block(index, &self.network.nodes[index])?;
            let start = Instant::now();
            while !process.has_ended()? && start.elapsed() < SETTLING_LIMIT {
                self.wait_until(Instant::now() + TICK)?;
            }
        }
        self.wait_until_stable().map(drop)
    }

    /// Waits until the running nodes have one tip, or have stopped changing theirs.
    fn wait_until_stable(&mut self) -> Result<Vec<Status>> {
        let quiet_time = QUIET_TIME + QUIET_TRIPS * self.scenario.longest_delay();
        let start = Instant::now();
        let mut changed = start;
        let mut last_tips = Vec::new();
        loop {
            let states = self.show()?;
            let statuses = statuses_of(&states);
            let tips: Vec<_> = statuses.iter().map(|status| status.best_hash).collect();
            let is_any_syncing = statuses.iter().any(|status| status.sync == SyncState::Syncing);
            if tips != last_tips || is_any_syncing {
                changed = Instant::now();
            }
            let is_stable = have_one_tip(&statuses) || changed.elapsed() >= quiet_time;
            if (is_stable && self.are_recorded(&states)) || start.elapsed() >= SETTLING_LIMIT {
                return Ok(statuses);
            }
            last_tips = tips;
            self.wait_until(Instant::now() + 5 * TICK)?;
        }
    }

    /// Whether the record has caught up with every node that runs.
    fn are_recorded(&self, states: &[State]) -> bool {
        let record = self.recorder.record();
        states.iter().enumerate().all(|(index, state)| match state {
            State::Answered(status) => {
                record.tip(index).is_some_and(|tip| tip.hash == status.best_hash)
            }
            State::Silent => false,
            State::Ended(_) => true,
        })
    }
}
