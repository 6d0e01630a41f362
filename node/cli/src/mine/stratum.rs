//! Jobs from a Stratum server, and shares back to it.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, BufReader},
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use zpu_api::{
    Channel, Trust, explain_tls,
    stratum::{About, Fault, Message, Request, read_line},
};
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::{Solution, Verdict, Work};
use zpu_support::bucket::Bucket;

use super::{
    answers::Answer,
    payout,
    source::{
        Event, Offer, ShareResult, ShareTerms, Source, SourceError, Strictness, known_profile,
    },
};
use crate::{key::address::check_payee_on, output::printable};

// The ids of the requests that open a connection. Shares take the ids after them. A node of release
// 0.2.0 refuses the first, which does no harm.
const IDENTIFY: u64 = 0;
const SUBSCRIBE: u64 = 1;
const AUTHORIZE: u64 = 2;
/// The rig sends half of what a node takes. It finds more only until the node raises the difficulty.
const SHARES_PER_SECOND: u32 = 10;
const BURST: u32 = 100;
const MAX_UNANSWERED: usize = 1024;
/// A share that has had no answer for this long is lost.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Stratum {
    /// Its number among the nodes.
    pub(super) node: usize,
    pub(super) url: String,
    pub(super) address: String,
    pub(super) trust: Option<Trust>,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) session: String,
    /// The address in `user`, if it has one.
    pub(super) payee: Option<Address>,
    pub(super) allows_unchecked_work: bool,
    pub(super) timeout: Duration,
    pub(super) events: Sender<Event>,
    pub(super) open: Mutex<Option<Connection>>,
}

/// The present connection.
pub(super) struct Connection {
    channel: Arc<Channel>,
    last_id: u64,
    unanswered: BTreeMap<u64, Sent>,
    allowance: Bucket,
}

struct Sent {
    device: usize,
    job: String,
    at: Instant,
    /// Where the caller waits for the verdict, if the share is a winner.
    verdict: Option<Sender<Verdict>>,
}

