//! Virtual time, and a network that delays and loses messages, over links of limited bandwidth.

use std::{collections::BTreeMap, sync::Arc};

use zpu_consensus::{Block, ChainIndex, Params, Transaction, encode};
use zpu_node::{Admission, ChainError, Placement, archive};
use zpu_p2p::{
    CompactBlock, RequestError,
    limits::REQUEST_TIMEOUT,
    relay,
    snapshots::Question,
    sync::{Input, Job, Now, Output, Ticket},
    wire::{Request, Status},
};

use crate::host::{Host, host_of, peer_id};

pub(crate) const TICK_MS: u64 = 100;
const STATUS_INTERVAL_MS: u64 = 10_000;
/// The simulation begins this long after genesis, so that scripted chains lie in the past.
const BEGINNING_MS: u64 = 100_000_000;

/// Which machine a response is for.
pub(crate) enum Asker {
    Sync(Ticket),
    Relay(relay::Id),
    Replay(u64, Ticket),
}

pub(crate) enum Event {
    /// A host's tip, and whether it has ever caught up.
    Status(usize, Status, bool),
    /// From this host, in this run of it.
    Request(usize, u32, Asker, Request),
    Job(Ticket, Job),
    Input(Input),
    Announcement(usize, Arc<[u8]>),
    RelayJob(relay::Id, Box<relay::Job>),
    RelayInput(relay::Input),
    Transaction(Transaction),
    /// From this host, in this run of it, with this ticket.
    Question(usize, u32, u64, Question),
    ArchiveInput(archive::Input),
}

