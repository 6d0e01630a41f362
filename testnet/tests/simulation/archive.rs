//! Drives each host's archivist and pruner, and serves its snapshots.

use zpu_node::{
    ChainError,
    archive::{Input, Neighbour, Output, Report},
};
use zpu_p2p::{
    Ban, RequestError,
    snapshots::{Answer, Manifest, Question},
    wire::Offer,
};

use crate::{
    host::{host_of, peer_id},
    world::{Asker, Event, World},
};

/// Pieces of work that fit in one tick.
const STEPS: usize = 4;

impl World {
    pub(crate) fn report(&self, host: usize) -> &Report {
        self.hosts[host].process.as_ref().unwrap().archivist.as_ref().unwrap().report()
    }

    pub(crate) fn neighbours_of(&self, host: usize) -> Vec<Neighbour> {
        let process = self.hosts[host].process.as_ref().unwrap();
        let neighbour = |(&peer, &(status, has_caught_up)): (&usize, &_)| {
            let mut offer = Offer::default();
            (offer.services, offer.has_caught_up) = (u64::MAX, has_caught_up);
            offer.earliest_body =
                self.hosts[peer].process.as_ref()?.chain.snapshot().earliest_body();
            let mut neighbour = Neighbour::new(peer_id(peer), status, offer);
            neighbour.has_deep_fork = process.syncer.deep_forks().any(|id| id == neighbour.id);
            Some(neighbour)
        };
        process.peers.iter().filter_map(neighbour).collect()
    }

    pub(crate) fn tend_archive(&mut self, host: usize) {
        let Some(process) = &mut self.hosts[host].process else { return };
        process.snapshots.prepare(&process.chain.snapshot(), self.now_ms);
        if let Some(Err(ChainError::Store(error))) =
            process.pruner.as_mut().map(|pruner| pruner.run(&process.chain))
        {
            return self.disk_failed(host, &error);
        }
        for step in 0..STEPS {
            if self.hosts[host].keeping.is_some()
                && self.hosts[host].process.is_some()
                && (step == 0 || self.report(host).has_work)
            {
                self.step_archive(host, Input::Tick(self.neighbours_of(host)));
            }
        }
    }

    pub(crate) fn step_archive(&mut self, host: usize, input: Input) {
        let (now, run, before) =
            (self.now(host), self.hosts[host].run, self.hosts[host].chain().snapshot());
        let process = self.hosts[host].process.as_mut().unwrap();
        let archivist = process.archivist.as_mut().unwrap();
        let was_joining = archivist.report().is_joining;
        let outputs = match archivist.step(&process.chain, input, now) {
            Ok(outputs) => outputs,
            Err(ChainError::Store(error)) => return self.disk_failed(host, &error),
            Err(error) => panic!("host {host}: {error}"),
        };
        let after = process.chain.snapshot();
        if after.tip() != before.tip() || was_joining != archivist.report().is_joining {
            let is_behind = before.tip().outweighs(after.tip());
            assert!(!is_behind || archivist.report().refutation.is_some(), "host {host} lost work");
            process.syncer.restart(is_behind);
            process.told.total_work = 0;
            self.tell_peers(host);
        }
        for output in outputs {
            match output {
                Output::Ask(ticket, peer, question) => {
                    let to = host_of(peer);
                    self.transmit(
                        host,
                        to,
                        self.hosts[to].run,
                        Event::Question(host, run, ticket, question),
                    );
                }
                Output::Request(id, ticket, peer, request) => {
                    self.ask(host, host_of(peer), Asker::Replay(id, ticket), request)
                }
                Output::Ban(ban) => self.ban(host, &ban),
            }
        }
    }

    pub(crate) fn answer(
        &mut self,
        host: usize,
        (asker, run): (usize, u32),
        ticket: u64,
        question: Question,
    ) {
        let is_lost = !self.linked(asker, host) || self.random.f64() < self.loss;
        let answer =
            if is_lost { Err(RequestError::Closed) } else { Ok(self.served(host, question)) };
        self.transmit(host, asker, run, Event::ArchiveInput(Input::Answer(ticket, answer)));
    }

    /// A forger's state must fit one chunk.
    pub(crate) fn served(&self, host: usize, question: Question) -> Answer {
        let process = self.hosts[host].process.as_ref().unwrap();
        let honest = |question| {
            process.snapshots.answer(&process.chain.snapshot(), question, self.now_ms).unwrap()
        };
        let (Some((forge, fits)), Question::Manifest(base) | Question::Chunk(base, _)) =
            (self.hosts[host].forgery, question)
        else {
            return honest(question);
        };
        let Answer::Chunk(mut chunk) = honest(Question::Chunk(base, 0)) else {
            return honest(question);
        };
        forge(&mut chunk);
        let mut manifest = Manifest::default();
        manifest.push(&chunk);
        match question {
            Question::Chunk(..) => Answer::Chunk(chunk),
            _ if fits => Answer::Manifest(manifest),
            _ => honest(question),
        }
    }

    pub(crate) fn ban(&mut self, host: usize, ban: &Ban) {
        let liar = host_of(ban.peer);
        assert!(self.hosts[liar].is_liar, "host {host} banned an honest peer: {ban:?}");
        self.bans.push((liar, ban.code));
        self.hosts[liar].group = u8::MAX;
        self.reconnect();
    }
}