impl Stratum {
    fn unreachable_error(&self, error: &io::Error) -> SourceError {
        let cause = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                "it is silent, or has not caught up with its network".into()
            }
            _ => explain_tls(error).unwrap_or_else(|| error.to_string()),
        };
        SourceError::Transient(format!("cannot reach a node at {}: {cause}", self.url))
    }

    fn note(&self, answer: Answer) {
        self.events.send(Event::Answer { node: self.node, answer }).ok();
    }

    /// Counts the shares that the node has left unanswered for too long.
    fn give_up_old_shares(&self) {
        let mut open = self.open.lock();
        let Some(open) = &mut *open else { return };
        while let Some(oldest) = open.unanswered.first_entry()
            && oldest.get().at.elapsed() >= ANSWER_TIMEOUT
        {
            oldest.remove();
            self.note(Answer::Lost("it gave no answer".into()));
        }
    }

    /// The server has sent something that is not ZPU's Stratum.
    fn foreign(&self, cause: impl Display) -> SourceError {
        SourceError::Transient(format!(
            "{} does not answer like a ZPU node's Stratum: {cause}",
            self.url
        ))
    }

    /// Sends the requests that open a connection.
    fn greet(&self, channel: &Channel) -> Result<(), SourceError> {
        let agent = concat!("zpu-cli/", env!("CARGO_PKG_VERSION")).into();
        let user = self.user.clone();
        let password = self.password.clone();
        let greeting = Request::Subscribe { agent }.encode(SUBSCRIBE)
            + &Request::Identify { session: self.session.clone() }.encode(IDENTIFY)
            + &Request::Authorize { user, password }.encode(AUTHORIZE);
        channel.send(&greeting).map_err(|error| self.unreachable_error(&error))
    }

    /// Greets the server, and handles its messages until it fails or nobody takes the offers.
    fn read_messages(
        &self,
        channel: &Channel,
        offer: &dyn Fn(Offer) -> bool,
    ) -> Result<(), SourceError> {
        self.greet(channel)?;
        let mut lines = BufReader::new(channel);
        let mut prefix = None;
        let mut target = None;
        loop {
            let line = read_line(&mut lines).map_err(|error| self.unreachable_error(&error))?;
            match Message::decode(&line).map_err(|fault| self.foreign(fault))? {
                Some(Message::Reply { id, outcome }) => match (id.as_u64(), outcome) {
                    (Some(SUBSCRIBE), Ok(result)) => {
                        prefix =
                            result[1].as_str().and_then(|hex| u16::from_str_radix(hex, 16).ok());
                    }
                    (Some(SUBSCRIBE | AUTHORIZE), Err(fault)) => {
                        let advice = "see --address and --stratum-password-file";
                        let error = anyhow!("{} refuses this rig: {fault}; {advice}", self.url);
                        return Err(SourceError::Permanent(error));
                    }
                    (None, Err(fault)) => {
                        let reason = format!("{} has dropped this rig: {fault}", self.url);
                        return Err(SourceError::Transient(reason));
                    }
                    (id, outcome) => self.on_share_reply(id, outcome.map(drop)),
                },
                Some(Message::SetTarget { target: next }) => target = Some(next),
                Some(Message::Block { job, hash, amount }) => self.on_block(&job, hash, amount),
                Some(Message::NoWork { reason }) => {
                    let error = SourceError::NoWork(reason);
                    if self.events.send(Event::Failure { node: self.node, error }).is_err() {
                        return Ok(());
                    }
                }
                Some(Message::Notify { job, epoch_seed, challenge, about, .. }) => {
                    self.give_up_old_shares();
                    let work = Work {
                        id: 0,
                        height: about.height,
                        parent: about.parent.0,
                        profile: known_profile(about.profile.id)?,
                        epoch_seed: epoch_seed.0,
                        next_epoch_seed: about.next_epoch_seed.map(|seed| seed.0),
                        challenge: challenge.0,
                        target: about.block_target.0,
                    };
                    let (Some(nonce_prefix), Some(target)) = (prefix, target) else {
                        return Err(self.foreign("it gave no prefix or target"));
                    };
                    let shares = ShareTerms { nonce_prefix, target };
                    if !offer(self.checked_offer(job, work, &about, shares)?) {
                        return Ok(());
                    }
                }
                _ => {}
            }
        }
    }

    /// The offer of a job, unless the job pays somebody else.
    fn checked_offer(
        &self,
        job: String,
        work: Work,
        about: &About,
        shares: ShareTerms,
    ) -> Result<Offer, SourceError> {
        let pays = self.check_payout(about, &work).map_err(SourceError::Permanent)?;
        Ok(Offer {
            work,
            job,
            pays,
            reward: about.reward,
            genesis: about.genesis,
            total_work: about.total_work,
            strictness: Strictness {
                final_height: about.final_height,
                exclusions: about.exclusions,
            },
            shares: Some(shares),
        })
    }

    /// Whom a job pays, if it shows that.
    fn check_payout(&self, about: &About, work: &Work) -> anyhow::Result<Option<Address>> {
        let mut pays = None;
        if about.header_without_nonce.is_empty() {
            // A 0.2.0 node sends no header, but neither would a proxy that has swapped the address.
            ensure!(
                self.payee.is_none() || self.allows_unchecked_work,
                "the jobs of {} do not show whom they pay. Upgrade that node, or give its API as \
                 --node; or, if you trust it and the way to it, pass --allow-unchecked-work",
                self.url
            );
        } else {
            pays = Some(payout::check(&about.header_without_nonce, work, self.payee)?);
        }
        if let Some(payee) = pays.or(self.payee) {
            check_payee_on(&about.genesis, &payee)?;
        }
        Ok(pays)
    }

    /// A node says that a winner is a block before it answers the share.
    fn on_block(&self, job: &str, hash: Hash, amount: Option<u64>) {
        self.events.send(Event::Earned { hash, amount }).ok();
        self.note(Answer::AcceptedBlock);
        let mut open = self.open.lock();
        let sent = open.iter_mut().flat_map(|open| open.unanswered.values_mut());
        if let Some(verdict) =
            sent.filter(|sent| sent.job == job).find_map(|sent| sent.verdict.take())
        {
            verdict.send(Verdict::Accepted { block_hash: hash.0 }).ok();
        }
    }

    /// Counts the node's answer to a share. A winner whose caller still waits has made no block.
    fn on_share_reply(&self, id: Option<u64>, outcome: Result<(), Fault>) {
        let sent = self.open.lock().as_mut().and_then(|open| open.unanswered.remove(&id?));
        let Some(Sent { device, verdict: waiting, .. }) = sent else { return };
        let (result, verdict) = match outcome {
            Ok(()) => {
                self.note(Answer::AcceptedShare);
                (ShareResult::Valid, Verdict::Stale)
            }
            Err(fault) if fault.code == Fault::STALE => {
                self.note(Answer::Lost(fault.message));
                (ShareResult::Stale, Verdict::Stale)
            }
            Err(fault) => {
                let reason = printable(&fault.message);
                tracing::warn!("{} refused a share: {reason}", self.url);
                self.note(match waiting {
                    Some(_) => Answer::RefusedBlock(reason.clone()),
                    None => Answer::RefusedShare(reason.clone()),
                });
                (ShareResult::Invalid, Verdict::Rejected { reason })
            }
        };
        self.events.send(Event::Share { device, result }).ok();
        if let Some(waiting) = waiting {
            waiting.send(verdict).ok();
        }
    }

    /// Sends a share. Above the rate limit an ordinary share is dropped, and a winner waits.
    fn send(&self, job: &str, solution: Solution, verdict: Option<Sender<Verdict>>) {
        let mut guard = self.open.lock();
        let Some(open) = &mut *guard else { return };
        // On an easy chain winners come as fast as shares, and they wait their turn.
        while !open.allowance.take(1, Instant::now()) {
            if verdict.is_none() {
                return;
            }
            std::thread::sleep(Duration::from_secs(1) / SHARES_PER_SECOND);
        }
        open.last_id += 1;
        if open.unanswered.len() >= MAX_UNANSWERED {
            open.unanswered.pop_first();
        }
        let Solution { nonce, digest, device, .. } = solution;
        let sent = Sent { device, job: job.into(), at: Instant::now(), verdict };
        open.unanswered.insert(open.last_id, sent);
        let user = self.user.clone();
        let job = job.into();
        let digest = Some(Hash(digest));
        let line = Request::Submit { user, job, nonce, digest }.encode(open.last_id);
        let channel = open.channel.clone();
        drop(guard);
        // If this fails, so does the thread that reads the connection, which reports it.
        channel.send(&line).ok();
    }
}

