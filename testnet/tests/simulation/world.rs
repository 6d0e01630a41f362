//! Virtual time, and a network that delays and loses messages, over links of limited bandwidth.

use std::{collections::BTreeMap, sync::Arc};

use zpu_consensus::{Block, ChainIndex, Params, Transaction, encode};
use zpu_node::{Admission, ChainError, Placement};
use zpu_p2p::{
    Ban, CompactBlock, RequestError,
    limits::REQUEST_TIMEOUT,
    relay,
    sync::{Input, Job, Now, Output},
    wire::{Request, StatusMessage},
};
use zpu_storage::{Store, StoreError};

use crate::{
    event::{Asker, Event, ProcessId},
    host::{Host, Peer, Transfer, host_of},
};

pub(crate) const TICK_MS: u64 = 100;
const STATUS_INTERVAL_MS: u64 = 10_000;
/// The simulation begins this long after genesis, so that scripted chains lie in the past.
const BEGINNING_MS: u64 = 100_000_000;
/// A banned host is put in this group, where nobody reaches it.
const BANNED_GROUP: u8 = u8::MAX;

/// What happened, to show that a run tested something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub events: u64,
    pub blocks: u64,
    pub reorganisations: u64,
    pub restarts: u64,
    /// Restarts in the middle of a reorganisation.
    pub resumed: u64,
    pub invalid_forks: u64,
    pub proofs: u64,
    pub header_batches: u64,
    pub confirmed: u64,
    /// Announcements that relay forwarded, fetched transactions for, and replaced with its own.
    pub relayed: u64,
    pub fetched: u64,
    pub corrected: u64,
}

impl Tally {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            events: self.events + other.events,
            blocks: self.blocks + other.blocks,
            reorganisations: self.reorganisations + other.reorganisations,
            restarts: self.restarts + other.restarts,
            resumed: self.resumed + other.resumed,
            invalid_forks: self.invalid_forks + other.invalid_forks,
            proofs: self.proofs + other.proofs,
            header_batches: self.header_batches + other.header_batches,
            confirmed: self.confirmed + other.confirmed,
            relayed: self.relayed + other.relayed,
            fetched: self.fetched + other.fetched,
            corrected: self.corrected + other.corrected,
        }
    }
}

/// Events happen by time, and then in the order in which they were scheduled.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    at_ms: u64,
    number: u64,
}

pub(crate) struct World {
    pub params: Arc<Params>,
    pub random: fastrand::Rng,
    pub hosts: Vec<Host>,
    pub now_ms: u64,
    pub max_delay_ms: u64,
    /// The share of messages that are lost.
    pub loss: f64,
    /// The share of announcements whose short ids are falsified on the way.
    pub tampering: f64,
    /// What each host can send.
    pub bytes_per_ms: u64,
    pub tally: Tally,
    pub bans: Vec<Ban>,
    queue: BTreeMap<Due, (ProcessId, Event)>,
}

impl World {
    pub(crate) fn new(params: Params, hosts: usize, seed: u64) -> Self {
        Self {
            params: Arc::new(params),
            random: fastrand::Rng::with_seed(seed),
            hosts: (0..hosts).map(|_| Host { has_caught_up: true, ..Host::default() }).collect(),
            now_ms: 0,
            max_delay_ms: 50,
            loss: 0.0,
            tampering: 0.0,
            bytes_per_ms: 100_000,
            tally: Tally::default(),
            bans: Vec::new(),
            queue: BTreeMap::new(),
        }
    }

    pub(crate) fn now(&self, host: usize) -> Now {
        let true_ms = self.params.genesis_timestamp_ms + BEGINNING_MS + self.now_ms;
        Now {
            steady_ms: self.now_ms,
            unix_ms: true_ms.saturating_add_signed(self.hosts[host].clock_skew_ms),
        }
    }

    /// A host's present run.
    pub(crate) fn process_id(&self, host: usize) -> ProcessId {
        ProcessId { host, run: self.hosts[host].run }
    }

    fn is_running(&self, process: ProcessId) -> bool {
        let host = &self.hosts[process.host];
        host.process.is_some() && host.run == process.run
    }

