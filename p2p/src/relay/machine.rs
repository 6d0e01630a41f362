//! Takes each announcement through its stages, from the queue to its verdict.

use std::{collections::BTreeMap, sync::Arc};

use libp2p::PeerId;
use zpu_consensus::{Fault, Hash, Params, RuleError, Transaction};

use super::{
    interface::{Id, Input, Job, Output, PartialBlock, RelayChain},
    stage::Stage,
};
use crate::{
    ban::Ban,
    in_flight::InFlight,
    sync::{Now, warn_of},
    verdict::Verdict,
    wire::{CompactBlock, Request, Response},
};

/// Blocks whose missing transactions are being fetched, each from another peer. Each holds up to
/// 5 MB.
const MAX_FETCHES: usize = 8;
/// Early blocks that wait for their time. Each holds an announcement of up to 131 kB.
const MAX_HELD: usize = 16;
/// Claiming a newer version costs nothing and bans nobody, so it must not fill the log.
const VERSION_WARNING_INTERVAL_MS: u64 = 60_000;

struct Announcement {
    peer: PeerId,
    payload: Vec<u8>,
    has_verdict: bool,
    stage: Stage,
}

/// What comes after a stage.
enum Next {
    Stage(Stage),
    /// The announcement has been dealt with, or is not worth more work.
    End,
    /// It ends, as it breaks this rule.
    Broken(RuleError),
}

/// The relay state machine.
pub struct Relay {
    params: Arc<Params>,
    in_flight: InFlight,
    /// The announcements that have not ended. One is taken out while it is moved to its next stage.
    announcements: BTreeMap<Id, Announcement>,
    next_version_warning_ms: u64,
    outputs: Vec<Output>,
}

impl Relay {
    /// It keeps `in_flight` up to date with the blocks that it is at work on.
    pub fn new(params: Arc<Params>, in_flight: InFlight) -> Self {
        Self {
            params,
            in_flight,
            announcements: BTreeMap::new(),
            next_version_warning_ms: 0,
            outputs: Vec::new(),
        }
    }

    /// Whether it would open an announcement at once. Otherwise it queues it, without limit.
    pub fn is_ready(&self) -> bool {
        !self.stages().any(Stage::holds_up_the_queue)
    }

    /// Takes one input.
    pub fn step<C: RelayChain>(
        &mut self,
        input: Input,
        chain: &C,
        now: Now,
    ) -> Result<Vec<Output>, C::Error> {
        self.take(input, now);
        while let Some((id, announcement)) = self.take_next_due(now) {
            let next = self.open(id, &announcement, chain, now)?;
            self.move_on(id, announcement, next, now);
        }
        self.in_flight.set(self.stages().filter_map(Stage::block_in_flight));
        Ok(std::mem::take(&mut self.outputs))
    }

    fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.announcements.values().map(|announcement| &announcement.stage)
    }

    fn take_next_due(&mut self, now: Now) -> Option<(Id, Announcement)> {
        if !self.is_ready() {
            return None;
        }
        let (&id, _) = self.announcements.iter().find(|(_, waiting)| waiting.stage.is_due(now))?;
        self.announcements.remove_entry(&id)
    }

    fn take(&mut self, input: Input, now: Now) {
        let id = match input {
            Input::Tick => return,
            Input::Announced(id, peer, payload) => {
                let queued =
                    Announcement { peer, payload, has_verdict: false, stage: Stage::Queued };
                self.announcements.insert(id, queued);
                return;
            }
            Input::Response(id, _)
            | Input::Rebuilt(id, _)
            | Input::Valid(id, _)
            | Input::Connected(id, _) => id,
        };
        let Some(mut announcement) = self.announcements.remove(&id) else { return };
        let peer = announcement.peer;
        let stage = std::mem::replace(&mut announcement.stage, Stage::Queued);
        let next = match (stage, input) {
            (Stage::ProvingEarly { hash, wait_ms }, Input::Rebuilt(_, Ok(_))) => {
                warn_of(&RuleError::TooEarly { wait_ms });
                self.give_verdict(id, &mut announcement, Verdict::Drop);
                Next::Stage(Stage::Held { hash, until_ms: now.steady_ms + wait_ms })
            }
            (_, Input::Rebuilt(_, Ok(partial))) => self.complete(id, peer, partial, 0),
            (Stage::Fetching(partial), Input::Response(_, Ok(Response::Transactions(found)))) => {
                self.fill(id, peer, partial, found)
            }
            (stage, Input::Valid(_, true_payload)) => {
                // A valid block may have come with false short ids, which must not travel on.
                if !announcement.has_verdict && true_payload == announcement.payload {
                    self.give_verdict(id, &mut announcement, Verdict::Forward);
                } else {
                    self.give_verdict(id, &mut announcement, Verdict::Drop);
                    self.outputs.push(Output::Publish(true_payload));
                }
                Next::Stage(stage)
            }
            // A short id may have matched the wrong transaction of the mempool, so the whole body
            // is fetched.
            (
                Stage::Connecting { header, count, fetched },
                Input::Connected(_, Err(RuleError::BadTxRoot { .. })),
            ) if fetched < count => {
                let all_missing = PartialBlock { header: *header, body: vec![None; count] };
                self.complete(id, peer, Box::new(all_missing), 0)
            }
            (_, Input::Rebuilt(_, Err(error)) | Input::Connected(_, Err(error))) => {
                Next::Broken(error)
            }
            _ => Next::End,
        };
        self.move_on(id, announcement, next, now);
    }

    /// Runs the cheap checks, and has the proof checked of a block that passes them.
    fn open<C: RelayChain>(
        &mut self,
        id: Id,
        announcement: &Announcement,
        chain: &C,
        now: Now,
    ) -> Result<Next, C::Error> {
        if let Err(error) = self.params.check_encoded_version(&announcement.payload) {
            return Ok(Next::Broken(error));
        }
        let compact = match CompactBlock::decode(&announcement.payload) {
            Ok(compact) => compact,
            Err(error) => return Ok(Next::Broken(error)),
        };
        let linked = match chain.link(&compact.header, now.unix_ms)? {
            Ok(linked) => linked,
            Err(RuleError::TooEarly { wait_ms }) => {
                return self.prove_early(id, compact, wait_ms, chain, now);
            }
            Err(error) => return Ok(Next::Broken(error)),
        };
        let is_heavy =
            linked.outweighs(&chain.tip()) && linked.total_work >= self.params.minimum_total_work;
        // A peer could repeat one valid header with other short ids, to have the mempool searched
        // each time.
        let is_sender_busy = self.fetching_from().any(|peer| peer == announcement.peer);
        if !is_heavy || is_sender_busy || !chain.has_weights_for(&linked) {
            return Ok(Next::End);
        }
        if !chain.meets_pins(&linked)? {
            return Ok(Next::End);
        }
        self.start(id, Job::Rebuild(linked, compact));
        Ok(Next::Stage(Stage::Rebuilding(linked.hash)))
    }

    /// An early block is held if it is within twice the future limit, and its proof passes.
    fn prove_early<C: RelayChain>(
        &mut self,
        id: Id,
        compact: CompactBlock,
        wait_ms: u64,
        chain: &C,
        now: Now,
    ) -> Result<Next, C::Error> {
        let later_ms = now.unix_ms + u64::from(self.params.max_future_ms);
        let Ok(linked) = chain.link(&compact.header, later_ms)? else { return Ok(Next::End) };
        let held: Vec<Hash> = self.stages().filter_map(Stage::held_block).collect();
        if held.len() >= MAX_HELD || held.contains(&linked.hash) || !chain.has_weights_for(&linked)
        {
            return Ok(Next::End);
        }
        if !chain.meets_pins(&linked)? {
            return Ok(Next::End);
        }
        // Without short ids, the job only checks the proof.
        self.start(id, Job::Rebuild(linked, CompactBlock { short_ids: Vec::new(), ..compact }));
        Ok(Next::Stage(Stage::ProvingEarly { hash: linked.hash, wait_ms }))
    }

    /// Connects a block that is whole, and asks the sender for the rest of one that is not.
    /// `fetched` of its transactions have come from the sender so far.
    fn complete(
        &mut self,
        id: Id,
        peer: PeerId,
        partial: Box<PartialBlock>,
        fetched: usize,
    ) -> Next {
        let mut gaps = Vec::new();
        for (index, transaction) in partial.body.iter().enumerate() {
            if transaction.is_none() {
                gaps.push(index as u16);
            }
        }
        if gaps.is_empty() {
            let PartialBlock { header, body } = *partial;
            let count = body.len();
            self.start(id, Job::Connect(header, body.into_iter().flatten().collect()));
            return Next::Stage(Stage::Connecting { header: header.into(), count, fetched });
        }
        if self.fetching_from().count() >= MAX_FETCHES
            || self.fetching_from().any(|other| other == peer)
        {
            return Next::End;
        }
        self.outputs.push(Output::Request(
            id,
            peer,
            Request::Transactions(partial.header.hash, gaps),
        ));
        Next::Stage(Stage::Fetching(partial))
    }

    /// Fills a block's gaps with what its sender has sent. It ends if that is not one for each gap.
    fn fill(
        &mut self,
        id: Id,
        peer: PeerId,
        mut partial: Box<PartialBlock>,
        found: Vec<Transaction>,
    ) -> Next {
        let gaps: Vec<_> = partial.body.iter_mut().filter(|place| place.is_none()).collect();
        let fetched = found.len();
        if fetched != gaps.len() {
            return Next::End;
        }
        for (gap, transaction) in gaps.into_iter().zip(found) {
            *gap = Some(transaction);
        }
        self.complete(id, peer, partial, fetched)
    }

    fn fetching_from(&self) -> impl Iterator<Item = PeerId> {
        self.announcements
            .values()
            .filter(|other| other.stage.is_fetching())
            .map(|other| other.peer)
    }

    fn start(&mut self, id: Id, job: Job) {
        self.outputs.push(Output::Job(id, job.into()));
    }

    fn give_verdict(&mut self, id: Id, announcement: &mut Announcement, verdict: Verdict) {
        if !announcement.has_verdict {
            announcement.has_verdict = true;
            self.outputs.push(Output::Verdict(id, verdict));
        }
    }

    /// Puts an announcement back at its next stage, or ends it.
    fn move_on(&mut self, id: Id, mut announcement: Announcement, next: Next, now: Now) {
        match next {
            Next::Stage(stage) => {
                self.announcements.insert(id, Announcement { stage, ..announcement });
                return;
            }
            Next::End => {}
            Next::Broken(error) => self.on_broken_rule(announcement.peer, &error, now),
        }
        self.give_verdict(id, &mut announcement, Verdict::Drop);
    }

    /// Bans the sender if it is at fault, and otherwise tells the operator.
    fn on_broken_rule(&mut self, sender: PeerId, error: &RuleError, now: Now) {
        if error.fault() != Fault::None {
            self.outputs.push(Output::Ban(Ban::for_breaking(sender, error)));
            return;
        }
        if matches!(error, RuleError::BadVersion { .. } | RuleError::OtherRules { .. }) {
            if now.steady_ms < self.next_version_warning_ms {
                return;
            }
            self.next_version_warning_ms = now.steady_ms + VERSION_WARNING_INTERVAL_MS;
        }
        warn_of(error);
    }
}
