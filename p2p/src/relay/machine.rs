//! The way of one announcement, from the queue to its verdict.

use std::{collections::BTreeMap, sync::Arc};

use libp2p::PeerId;
use zpu_consensus::{Fault, Hash, Params, Proven, RuleError, Transaction};

use super::{Gatekeeper, Id, Input, Job, Output, Partial};
use crate::{
    Ban, CompactBlock, InFlight,
    sync::{Now, warn_of},
    wire::{Request, Response},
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
    Vetting {
        hash: Hash,
        wait_ms: u64,
    },
    Held {
        hash: Hash,
        until_ms: u64,
    },
    Rebuilding(Hash),
    Fetching(Box<Partial>),
    /// `fetched` of its `count` transactions came from its sender, and the rest from the pool.
    Connecting {
        header: Box<Proven>,
        count: usize,
        fetched: usize,
    },
}

struct Announcement {
    peer: PeerId,
    payload: Vec<u8>,
    is_judged: bool,
    stage: Stage,
}

impl Stage {
    /// Announcements are opened one at a time, so that a parent is stored before its child is
    /// looked at. But none waits for what a peer can delay.
    fn holds_up_the_queue(&self) -> bool {
        matches!(
            self,
            Self::Vetting { .. } | Self::Rebuilding(_) | Self::Connecting { fetched: 0, .. }
        )
    }

    fn is_fetching(&self) -> bool {
        matches!(self, Self::Fetching(_) | Self::Connecting { fetched: 1.., .. })
    }

    fn in_flight(&self) -> Option<Hash> {
        match self {
            Self::Rebuilding(hash) => Some(*hash),
            Self::Fetching(partial) => Some(partial.0.hash),
            Self::Connecting { header, .. } => Some(header.hash),
            Self::Queued | Self::Vetting { .. } | Self::Held { .. } => None,
        }
    }
}

/// What comes after a stage. An error or `None` is the end of the announcement.
type Next = Result<Option<Stage>, RuleError>;

/// The relay state machine.
pub struct Relay {
    params: Arc<Params>,
    in_flight: InFlight,
    /// All but the one that is being moved on.
    announcements: BTreeMap<Id, Announcement>,
    next_version_warning_ms: u64,
    outputs: Vec<Output>,
}

