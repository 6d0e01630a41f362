//! Drives each host's relay, and holds it to its promises.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Transaction, encode};
use zpu_node::ChainError;
use zpu_p2p::{
    CompactBlock, Verdict,
    relay::{Id, Input, Job, Output},
};

use crate::{
    event::{Asker, Event},
    host::{host_of, peer_id},
    world::World,
};

impl World {
    /// Gossips an announcement, which must be the true one of a block that the host has taken.
    pub(crate) fn announce(&mut self, host: usize, payload: Arc<[u8]>) {
        let process = self.hosts[host].running_mut();
        let compact = CompactBlock::decode(&payload).unwrap();
        let snapshot = process.chain.snapshot();
        let entry = snapshot
            .entry(&compact.header.hash())
            .unwrap()
            .expect("only a valid block is passed on");
        let ids = Transaction::ids(&snapshot.block(&entry).unwrap().transactions);
        assert_eq!(
            compact,
            CompactBlock::new(entry.header, &ids),
            "host {host} passes on false short ids"
        );

        process.seen.insert(payload.clone());
        for to in self.hosts[host].neighbours.clone() {
            let is_tampered_with = self.random.f64() < self.tampering;
            let payload =
                if is_tampered_with { self.falsified(compact.clone()) } else { payload.clone() };
            self.send(host, to, Event::Announcement { from: host, payload });
        }
    }

    /// With short ids that match the wrong transactions, or one that matches none.
    fn falsified(&mut self, mut compact: CompactBlock) -> Arc<[u8]> {
        match &mut compact.short_ids[..] {
            [first, second, ..] if self.random.bool() => std::mem::swap(first, second),
            [first, ..] => *first = self.random.u64(..),
            [] => {}
        }
        encode(&compact).into()
    }

    pub(crate) fn take_announcement(&mut self, host: usize, from: usize, payload: Arc<[u8]>) {
        let process = self.hosts[host].running_mut();
        let is_new = process.seen.insert(payload.clone());
        if is_new {
            let id = self.tally.events;
            self.tally.events += 1;
            process.unjudged.insert(id, payload.clone());
            self.step_relay(host, Input::Announced(id, peer_id(from), payload.to_vec()));
        }
    }

    pub(crate) fn do_relay_job(&mut self, host: usize, id: Id, job: Job) {
        let mut valid = None;
        match self.hosts[host].chain().relay(id, job, |input| valid = Some(input)) {
            Ok(result) => {
                if let Some(valid) = valid {
                    self.step_relay(host, valid);
                }
                self.step_relay(host, result);
            }
            Err(ChainError::Store(error)) => self.disk_failed(host, &error),
            Err(error) => panic!("host {host}: {error}"),
        }
    }

    pub(crate) fn step_relay(&mut self, host: usize, input: Input) {
        let now = self.now(host);
        let Some(process) = &mut self.hosts[host].process else { return };
        for output in process.relay.step(input, &process.chain, now).unwrap() {
            match output {
                Output::Request(id, peer, request) => {
                    self.tally.fetched += 1;
                    self.request(host, host_of(peer), Asker::Relay(id), request);
                }
                Output::Job(id, job) => {
                    let time_ms = self.random.u64(..20);
                    self.schedule(time_ms, self.process_id(host), Event::RelayJob(id, job));
                }
                Output::Verdict(id, verdict) => {
                    let unjudged = &mut self.hosts[host].running_mut().unjudged;
                    let payload = unjudged.remove(&id).expect("an announcement is judged once");
                    if verdict == Verdict::Forward {
                        self.tally.relayed += 1;
                        self.announce(host, payload);
                    }
                }
                Output::Publish(payload) => {
                    self.tally.corrected += 1;
                    self.announce(host, payload.into());
                }
                Output::Ban(ban) => panic!("host {host} banned an honest peer: {ban:?}"),
            }
        }
    }

    /// Whether every announcement has had its verdict.
    pub(crate) fn is_all_judged(&self) -> bool {
        self.hosts.iter().flat_map(|host| &host.process).all(|process| process.unjudged.is_empty())
    }
}
