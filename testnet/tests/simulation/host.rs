//! One simulated machine: a disk that lasts, and a process that comes and goes.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use zpu_consensus::{Entry, Hash, Params};
use zpu_node::{
    Chain, PinSettings, Templates, Tuning,
    snapshots::{Archivist, Pruner, Snapshots, SyncMode},
};
use zpu_p2p::{
    PeerId,
    relay::{Id, Relay},
    sync::{Job, PeerReport, Role, Syncer},
    wire::{Offer, StatusMessage, snapshots::Chunk},
};
use zpu_storage::{MemoryDisk, Store};

#[derive(Default)]
pub(crate) struct Host {
    pub disk: MemoryDisk,
    pub process: Option<Process>,
    /// How often it has been started.
    pub run: u32,
    /// The work that its last process had shown, which the next must still have.
    pub kept_work: u128,
    /// What its flags and its files say of pins and exclusions.
    pub pins: PinSettings,
    /// It has had a pin or an exclusion, which may take it to a lighter chain.
    pub may_lose_work: bool,
    pub clock_skew_ms: i64,
    /// Only hosts of one group reach each other.
    pub group: u8,
    pub neighbours: Vec<usize>,
    pub commit_memory: Option<usize>,
    /// It tells its status, and answers no request.
    pub is_mute: bool,
    /// It has caught up, in this run or an earlier one.
    pub has_caught_up: bool,
    /// Without this, it neither prunes nor joins from a snapshot nor verifies one.
    pub retention: Option<Retention>,
    /// It may be banned.
    pub is_liar: bool,
    pub forgery: Option<Forgery>,
    /// When all that it has sent so far will have left.
    pub sending_until_ms: u64,
}

/// What a liar does to the accounts that it serves.
#[derive(Clone, Copy)]
pub(crate) struct Forgery {
    pub alter: fn(&mut Chunk),
    /// Whether its manifest lists the altered chunk, or the true one.
    pub has_matching_manifest: bool,
}

/// How a host comes by old blocks, and which it keeps.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub mode: SyncMode,
    /// How many blocks it keeps, if it prunes.
    pub kept: Option<u64>,
}

pub(crate) struct Process {
    pub archivist: Option<Archivist>,
    pub pruner: Option<Pruner>,
    pub snapshots: Snapshots,
    pub chain: Chain,
    pub syncer: Syncer,
    /// As sync has last reported them.
    pub deep_forks: Vec<PeerId>,
    pub other_branches: Vec<PeerId>,
    /// The work of its tip when sync last took a step.
    pub stepped_work: u128,
    pub workers: SyncWorkers,
    pub relay: Relay,
    /// Announcements that it has had or sent, which gossipsub would not deliver again.
    pub seen: HashSet<Arc<[u8]>>,
    /// Those that await their verdict.
    pub unjudged: BTreeMap<Id, Arc<[u8]>>,
    pub templates: Templates,
    /// The hosts that have told it their status.
    pub peers: BTreeMap<usize, Peer>,
    /// The status that its peers were last told.
    pub told: Option<StatusMessage>,
    /// Its tip at the last tick.
    pub last_tip: Entry,
}

/// When each of sync's three workers will have done all that it has been given.
#[derive(Default)]
pub(crate) struct SyncWorkers {
    proofs_ms: u64,
    bodies_ms: u64,
    writes_ms: u64,
}

impl SyncWorkers {
    /// Gives a job to its worker, and says when it will be done.
    pub(crate) fn queue(&mut self, job: &Job, now_ms: u64, duration_ms: u64) -> u64 {
        let busy_until_ms = match job {
            Job::Prove { .. } => &mut self.proofs_ms,
            Job::Check(_) => &mut self.bodies_ms,
            Job::Connect { .. } => &mut self.writes_ms,
        };
        *busy_until_ms = now_ms.max(*busy_until_ms) + duration_ms;
        *busy_until_ms
    }
}

/// What a process knows of a connected host.
pub(crate) struct Peer {
    said: StatusMessage,
    said_ms: u64,
    /// The bytes of its responses that have arrived whole.
    finished_bytes: u64,
    /// Its responses that are on their way.
    pub transfers: Vec<Transfer>,
}

/// A message whose bytes arrive at an even rate.
pub(crate) struct Transfer {
    pub bytes: u64,
    pub first_byte_ms: u64,
    pub last_byte_ms: u64,
}

impl Peer {
    pub(crate) fn new(said: StatusMessage) -> Self {
        Self { said, said_ms: 0, finished_bytes: 0, transfers: Vec::new() }
    }