impl Relay {
    /// It keeps `in_flight` to the blocks that it is at work on.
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
        !self.announcements.values().any(|other| other.stage.holds_up_the_queue())
    }

    /// Takes one input.
    pub fn step<G: Gatekeeper>(
        &mut self,
        input: Input,
        chain: &G,
        now: Now,
    ) -> Result<Vec<Output>, G::Error> {
        self.take(input, now);
        let is_due = |(_, waiting): &(&Id, &Announcement)| match waiting.stage {
            Stage::Held { until_ms, .. } => now.steady_ms > until_ms,
            ref stage => matches!(stage, Stage::Queued),
        };
        while self.is_ready()
            && let Some(id) = self.announcements.iter().find(is_due).map(|(id, _)| *id)
            && let Some(announcement) = self.announcements.remove(&id)
        {
            let next = self.open(id, &announcement, chain, now)?;
            self.move_on(id, announcement, next, now);
        }
        self.in_flight.set(self.announcements.values().filter_map(|each| each.stage.in_flight()));
        Ok(std::mem::take(&mut self.outputs))
    }

    fn take(&mut self, input: Input, now: Now) {
        let id = match input {
            Input::Tick => return,
            Input::Announced(id, peer, payload) => {
                let queued = Announcement { peer, payload, is_judged: false, stage: Stage::Queued };
                self.announcements.insert(id, queued);
                return;
            }
            Input::Response(id, _)
            | Input::Rebuilt(id, _)
            | Input::Valid(id, _)
            | Input::Connected(id, _) => id,
        };
        let Some(mut announcement) = self.announcements.remove(&id) else { return };
        let (peer, stage) =
            (announcement.peer, std::mem::replace(&mut announcement.stage, Stage::Queued));
        let next = match (stage, input) {
            (Stage::Vetting { hash, wait_ms }, Input::Rebuilt(_, Ok(_))) => {
                warn_of(&RuleError::TooEarly { wait_ms });
                self.judge(id, &mut announcement, false);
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
                let forward = !announcement.is_judged && true_payload == announcement.payload;
                self.judge(id, &mut announcement, forward);
                self.outputs.extend((!forward).then_some(Output::Publish(true_payload)));
                Ok(Some(stage))
            }
            // A short id may match the wrong pooled transaction.
            (
                Stage::Connecting { header, count, fetched },
                Input::Connected(_, Err(RuleError::BadTxRoot { .. })),
            ) if fetched < count => {
                Ok(self.complete(id, peer, Box::new((*header, vec![None; count])), 0))
            }
            (_, Input::Connected(_, Err(error))) => Err(error),
            _ => Ok(None),
        };
        self.move_on(id, announcement, next, now);
    }

    /// Runs the cheap checks, and has the proof checked of a block that passes them.
    fn open<G: Gatekeeper>(
        &mut self,
        id: Id,
        announcement: &Announcement,
        chain: &G,
        now: Now,
    ) -> Result<Next, G::Error> {
        let compact = match CompactBlock::decode(&announcement.payload) {
            Ok(compact) => compact,
            Err(error) => return Ok(Err(error)),
        };
        let linked = match chain.link(&compact.header, now.unix_ms)? {
            Ok(linked) => linked,
            Err(RuleError::TooEarly { wait_ms }) => {
                return Ok(Ok(self.vet(id, compact, wait_ms, chain, now)?));
            }
            Err(error) => return Ok(Err(error)),
        };
        let is_wanted = linked.outweighs(&chain.tip())
            && linked.total_work >= self.params.minimum_total_work
            && chain.has_weights_for(&linked)
            // Or one valid header, repeated with other short ids, would search the pool each time.
            && !self.fetching_from().any(|peer| peer == announcement.peer);
        Ok(Ok(is_wanted.then(|| {
            self.start(id, Job::Rebuild(linked, compact));
            Stage::Rebuilding(linked.hash)
        })))
    }

    /// An early block is held if it is within twice the future limit, and its proof passes.
    fn vet<G: Gatekeeper>(
        &mut self,
        id: Id,
        compact: CompactBlock,
        wait_ms: u64,
        chain: &G,
        now: Now,
    ) -> Result<Option<Stage>, G::Error> {
        let later_ms = now.unix_ms + u64::from(self.params.max_future_ms);
        let Ok(linked) = chain.link(&compact.header, later_ms)? else { return Ok(None) };
        let held = self.announcements.values().filter_map(|other| match other.stage {
            Stage::Held { hash, .. } => Some(hash),
            _ => None,
        });
        let held: Vec<_> = held.collect();
        if held.len() >= MAX_HELD || held.contains(&linked.hash) || !chain.has_weights_for(&linked)
        {
            return Ok(None);
        }
        self.start(id, Job::Rebuild(linked, CompactBlock { short_ids: Vec::new(), ..compact }));
        Ok(Some(Stage::Vetting { hash: linked.hash, wait_ms }))
    }

    /// Connects a block that is whole, and asks the sender for the rest of one that is not.
    fn complete(
        &mut self,
        id: Id,
        peer: PeerId,
        partial: Box<Partial>,
        fetched: usize,
    ) -> Option<Stage> {
        let gaps = (0..=u16::MAX).zip(&partial.1).filter(|(_, place)| place.is_none());
        let gaps: Vec<u16> = gaps.map(|(index, _)| index).collect();
        if gaps.is_empty() {
            let (header, body) = *partial;
            let count = body.len();
            self.start(id, Job::Connect(header, body.into_iter().flatten().collect()));
            return Some(Stage::Connecting { header: header.into(), count, fetched });
        }
        if self.fetching_from().count() >= MAX_FETCHES
            || self.fetching_from().any(|other| other == peer)
        {
            return None;
        }
        self.outputs.push(Output::Request(id, peer, Request::Transactions(partial.0.hash, gaps)));
        Some(Stage::Fetching(partial))
    }

    fn fill(
        &mut self,
        id: Id,
        peer: PeerId,
        mut partial: Box<Partial>,
        found: Vec<Transaction>,
    ) -> Option<Stage> {
        let gaps: Vec<_> = partial.1.iter_mut().filter(|place| place.is_none()).collect();
        let fetched = Some(found.len()).filter(|&count| count == gaps.len())?;
        gaps.into_iter().zip(found).for_each(|(place, transaction)| *place = Some(transaction));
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

    fn judge(&mut self, id: Id, announcement: &mut Announcement, forward: bool) {
        if !std::mem::replace(&mut announcement.is_judged, true) {
            self.outputs.push(Output::Judge(id, forward));
        }
    }

    fn move_on(&mut self, id: Id, mut announcement: Announcement, next: Next, now: Now) {
        match next {
            Ok(Some(stage)) => {
                self.announcements.insert(id, Announcement { stage, ..announcement });
                return;
            }
            Ok(None) => {}
            Err(RuleError::BadVersion { .. }) if now.steady_ms < self.next_version_warning_ms => {}
            Err(error) if error.fault() == Fault::None => {
                if matches!(error, RuleError::BadVersion { .. }) {
                    self.next_version_warning_ms = now.steady_ms + VERSION_WARNING_INTERVAL_MS;
                }
                warn_of(&error);
            }
            Err(error) => {
                self.outputs.push(Output::Ban(Ban::for_breaking(announcement.peer, &error)))
            }
        }
        self.judge(id, &mut announcement, false);
    }
}
