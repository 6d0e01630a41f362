//! Follows each node's events, and asks it when each block arrived.
//!
//! A node forgets those times when it stops, so they are collected while it runs. The replies are
//! read loosely, since a scenario may run other releases.

use std::{
    io::{BufRead, BufReader},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use serde::Deserialize;
use zpu_consensus::Hash;
use zpu_support::time::unix_ms;

use crate::devnet::record::{Arrival, Block, Clock, Record, Reorganisation, Tip};

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    Tip {
        hash: Hash,
        height: u64,
    },
    Reorganisation {
        reverted: u64,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct BlockReply {
    #[serde(flatten)]
    block: Block,
    first_seen_ms: Option<u64>,
}

/// The record, shared with the threads that follow the nodes.
#[derive(Clone)]
pub(super) struct Recorder {
    record: Arc<Mutex<Record>>,
    is_finished: Arc<AtomicBool>,
    agent: ureq::Agent,
}

impl Recorder {
    pub(super) fn new(node_count: usize) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).max_idle_connections(node_count);
        Self {
            record: Arc::new(Mutex::new(Record::new(node_count, unix_ms()))),
            is_finished: Arc::default(),
            agent: config.build().into(),
        }
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("no holder panics")
    }

    /// Follows the node whose API is at `url`, also over its restarts, until [`Self::finish`].
    pub(super) fn follow(&self, node: usize, url: &str) -> Result<()> {
        let recorder = self.clone();
        let url = url.to_owned();
        thread::Builder::new().spawn(move || {
            while !recorder.is_finished.load(Ordering::Relaxed) {
                // The stream ends when the node stops, and the runner looks after that.
                recorder.read_events(node, &url).ok();
                thread::sleep(RECONNECT_PAUSE);
            }
        })?;
        Ok(())
    }

    fn read_events(&self, node: usize, url: &str) -> Result<()> {
        let stream = self.agent.get(format!("{url}/v1/events")).call()?.into_body().into_reader();
        for line in BufReader::new(stream).lines() {
            let line = line?;
            let Some(data) = line.strip_prefix("data:") else { continue };
            let at_ms = unix_ms();
            match serde_json::from_str(data)? {
                Event::Tip { hash, height } => {
                    self.note_tip(node, url, Tip { at_ms, hash, height })
                }
                Event::Reorganisation { reverted } => {
                    let reorganisation = Reorganisation { at_ms, depth: reverted };
                    self.record().nodes[node].reorganisations.push(reorganisation);
                }
                Event::Other => {}
            }
        }
        Ok(())
    }

    /// Notes the tip, and the arrival of it and of each ancestor that came with it.
    fn note_tip(&self, node: usize, url: &str, tip: Tip) {
        let mut next = tip.hash;
        for _ in 0..tip.height {
            if self.record().has_arrived(&next, node) {
                break;
            }
            // It may have been pruned, or have come in a snapshot.
            let Ok(reply) = self.ask(url, &next) else { break };
            next = reply.block.parent;
            let arrival = match reply.first_seen_ms {
                Some(at_ms) => Arrival { at_ms, clock: Clock::Node },
                None => Arrival { at_ms: tip.at_ms, clock: Clock::Devnet },
            };
            self.record().add_arrival(reply.block, node, arrival);
        }
        self.record().nodes[node].tips.push(tip);
    }

    /// Asks a node about the blocks that other nodes have had, and that were never on its best chain.
    pub(super) fn collect_side_blocks(&self, node: usize, url: &str) {
        let record = self.record();
        let hashes = record.blocks.keys().filter(|hash| !record.has_arrived(hash, node));
        let hashes: Vec<Hash> = hashes.copied().collect();
        drop(record);
        for hash in hashes {
            match self.ask(url, &hash) {
                Ok(BlockReply { block, first_seen_ms: Some(at_ms) }) => {
                    self.record().add_arrival(block, node, Arrival { at_ms, clock: Clock::Node });
                }
                Ok(_) | Err(ureq::Error::StatusCode(_)) => {}
                // A node that does not answer would cost a time-out for every block.
                Err(_) => return,
            }
        }
    }

    fn ask(&self, url: &str, hash: &Hash) -> Result<BlockReply, ureq::Error> {
        let request = self.agent.get(format!("{url}/v1/blocks/{hash}?limit=1"));
        let request = request.config().timeout_global(Some(REQUEST_TIMEOUT)).build();
        let bytes = request.call()?.body_mut().read_to_vec()?;
        serde_json::from_slice(&bytes).map_err(|error| ureq::Error::Io(error.into()))
    }

    /// Gives the record away. Its threads end when their nodes do.
    pub(super) fn finish(&self) -> Record {
        self.is_finished.store(true, Ordering::Relaxed);
        let mut record = self.record();
        let blank = Record::new(record.nodes.len(), 0);
        std::mem::replace(&mut record, blank)
    }
}