    /// Makes two hosts neighbours. They are connected whenever both run and are in one group.
    pub(crate) fn wire(&mut self, one: usize, other: usize) {
        if one != other && !self.hosts[one].neighbours.contains(&other) {
            self.hosts[one].neighbours.push(other);
            self.hosts[other].neighbours.push(one);
        }
    }

    pub(crate) fn are_linked(&self, one: usize, other: usize) -> bool {
        let one = &self.hosts[one];
        let other = &self.hosts[other];
        one.process.is_some() && other.process.is_some() && one.group == other.group
    }

    /// Starts a host, unless it runs.
    pub(crate) fn start(&mut self, host: usize) {
        if self.hosts[host].process.is_some() {
            return;
        }
        let is_mid_reorganisation = Store::in_memory(&self.hosts[host].disk, &self.params)
            .is_ok_and(|store| store.view().unwrap().reorganisation().unwrap().is_some());
        self.tally.resumed += u64::from(is_mid_reorganisation);
        self.tally.restarts += u64::from(self.hosts[host].run > 0);
        self.hosts[host].start(&self.params, self.random.u64(..));
        self.reconnect();
    }

    pub(crate) fn crash(&mut self, host: usize) {
        if let Some(process) = self.hosts[host].process.take() {
            self.hosts[host].kept_work = process.chain.snapshot().tip().total_work;
        }
        self.reconnect();
    }

    /// A crash that also loses what the disk had not synced.
    pub(crate) fn cut_power(&mut self, host: usize) {
        self.crash(host);
        self.hosts[host].disk.lose_power();
        self.hosts[host].kept_work = 0;
    }

    /// Makes and breaks connections after a start, a crash or a change of groups.
    pub(crate) fn reconnect(&mut self) {
        for host in 0..self.hosts.len() {
            for other in self.hosts[host].neighbours.clone() {
                let should_be_connected = self.are_linked(host, other);
                let Some(process) = &mut self.hosts[host].process else { break };
                let is_connected = process.peers.contains_key(&other);
                if should_be_connected && !is_connected {
                    let message = self.hosts[other].status();
                    let sent_ms = self.now_ms;
                    self.send(other, host, Event::Status { from: other, message, sent_ms });
                } else if is_connected && !should_be_connected {
                    process.peers.remove(&other);
                    self.tick_sync(host);
                }
            }
        }
    }

    /// Lets one tick pass.
    pub(crate) fn tick(&mut self) {
        let end_ms = self.now_ms + TICK_MS;
        while let Some(next) = self.queue.first_entry()
            && next.key().at_ms <= end_ms
        {
            self.now_ms = next.key().at_ms;
            let (to, event) = next.remove();
            self.deliver(to, event);
        }
        self.now_ms = end_ms;
        for host in 0..self.hosts.len() {
            self.tick_sync(host);
            self.step_relay(host, relay::Input::Tick);
            self.tick_archive(host);
            if self.hosts[host].process.is_some() {
                self.check_tip(host);
                self.tell_status(host);
            }
        }
    }

    /// Ticks until `done`, and says whether that came within `limit_ms`.
    pub(crate) fn run_until(&mut self, limit_ms: u64, done: impl Fn(&Self) -> bool) -> bool {
        for _ in 0..limit_ms / TICK_MS {
            self.tick();
            if done(self) {
                return true;
            }
        }
        false
    }

    pub(crate) fn run_for(&mut self, duration_ms: u64) {
        self.run_until(duration_ms, |_| false);
    }

    /// Checks that a host's work falls only by a pin, and counts its reorganisations.
    fn check_tip(&mut self, host: usize) {
        let may_lose_work = self.hosts[host].may_lose_work;
        let process = self.hosts[host].running_mut();
        let snapshot = process.chain.snapshot();
        if *snapshot.tip() != process.last_tip {
            assert!(
                may_lose_work || snapshot.tip().total_work >= process.last_tip.total_work,
                "host {host} lost work"
            );
            self.tally.reorganisations += u64::from(!snapshot.is_best(&process.last_tip).unwrap());
            process.last_tip = *snapshot.tip();
        }
    }

    /// Sends a host's status when it has changed, and at an interval.
    fn tell_status(&mut self, from: usize) {
        let host = &mut self.hosts[from];
        host.has_caught_up |= host.running().syncer.progress().caught_up;
        let message = host.status();
        if host.running().told != Some(message) || self.now_ms.is_multiple_of(STATUS_INTERVAL_MS) {
            host.running_mut().told = Some(message);
            let sent_ms = self.now_ms;
            self.broadcast(from, || Event::Status { from, message, sent_ms });
        }
    }