    /// Takes a later status as the real network does: one that has been overtaken is not believed,
    /// and having caught up lasts.
    pub(crate) fn update(&mut self, message: StatusMessage, sent_ms: u64) {
        let had_caught_up = self.said.offer.has_caught_up;
        self.said.offer = message.offer;
        self.said.offer.has_caught_up |= had_caught_up;
        if sent_ms >= self.said_ms {
            self.said_ms = sent_ms;
            self.said.status = message.status;
        }
    }

    fn received_bytes(&mut self, now_ms: u64) -> u64 {
        for finished in self.transfers.extract_if(.., |transfer| transfer.last_byte_ms <= now_ms) {
            self.finished_bytes += finished.bytes;
        }
        let mut bytes = self.finished_bytes;
        for transfer in self.transfers.iter().filter(|transfer| transfer.first_byte_ms < now_ms) {
            let duration_ms = transfer.last_byte_ms - transfer.first_byte_ms;
            bytes += transfer.bytes * (now_ms - transfer.first_byte_ms) / duration_ms;
        }
        bytes
    }
}

impl Process {
    pub(crate) fn is_joining(&self) -> bool {
        self.archivist.as_ref().is_some_and(|archivist| archivist.report().is_joining)
    }

    /// Its peers, as the real network reports them.
    pub(crate) fn peer_reports(&mut self, now_ms: u64) -> Vec<PeerReport> {
        let mut reports = Vec::new();
        for (&host, peer) in &mut self.peers {
            reports.push(PeerReport {
                id: peer_id(host),
                status: peer.said.status,
                offer: peer.said.offer,
                received_bytes: peer.received_bytes(now_ms),
            });
        }
        reports
    }
}

impl Host {
    pub(crate) fn start(&mut self, params: &Arc<Params>, seed: u64) {
        self.disk.fill_after(None);
        let store = Store::in_memory(&self.disk, params).unwrap();
        let commit_memory = self.commit_memory.unwrap_or(Tuning::default().commit_memory);
        let tuning = Tuning { commit_memory, ..Tuning::default() };
        let chain = Chain::open(params.clone(), store, tuning).expect("a database always reopens");
        let has_kept_work = || chain.snapshot().tip().total_work >= self.kept_work;
        // Applying the pins chooses among the stored branches again, which would hide a lost one.
        assert!(has_kept_work() || self.may_lose_work, "opening the database lost work");
        chain.set_pin_settings(self.pins.clone()).unwrap();
        assert!(has_kept_work() || self.may_lose_work, "a restart lost work");
        self.run += 1;
        let syncer = Syncer::new(params.clone(), Role::Join, seed);
        let secret = Hash::tagged("seed", &[&seed.to_le_bytes()]).0;
        let archivist = self.retention.map(|retention| {
            Archivist::new(&chain, retention.mode, retention.kept, secret).unwrap()
        });
        self.process = Some(Process {
            archivist,
            pruner: self.retention.and_then(|retention| retention.kept).map(Pruner::new),
            snapshots: Snapshots::new(params.clone(), std::env::temp_dir()),
            last_tip: *chain.snapshot().tip(),
            chain,
            relay: Relay::new(params.clone(), syncer.in_flight()),
            syncer,
            deep_forks: Vec::new(),
            other_branches: Vec::new(),
            stepped_work: 0,
            workers: SyncWorkers::default(),
            seen: HashSet::new(),
            unjudged: BTreeMap::new(),
            templates: Templates::new(self.run),
            peers: BTreeMap::new(),
            told: None,
        });
        self.running_mut().told = Some(self.status());
    }

    pub(crate) fn running(&self) -> &Process {
        self.process.as_ref().expect("the host runs")
    }

    pub(crate) fn running_mut(&mut self) -> &mut Process {
        self.process.as_mut().expect("the host runs")
    }

    pub(crate) fn chain(&self) -> &Chain {
        &self.running().chain
    }

    pub(crate) fn tip(&self) -> Entry {
        *self.chain().snapshot().tip()
    }

    /// What it would tell a peer now.
    pub(crate) fn status(&self) -> StatusMessage {
        let snapshot = self.chain().snapshot();
        let offer = Offer {
            services: Offer::BLOCKS | Offer::SNAPSHOTS,
            earliest_body: snapshot.earliest_body(),
            has_caught_up: self.has_caught_up,
        };
        StatusMessage { status: snapshot.tip().into(), offer, clock_ms: None, upgrades: None }
    }
}

/// A peer id that holds the host's number: an identity multihash, 0, of 2 bytes.
pub(crate) fn peer_id(host: usize) -> PeerId {
    let [high, low] = (host as u16).to_be_bytes();
    PeerId::from_bytes(&[0, 2, high, low]).unwrap()
}

pub(crate) fn host_of(peer: PeerId) -> usize {
    let [0, 2, high, low] = peer.to_bytes()[..] else { panic!("{peer} is no host") };
    u16::from_be_bytes([high, low]).into()
}
