//! Takes each announcement through its stages, from the queue to its verdict.

use std::{collections::BTreeMap, sync::Arc};

use libp2p::PeerId;
use zpu_consensus::{Fault, Hash, Params, Proven, RuleError, Transaction};

use super::interface::{Id, Input, Job, Output, PartialBlock, RelayChain};
use crate::{
    ban::Ban,
    in_flight::InFlight,
    sync::{Now, warn_of},
    wire::{CompactBlock, Request, Response},
};

/// Blocks whose missing transactions are being fetched, each from another peer. Each holds up to
/// 5 MB.
const MAX_FETCHES: usize = 8;
/// Early blocks that wait for their time. Each holds an announcement of up to 131 kB.
const MAX_HELD: usize = 16;
/// Claiming a newer version costs nothing and bans nobody, so it must not fill the log.
const VERSION_WARNING_INTERVAL_MS: u64 = 60_000;

enum Stage {
    Queued,
    /// It is early, and its proof is being checked.
    ProvingEarly {
        hash: Hash,
        wait_ms: u64,
    },
    /// It is early and proven, and waits for its time.
    Held {
        hash: Hash,
        until_ms: u64,
    },
    /// Its proof is being checked, and its transactions are being looked for in the mempool.
    Rebuilding(Hash),
    /// Its sender has been asked for the transactions that are missing.
    Fetching(Box<PartialBlock>),
    /// It is being checked and written. `fetched` of its `count` transactions came from its sender,
    /// and the rest from the mempool.
    Connecting {
        header: Box<Proven>,
        count: usize,
        fetched: usize,
    },
}

struct Announcement {
    peer: PeerId,
    payload: Vec<u8>,
    has_verdict: bool,
    stage: Stage,
}

impl Stage {
    /// Announcements are opened one at a time, so that a parent is stored before its child is
    /// looked at. But none waits for what a peer can delay.
    fn holds_up_the_queue(&self) -> bool {
        matches!(
            self,
            Self::ProvingEarly { .. } | Self::Rebuilding(_) | Self::Connecting { fetched: 0, .. }
        )
    }

    fn is_fetching(&self) -> bool {
        matches!(self, Self::Fetching(_) | Self::Connecting { fetched: 1.., .. })
    }

    /// Whether it is to be opened now.
    fn is_due(&self, now: Now) -> bool {
        match self {
            Self::Queued => true,
            Self::Held { until_ms, .. } => now.steady_ms > *until_ms,
            _ => false,
        }
    }

    fn held_block(&self) -> Option<Hash> {
        match self {
            Self::Held { hash, .. } => Some(*hash),
            _ => None,
        }
    }

    fn block_in_flight(&self) -> Option<Hash> {
        match self {
            Self::Rebuilding(hash) => Some(*hash),
            Self::Fetching(partial) => Some(partial.header.hash),
            Self::Connecting { header, .. } => Some(header.hash),
            Self::Queued | Self::ProvingEarly { .. } | Self::Held { .. } => None,
        }
    }
}

