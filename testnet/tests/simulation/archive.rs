//! Drives each host's archivist and pruner, and serves its snapshots.

use zpu_node::{
    ChainError,
    snapshots::{ConnectedPeer, Input, Output, Report},
};
use zpu_p2p::{
    RequestError, sync,
    wire::snapshots::{Answer, Manifest, Question},
};

use crate::{
    event::{Asker, Event, ProcessId},
    host::host_of,
    world::World,
};

/// The archivist's steps that fit in one tick.
const STEPS_PER_TICK: usize = 4;

impl World {
    pub(crate) fn report(&self, host: usize) -> &Report {
        self.hosts[host].running().archivist.as_ref().expect("the host has a retention").report()
    }

    pub(crate) fn tick_archive(&mut self, host: usize) {
        let Some(process) = &mut self.hosts[host].process else { return };
        process.snapshots.prepare(&process.chain.snapshot(), self.now_ms);
        if let Some(pruner) = &mut process.pruner
            && let Err(ChainError::Store(error)) = pruner.run(&process.chain)
        {
            return self.disk_failed(host, &error);
        }
        for step in 0..STEPS_PER_TICK {
            let Some(process) = &mut self.hosts[host].process else { return };
            let Some(archivist) = &process.archivist else { return };
            if step > 0 && !archivist.report().has_work {
                return;
            }
            let peers = process.peer_reports(self.now_ms).into_iter();
            let neighbours = peers
                .map(|peer| ConnectedPeer::new(peer, &process.deep_forks, &process.other_branches))
                .collect();
            self.step_archive(host, Input::Tick(neighbours));
        }
    }

    pub(crate) fn step_archive(&mut self, host: usize, input: Input) {
        let now = self.now(host);
        let may_lose_work = self.hosts[host].may_lose_work;
        let tip_before = self.hosts[host].tip();
        let process = self.hosts[host].running_mut();
        let archivist = process.archivist.as_mut().unwrap();
        let was_joining = archivist.report().is_joining;
        let outputs = match archivist.step(&process.chain, input, now) {
            Ok(outputs) => outputs,
            Err(ChainError::Store(error)) => return self.disk_failed(host, &error),
            Err(error) => panic!("host {host}: {error}"),
        };
        // The archivist changes the tip only by replacing the database.
        let tip = *process.chain.snapshot().tip();
        if tip != tip_before || was_joining != archivist.report().is_joining {
            let is_behind = tip_before.outweighs(&tip);
            let has_reason = may_lose_work || archivist.report().refutation.is_some();
            assert!(!is_behind || has_reason, "host {host} lost work");
            process.last_tip = tip;
            self.step_sync(host, sync::Input::Restart { is_behind });
            self.tick_sync(host);
        }
        for output in outputs {
            match output {
                Output::Ask(ticket, peer, question) => {
                    let event =
                        Event::SnapshotQuestion { from: self.process_id(host), ticket, question };
                    self.transmit(host, self.process_id(host_of(peer)), event);
                }
                Output::Request(id, ticket, peer, request) => {
                    self.request(host, host_of(peer), Asker::Replay(id, ticket), request);
                }
                Output::Ban(ban) => self.ban(host, ban),
            }
        }
    }

    pub(crate) fn answer_snapshot_question(
        &mut self,
        host: usize,
        asker: ProcessId,
        ticket: u64,
        question: Question,
    ) {
        let is_lost = !self.are_linked(asker.host, host) || self.random.f64() < self.loss;
        let answer =
            if is_lost { Err(RequestError::Closed) } else { Ok(self.served(host, question)) };
        self.transmit(host, asker, Event::ArchiveInput(Input::Answer(ticket, answer)));
    }

    /// What a host answers. A forger's state must fit one chunk.
    pub(crate) fn served(&self, host: usize, question: Question) -> Answer {
        let process = self.hosts[host].running();
        let honest = |question| {
            process.snapshots.answer(&process.chain.snapshot(), question, self.now_ms).unwrap()
        };
        let Some(forgery) = self.hosts[host].forgery else { return honest(question) };
        let (Question::Manifest(base) | Question::Chunk(base, _)) = question else {
            return honest(question);
        };
        let Answer::Chunk(mut chunk) = honest(Question::Chunk(base, 0)) else {
            return honest(question);
        };
        (forgery.alter)(&mut chunk);
        if matches!(question, Question::Chunk(..)) {
            return Answer::Chunk(chunk);
        }
        if !forgery.has_matching_manifest {
            return honest(question);
        }
        let mut manifest = Manifest::default();
        manifest.push(&chunk);
        Answer::Manifest(manifest)
    }
}