    /// Hands a host a block, which it gossips if it becomes the tip.
    pub(crate) fn submit(&mut self, host: usize, block: Block) -> Result<Placement, ChainError> {
        let compact = CompactBlock::new(block.header, &Transaction::ids(&block.transactions));
        let result = self.hosts[host].chain().submit(block, self.now(host).unix_ms);
        match &result {
            Ok(Placement::Tip) => self.announce(host, encode(&compact).into()),
            Err(ChainError::Store(error)) => self.disk_failed(host, error),
            _ => {}
        }
        result
    }

    /// Hands a host a transaction, which it gossips if it is new.
    pub(crate) fn offer(&mut self, host: usize, transaction: Transaction) {
        if self.hosts[host].chain().offer(transaction.clone()).unwrap() == Ok(Admission::Added) {
            self.broadcast(host, || Event::Transaction(transaction.clone()));
        }
    }

    /// A full disk stops a host. No other failure of its database may happen.
    pub(crate) fn disk_failed(&mut self, host: usize, error: &StoreError) {
        assert!(matches!(error, StoreError::Full(_)), "host {host}: {error}");
        self.crash(host);
    }

    pub(crate) fn ban(&mut self, host: usize, ban: Ban) {
        let liar = &mut self.hosts[host_of(ban.peer)];
        assert!(liar.is_liar, "host {host} banned an honest peer: {ban:?}");
        liar.group = BANNED_GROUP;
        self.bans.push(ban);
        self.reconnect();
    }

    fn deliver(&mut self, to: ProcessId, event: Event) {
        let host = to.host;
        match event {
            // These two get a result even from a host that has stopped.
            Event::Request { from, asker, request } => {
                self.answer_request(to, from, asker, &request)
            }
            Event::SnapshotQuestion { from, ticket, question } => {
                self.answer_snapshot_question(host, from, ticket, question);
            }
            _ if !self.is_running(to) => {}
            Event::Status { from, message, sent_ms } => {
                self.take_status(host, from, message, sent_ms)
            }
            Event::Announcement { from, payload } => self.take_announcement(host, from, payload),
            Event::Transaction(transaction) => self.offer(host, transaction),
            Event::SyncJob(ticket, job) => match self.hosts[host].chain().run(ticket, job) {
                Ok(input) => self.step_sync(host, input),
                Err(ChainError::Store(error)) => self.disk_failed(host, &error),
                Err(error) => panic!("host {host}: {error}"),
            },
            Event::SyncInput(input) => self.step_sync(host, input),
            Event::RelayJob(id, job) => self.do_relay_job(host, id, *job),
            Event::RelayInput(input) => self.step_relay(host, input),
            Event::ArchiveInput(input) => self.step_archive(host, input),
        }
    }

    fn take_status(&mut self, host: usize, from: usize, message: StatusMessage, sent_ms: u64) {
        if self.are_linked(from, host) {
            let peers = &mut self.hosts[host].running_mut().peers;
            peers.entry(from).or_insert(Peer::new(message)).update(message, sent_ms);
            self.tick_sync(host);
        }
    }

    fn answer_request(
        &mut self,
        server: ProcessId,
        client: ProcessId,
        asker: Asker,
        request: &Request,
    ) {
        if !self.is_running(server) || !self.are_linked(client.host, server.host) {
            return self.schedule(0, client, asker.reply(Err(RequestError::Closed)));
        }
        if self.hosts[server.host].is_mute || self.random.f64() < self.loss {
            let timeout_ms = REQUEST_TIMEOUT.as_millis() as u64;
            return self.schedule(timeout_ms, client, asker.reply(Err(RequestError::Timeout)));
        }
        let response =
            zpu_p2p::respond(&self.hosts[server.host].chain().snapshot(), request).unwrap();
        let transfer = self.transmit(server.host, client, asker.reply(Ok(response)));
        assert!(transfer.bytes <= request.response_limit() as u64, "a response is above its limit");
        if self.is_running(client)
            && let Some(peer) = self.hosts[client.host].running_mut().peers.get_mut(&server.host)
        {
            peer.transfers.push(transfer);
        }
    }