/// What comes after a stage. An error or `None` is the end of the announcement.
type Next = Result<Option<Stage>, RuleError>;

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
                self.give_verdict(id, &mut announcement, false);
                Ok(Some(Stage::Held { hash, until_ms: now.steady_ms + wait_ms }))
            }
            (_, Input::Rebuilt(_, rebuilt)) => {
                rebuilt.map(|partial| self.complete(id, peer, partial, 0))
            }
            (Stage::Fetching(partial), Input::Response(_, Ok(Response::Transactions(found)))) => {
                Ok(self.fill(id, peer, partial, found))
            }
            (stage, Input::Valid(_, true_payload)) => {
                // A valid block may have come with false short ids, which must not travel on.
                let forward = !announcement.has_verdict && true_payload == announcement.payload;
                self.give_verdict(id, &mut announcement, forward);
                if !forward {
                    self.outputs.push(Output::Publish(true_payload));
                }
                Ok(Some(stage))
            }
            // A short id may have matched the wrong transaction of the mempool, so the whole body
            // is fetched.
            (
                Stage::Connecting { header, count, fetched },
                Input::Connected(_, Err(RuleError::BadTxRoot { .. })),
            ) if fetched < count => {
                let all_missing = PartialBlock { header: *header, body: vec![None; count] };
                Ok(self.complete(id, peer, Box::new(all_missing), 0))
            }
            (_, Input::Connected(_, Err(error))) => Err(error),
            _ => Ok(None),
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
            return Ok(Err(error));
        }
        let compact = match CompactBlock::decode(&announcement.payload) {
            Ok(compact) => compact,
            Err(error) => return Ok(Err(error)),
        };
        let linked = match chain.link(&compact.header, now.unix_ms)? {
            Ok(linked) => linked,
            Err(RuleError::TooEarly { wait_ms }) => {
                return Ok(Ok(self.prove_early(id, compact, wait_ms, chain, now)?));
            }
            Err(error) => return Ok(Err(error)),
        };
        let is_heavy =
            linked.outweighs(&chain.tip()) && linked.total_work >= self.params.minimum_total_work;
        // A peer could repeat one valid header with other short ids, to have the mempool searched
        // each time.
        let is_sender_busy = self.fetching_from().any(|peer| peer == announcement.peer);
        if !is_heavy || is_sender_busy || !chain.has_weights_for(&linked) {
            return Ok(Ok(None));
        }
        if !chain.meets_pins(&linked)? {
            return Ok(Ok(None));
        }
        self.start(id, Job::Rebuild(linked, compact));
        Ok(Ok(Some(Stage::Rebuilding(linked.hash))))
    }

    /// An early block is held if it is within twice the future limit, and its proof passes.
    fn prove_early<C: RelayChain>(
        &mut self,
        id: Id,
        compact: CompactBlock,
        wait_ms: u64,
        chain: &C,
        now: Now,
    ) -> Result<Option<Stage>, C::Error> {
        let later_ms = now.unix_ms + u64::from(self.params.max_future_ms);
        let Ok(linked) = chain.link(&compact.header, later_ms)? else { return Ok(None) };
        let held: Vec<Hash> = self.stages().filter_map(Stage::held_block).collect();
        if held.len() >= MAX_HELD || held.contains(&linked.hash) || !chain.has_weights_for(&linked)
        {
            return Ok(None);
        }
        if !chain.meets_pins(&linked)? {
            return Ok(None);
        }
        // Without short ids, the job only checks the proof.
        self.start(id, Job::Rebuild(linked, CompactBlock { short_ids: Vec::new(), ..compact }));
        Ok(Some(Stage::ProvingEarly { hash: linked.hash, wait_ms }))
    }

    /// Connects a block that is whole, and asks the sender for the rest of one that is not.
    fn complete(
        &mut self,
        id: Id,
        peer: PeerId,
        partial: Box<PartialBlock>,
        fetched: usize,
    ) -> Option<Stage> {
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
            return Some(Stage::Connecting { header: header.into(), count, fetched });
        }
        if self.fetching_from().count() >= MAX_FETCHES
            || self.fetching_from().any(|other| other == peer)
        {
            return None;
        }
        self.outputs.push(Output::Request(
            id,
            peer,
            Request::Transactions(partial.header.hash, gaps),
        ));
        Some(Stage::Fetching(partial))
    }

    /// Fills a block's gaps with what its sender has sent. It ends if that is not one for each gap.
    fn fill(
        &mut self,
        id: Id,
        peer: PeerId,
        mut partial: Box<PartialBlock>,
        found: Vec<Transaction>,
    ) -> Option<Stage> {
        let gaps: Vec<_> = partial.body.iter_mut().filter(|place| place.is_none()).collect();
        let fetched = found.len();
        if fetched != gaps.len() {
            return None;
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

    fn give_verdict(&mut self, id: Id, announcement: &mut Announcement, forward: bool) {
        if !announcement.has_verdict {
            announcement.has_verdict = true;
            self.outputs.push(Output::Verdict(id, forward));
        }
    }

    /// Puts an announcement back at its next stage, or ends it.
    fn move_on(&mut self, id: Id, mut announcement: Announcement, next: Next, now: Now) {
        match next {
            Ok(Some(stage)) => {
                self.announcements.insert(id, Announcement { stage, ..announcement });
                return;
            }
            Ok(None) => {}
            Err(error @ (RuleError::BadVersion { .. } | RuleError::OtherRules { .. }))
                if error.fault() == Fault::None =>
            {
                if now.steady_ms >= self.next_version_warning_ms {
                    self.next_version_warning_ms = now.steady_ms + VERSION_WARNING_INTERVAL_MS;
                    warn_of(&error);
                }
            }
            Err(error) if error.fault() == Fault::None => warn_of(&error),
            Err(error) => {
                self.outputs.push(Output::Ban(Ban::for_breaking(announcement.peer, &error)))
            }
        }
        self.give_verdict(id, &mut announcement, false);
    }
}