impl Source for Stratum {
    fn follow(&self, offer: &dyn Fn(Offer) -> bool) -> Result<(), SourceError> {
        let channel = Channel::open(&self.address, self.trust.as_ref(), self.timeout);
        let channel = Arc::new(channel.map_err(|error| self.unreachable_error(&error))?);
        *self.open.lock() = Some(Connection {
            channel: channel.clone(),
            last_id: AUTHORIZE,
            unanswered: BTreeMap::new(),
            allowance: Bucket::full(BURST, SHARES_PER_SECOND, Instant::now()),
        });
        let ending = self.read_messages(&channel, offer);
        let closed = self.open.lock().take();
        // However many there are, one broken connection is one failure.
        if closed.is_some_and(|open| !open.unanswered.is_empty()) {
            self.note(Answer::Lost("the connection ended before the answer".into()));
        }
        ending
    }

    fn submit(&self, job: &str, solution: Solution) -> Verdict {
        let (verdict, answer) = mpsc::channel();
        self.send(job, solution, Some(verdict));
        let unanswered = Verdict::Rejected { reason: format!("{} did not answer", self.url) };
        answer.recv_timeout(self.timeout).unwrap_or(unanswered)
    }

    fn share(&self, job: &str, solution: Solution) {
        self.send(job, solution, None);
    }
}