impl Event {
    /// The bytes that it takes on a link.
    fn size(&self) -> usize {
        match self {
            Self::Request(.., request) => encode(request).len(),
            Self::Announcement(_, payload) => payload.len(),
            Self::Input(Input::Response(_, Ok(response)))
            | Self::ArchiveInput(archive::Input::Response(.., Ok(response)))
            | Self::RelayInput(relay::Input::Response(_, Ok(response))) => encode(response).len(),
            Self::ArchiveInput(archive::Input::Answer(_, Ok(answer))) => encode(answer).len(),
            Self::Status(_, status, _) => encode(status).len(),
            Self::Transaction(_) => Transaction::SIZE,
            _ => 0,
        }
    }
}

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
            confirmed: self.confirmed + other.confirmed,
            relayed: self.relayed + other.relayed,
            fetched: self.fetched + other.fetched,
            corrected: self.corrected + other.corrected,
        }
    }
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
    /// Who has been banned, and for what.
    pub bans: Vec<(usize, &'static str)>,
    /// By time, then by order of sending; each for one run of one host.
    queue: BTreeMap<(u64, u64), (usize, u32, Event)>,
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

    pub(crate) fn wire(&mut self, a: usize, b: usize) {
        if a != b && !self.hosts[a].neighbours.contains(&b) {
            self.hosts[a].neighbours.push(b);
            self.hosts[b].neighbours.push(a);
        }
    }

    pub(crate) fn start(&mut self, host: usize) {
        if self.hosts[host].process.is_none() {
            let store = zpu_storage::Store::in_memory(&self.hosts[host].disk, &self.params);
            let unfinished = store.ok().and_then(|it| it.view().unwrap().reorganisation().unwrap());
            self.tally.resumed += u64::from(unfinished.is_some());
            self.tally.restarts += u64::from(self.hosts[host].run > 0);
            self.hosts[host].start(&self.params, self.random.u64(..));
            self.reconnect();
        }
    }

    pub(crate) fn crash(&mut self, host: usize) {
        if let Some(process) = self.hosts[host].process.take() {
            self.hosts[host].kept_work = process.chain.snapshot().tip().total_work;
        }
        self.reconnect();
    }

    fn status_of(&self, host: usize) -> Event {
        Event::Status(host, (&self.hosts[host].tip()).into(), self.hosts[host].has_caught_up)
    }

    pub(crate) fn linked(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.hosts[a], &self.hosts[b]);
        a.process.is_some() && b.process.is_some() && a.group == b.group
    }

    /// Makes and breaks connections after a start, a crash or a change of groups.
    pub(crate) fn reconnect(&mut self) {
        for host in 0..self.hosts.len() {
            for other in self.hosts[host].neighbours.clone() {
                let linked = self.linked(host, other);
                let Some(process) = &mut self.hosts[host].process else { break };
                match (process.peers.contains_key(&other), linked) {
                    (false, true) => self.send(other, host, self.status_of(other)),
                    (true, false) => {
                        process.peers.remove(&other);
                        self.tell_peers(host);
                    }
                    _ => {}
                }
            }
        }
    }

    /// Lets one tick pass.
    pub(crate) fn tick(&mut self) {
        let end = self.now_ms + TICK_MS;
        while let Some(next) = self.queue.first_entry().filter(|it| it.key().0 <= end) {
            let ((at, _), (host, run, event)) = next.remove_entry();
            self.now_ms = at;
            self.deliver(host, run, event);
        }
        self.now_ms = end;
        for host in 0..self.hosts.len() {
            self.step(host, Input::Tick);
            self.relay(host, relay::Input::Tick);
            self.tend_archive(host);
            let Host { process: Some(process), has_caught_up, .. } = &mut self.hosts[host] else {
                continue;
            };
            let has_arrived = !*has_caught_up && process.syncer.progress().caught_up;
            *has_caught_up |= has_arrived;
            let snapshot = process.chain.snapshot();
            let told = std::mem::replace(&mut process.told, *snapshot.tip());
            if told != process.told || has_arrived || end.is_multiple_of(STATUS_INTERVAL_MS) {
                self.tally.reorganisations += u64::from(!snapshot.is_best(&told).unwrap());
                assert!(snapshot.tip().total_work >= told.total_work, "host {host} lost work");
                self.broadcast(host, |world| world.status_of(host));
            }
        }
    }

    /// Ticks until `done`, and says whether that came within `limit_ms`.
    pub(crate) fn run_until(&mut self, limit_ms: u64, done: impl Fn(&Self) -> bool) -> bool {
        (0..limit_ms / TICK_MS).any(|_| {
            self.tick();
            done(self)
        })
    }

    /// Hands a host a block, which it gossips if it becomes the tip.
    pub(crate) fn submit(
        &mut self,
        host: usize,
        block: Arc<Block>,
    ) -> Result<Placement, ChainError> {
        let result = self.hosts[host].chain().submit((*block).clone(), self.now(host).unix_ms);
        match &result {
            Ok(Placement::Tip) => {
                let compact =
                    CompactBlock::new(block.header, &Transaction::ids(&block.transactions));
                self.announce(host, encode(&compact).into());
            }
            Err(ChainError::Store(error)) => self.disk_failed(host, error),
            _ => {}
        }
        result
    }

    pub(crate) fn offer(&mut self, host: usize, transaction: Transaction) {
        if self.hosts[host].chain().offer(transaction.clone()).unwrap() == Ok(Admission::Added) {
            self.broadcast(host, |_| Event::Transaction(transaction.clone()));
        }
    }

    pub(crate) fn disk_failed(&mut self, host: usize, error: &zpu_storage::StoreError) {
        assert!(matches!(error, zpu_storage::StoreError::Full(_)), "host {host}: {error}");
        self.crash(host);
    }

    fn deliver(&mut self, host: usize, run: u32, event: Event) {
        let alive = self.hosts[host].process.is_some() && self.hosts[host].run == run;
        match event {
            Event::Request(from, its_run, asker, request) => {
                let reply = |result| match asker {
                    Asker::Sync(ticket) => Event::Input(Input::Response(ticket, result)),
                    Asker::Replay(id, ticket) => {
                        Event::ArchiveInput(archive::Input::Response(id, ticket, result))
                    }
                    Asker::Relay(id) => Event::RelayInput(relay::Input::Response(id, result)),
                };
                if !alive || !self.linked(from, host) {
                    self.schedule(0, from, its_run, reply(Err(RequestError::Closed)));
                } else if self.hosts[host].mute || self.random.f64() < self.loss {
                    let timeout_ms = REQUEST_TIMEOUT.as_millis() as u64;
                    self.schedule(timeout_ms, from, its_run, reply(Err(RequestError::Timeout)));
                } else {
                    let response = zpu_p2p::respond(&self.hosts[host].chain().snapshot(), &request);
                    self.transmit(host, from, its_run, reply(Ok(response.unwrap())));
                }
            }
            Event::Question(from, its_run, ticket, question) => {
                self.answer(host, (from, its_run), ticket, question)
            }
            _ if !alive => {}
            Event::ArchiveInput(input) => self.step_archive(host, input),
            Event::Status(from, status, has_caught_up) if self.linked(from, host) => {
                let peers = &mut self.hosts[host].process.as_mut().unwrap().peers;
                let known = peers.entry(from).or_insert((status, has_caught_up));
                known.0 = std::cmp::max_by_key(status, known.0, |status| status.total_work);
                known.1 |= has_caught_up;
                self.tell_peers(host);
            }
            Event::Status(..) => {}
            Event::Input(input) => self.step(host, input),
            Event::Job(ticket, job) => match self.hosts[host].chain().run(ticket, job) {
                Ok(input) => self.step(host, input),
                Err(ChainError::Store(error)) => self.disk_failed(host, &error),
                Err(error) => panic!("host {host}: {error}"),
            },
            Event::Announcement(from, payload) => self.hear(host, from, payload),
            Event::RelayJob(id, job) => self.do_relay_job(host, id, *job),
            Event::RelayInput(input) => self.relay(host, input),
            Event::Transaction(transaction) => self.offer(host, transaction),
        }
    }

    pub(crate) fn tell_peers(&mut self, host: usize) {
        let earliest = Vec::from_iter(
            self.neighbours_of(host).iter().map(|peer| (peer.id, peer.offer.earliest_body)),
        );
        let process = self.hosts[host].process.as_mut().unwrap();
        let is_joining =
            process.archivist.as_ref().is_some_and(|archivist| archivist.report().is_joining);
        process.syncer.set_earliest_bodies(earliest);
        let peers = || process.peers.iter().map(|(&peer, &told)| (peer_id(peer), told));
        process.syncer.set_newcomers(
            peers().filter(|(_, (_, has_caught_up))| !has_caught_up).map(|(id, _)| id),
        );
        let statuses =
            peers().filter(|_| !is_joining).map(|(id, (status, _))| (id, status)).collect();
        self.step(host, Input::Peers(statuses));
    }

    pub(crate) fn ask(&mut self, from: usize, to: usize, asker: Asker, request: Request) {
        let request = Event::Request(from, self.hosts[from].run, asker, request);
        self.transmit(from, to, self.hosts[to].run, request);
    }

    fn step(&mut self, host: usize, input: Input) {
        let (now, run) = (self.now(host), self.hosts[host].run);
        let Some(process) = &mut self.hosts[host].process else { return };
        for output in process.syncer.step(input, &process.chain.snapshot(), now).unwrap() {
            match output {
                Output::Request(ticket, peer, request) => {
                    self.ask(host, host_of(peer), Asker::Sync(ticket), request)
                }
                Output::Job(ticket, job) => {
                    let lane = match &job {
                        Job::Prove { probes, headers } => {
                            self.tally.proofs += (probes.len() + headers.len()) as u64;
                            0
                        }
                        Job::Check(_) => 1,
                        Job::Connect { .. } => 2,
                    };
                    let done = &mut self.hosts[host].process.as_mut().unwrap().busy_until_ms[lane];
                    *done = self.now_ms.max(*done) + self.random.u64(..100);
                    let delay = *done - self.now_ms;
                    self.schedule(delay, host, run, Event::Job(ticket, job));
                }
                Output::Ban(ban) => self.ban(host, &ban),
            }
        }
    }

    fn broadcast(&mut self, from: usize, event: impl Fn(&Self) -> Event) {
        for to in self.hosts[from].neighbours.clone() {
            self.send(from, to, event(self));
        }
    }

    pub(crate) fn send(&mut self, from: usize, to: usize, event: Event) {
        if self.linked(from, to) && self.random.f64() >= self.loss {
            self.transmit(from, to, self.hosts[to].run, event);
        }
    }

    /// A message waits for those before it to leave, and then for the link's delay.
    pub(crate) fn transmit(&mut self, from: usize, to: usize, run: u32, event: Event) {
        let left_ms = &mut self.hosts[from].sending_until_ms;
        *left_ms = self.now_ms.max(*left_ms) + event.size() as u64 / self.bytes_per_ms;
        let delay_ms = *left_ms - self.now_ms + self.random.u64(1..=self.max_delay_ms);
        self.schedule(delay_ms, to, run, event);
    }

    pub(crate) fn schedule(&mut self, delay_ms: u64, host: usize, run: u32, event: Event) {
        self.tally.events += 1;
        self.queue.insert((self.now_ms + delay_ms, self.tally.events), (host, run, event));
    }
}