    pub(crate) fn request(&mut self, host: usize, to: usize, asker: Asker, request: Request) {
        let event = Event::Request { from: self.process_id(host), asker, request };
        self.transmit(host, self.process_id(to), event);
    }

    /// Tells sync of the peers. Like a real node, one that joins from a snapshot shows it none.
    pub(crate) fn tick_sync(&mut self, host: usize) {
        let Some(process) = &mut self.hosts[host].process else { return };
        let peers =
            if process.is_joining() { Vec::new() } else { process.peer_reports(self.now_ms) };
        self.step_sync(host, Input::Tick(peers));
    }

    pub(crate) fn step_sync(&mut self, host: usize, input: Input) {
        let now = self.now(host);
        let Some(process) = &mut self.hosts[host].process else { return };
        let snapshot = process.chain.snapshot();
        let mut outputs = Vec::new();
        if snapshot.tip().total_work < process.stepped_work {
            let restart = Input::Restart { is_behind: true };
            outputs = process.syncer.step(restart, &snapshot, now).unwrap();
        }
        process.stepped_work = snapshot.tip().total_work;
        outputs.extend(process.syncer.step(input, &snapshot, now).unwrap());
        drop(snapshot);
        let mut bans = Vec::new();
        let mut traced_pins = Vec::new();
        for output in outputs {
            match output {
                Output::Request(ticket, peer, request) => {
                    self.tally.header_batches += u64::from(matches!(request, Request::Headers(_)));
                    self.request(host, host_of(peer), Asker::Sync(ticket), request)
                }
                Output::Job(ticket, job) => {
                    if let Job::Prove { probes, headers } = &job {
                        self.tally.proofs += (probes.len() + headers.len()) as u64;
                    }
                    let workers = &mut self.hosts[host].running_mut().workers;
                    let done_ms = workers.queue(&job, self.now_ms, self.random.u64(..100));
                    self.schedule(
                        done_ms - self.now_ms,
                        self.process_id(host),
                        Event::SyncJob(ticket, job),
                    );
                }
                Output::Ban(ban) => bans.push(ban),
                Output::DeepForks(peers) => self.hosts[host].running_mut().deep_forks = peers,
                Output::OtherBranches(peers) => {
                    self.hosts[host].running_mut().other_branches = peers
                }
                Output::TracedPin(pin, verdict) => traced_pins.push((pin, verdict)),
            }
        }
        for (pin, verdict) in traced_pins {
            if let Err(ChainError::Store(error)) =
                self.hosts[host].chain().note_traced_pin(pin, verdict)
            {
                return self.disk_failed(host, &error);
            }
        }
        // A ban makes sync take another step, so it waits until this step's outputs are done.
        for ban in bans {
            self.ban(host, ban);
        }
    }

    fn broadcast(&mut self, from: usize, event: impl Fn() -> Event) {
        for to in self.hosts[from].neighbours.clone() {
            self.send(from, to, event());
        }
    }

    /// Sends a message that may be lost.
    pub(crate) fn send(&mut self, from: usize, to: usize, event: Event) {
        if self.are_linked(from, to) && self.random.f64() >= self.loss {
            self.transmit(from, self.process_id(to), event);
        }
    }

    /// A message waits for those before it to leave, and then for the link's delay.
    pub(crate) fn transmit(&mut self, from: usize, to: ProcessId, mut event: Event) -> Transfer {
        let bytes = event.pass_through_codec();
        let start_ms = self.now_ms.max(self.hosts[from].sending_until_ms);
        let end_ms = start_ms + bytes / self.bytes_per_ms;
        self.hosts[from].sending_until_ms = end_ms;
        let delay_ms = self.random.u64(1..=self.max_delay_ms);
        self.schedule(end_ms + delay_ms - self.now_ms, to, event);
        Transfer { bytes, first_byte_ms: start_ms + delay_ms, last_byte_ms: end_ms + delay_ms }
    }

    pub(crate) fn schedule(&mut self, delay_ms: u64, to: ProcessId, event: Event) {
        self.tally.events += 1;
        self.queue
            .insert(Due { at_ms: self.now_ms + delay_ms, number: self.tally.events }, (to, event));
    }
}
