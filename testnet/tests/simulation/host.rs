//! One simulated machine: a disk that lasts, and a process that comes and goes.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use zpu_consensus::{Entry, Hash, Params};
use zpu_node::{
    Chain, Templates, Tuning,
    archive::{Archivist, Pruner, Snapshots},
};
use zpu_p2p::{
    PeerId,
    relay::{Id, Relay},
    snapshots::Chunk,
    sync::Syncer,
    wire::Status,
};
use zpu_storage::{MemoryDisk, Store};

#[derive(Default)]
pub(crate) struct Host {
    pub disk: MemoryDisk,
    pub process: Option<Process>,
    /// Counts starts, so that nothing meant for an earlier process reaches this one.
    pub run: u32,
    /// The work that its last process had shown, which the next must still have.
    pub kept_work: u128,
    pub clock_skew_ms: i64,
    /// Only hosts of one group reach each other.
    pub group: u8,
    pub neighbours: Vec<usize>,
    pub commit_memory: Option<usize>,
    /// It tells its tip, and answers no request.
    pub mute: bool,
    /// It has caught up, in this run or an earlier one.
    pub has_caught_up: bool,
    /// Without this, it neither prunes nor joins from a snapshot nor verifies one.
    pub keeping: Option<Keeping>,
    /// It may be banned.
    pub is_liar: bool,
    /// What it does to the accounts that it serves, and whether its manifest fits them then.
    pub forgery: Option<(Forgery, bool)>,
    /// When all that it has sent so far will have left.
    pub sending_until_ms: u64,
}

pub(crate) type Forgery = fn(&mut Chunk);

#[derive(Clone, Copy)]
pub(crate) struct Keeping {
    pub joins: bool,
    pub kept: Option<u64>,
}

pub(crate) struct Process {
    pub archivist: Option<Archivist>,
    pub pruner: Option<Pruner>,
    pub snapshots: Snapshots,
    pub chain: Chain,
    pub syncer: Syncer,
    pub relay: Relay,
    /// Announcements that it has had or sent, which gossipsub would not deliver again.
    pub seen: HashSet<Arc<[u8]>>,
    /// Those that await their verdict.
    pub unjudged: BTreeMap<Id, Arc<[u8]>>,
    pub templates: Templates,
    /// Each one's tip, and whether it has ever caught up.
    pub peers: BTreeMap<usize, (Status, bool)>,
    /// The tip that its peers were last told.
    pub told: Entry,
    /// When the last job of each kind will be done.
    pub busy_until_ms: [u64; 3],
}

impl Host {
    pub(crate) fn start(&mut self, params: &Arc<Params>, seed: u64) {
        self.disk.fill_after(None);
        let store = Store::in_memory(&self.disk, params).unwrap();
        let commit_memory = self.commit_memory.unwrap_or(Tuning::default().commit_memory);
        let chain =
            Chain::open(params.clone(), store, Tuning { commit_memory, ..Tuning::default() });
        let chain = chain.expect("a database always reopens");
        assert!(chain.snapshot().tip().total_work >= self.kept_work, "a restart lost work");
        self.run += 1;
        let syncer = Syncer::new(params.clone(), false, seed);
        let secret = Hash::tagged("seed", &[&seed.to_le_bytes()]).0;
        self.process = Some(Process {
            archivist: self
                .keeping
                .map(|it| Archivist::new(&chain, it.joins, it.kept, secret).unwrap()),
            pruner: self.keeping.and_then(|it| it.kept).map(Pruner::new),
            snapshots: Snapshots::new(params.clone(), std::env::temp_dir()),
            told: *chain.snapshot().tip(),
            chain,
            relay: Relay::new(params.clone(), syncer.in_flight()),
            syncer,
            seen: HashSet::new(),
            unjudged: BTreeMap::new(),
            templates: Templates::new(self.run),
            peers: BTreeMap::new(),
            busy_until_ms: [0; 3],
        });
    }

    pub(crate) fn chain(&self) -> &Chain {
        &self.process.as_ref().expect("the host runs").chain
    }

    pub(crate) fn tip(&self) -> Entry {
        *self.chain().snapshot().tip()
    }
}

/// A peer id that holds the host's number.
pub(crate) fn peer_id(host: usize) -> PeerId {
    PeerId::from_bytes(&[0, 2, (host >> 8) as u8, host as u8]).unwrap()
}

pub(crate) fn host_of(peer: PeerId) -> usize {
    peer.to_bytes()[2..].iter().fold(0, |host, byte| host << 8 | usize::from(*byte))
}
