//! Jobs from a Stratum server, and shares back to it.

use std::{
    collections::BTreeMap,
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
    conduct::Answer,
    payout,
    source::{Event, Offer, ShareResult, Source, Strictness, Trouble, known_profile},
};
use crate::{key::address::check_payee_on, output::printable};

/// A node of release 0.2.0 refuses this request, which does no harm.
const IDENTIFY: u64 = 0;
const SUBSCRIBE: u64 = 1;
const AUTHORIZE: u64 = 2;
/// Half of what a node takes. More come only until it has raised the difficulty.
const SHARES_PER_SECOND: u32 = 10;
const BURST: u32 = 100;
const MAX_UNANSWERED: usize = 1024;
/// A share that has had no answer for this long is lost.
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);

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
    pub(super) patience: Duration,
    pub(super) events: Sender<Event>,
    pub(super) open: Mutex<Option<Open>>,
}

/// The present connection.
pub(super) struct Open {
    channel: Arc<Channel>,
    last_id: u64,
    unanswered: BTreeMap<u64, Sent>,
    allowance: Bucket,
}

struct Sent {
    device: usize,
    job: String,
    at: Instant,
    /// For a winner.
    verdict: Option<Sender<Verdict>>,
}

impl Stratum {
    fn lost(&self, error: &io::Error) -> Trouble {
        let cause = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                "it is silent, or has not caught up with its network".into()
            }
            _ => explain_tls(error).unwrap_or_else(|| error.to_string()),
        };
        Trouble::Passing(format!("cannot reach a node at {}: {cause}", self.url))
    }

    fn note(&self, answer: Answer) {
        self.events.send(Event::Answer(self.node, answer)).ok();
    }

    /// Counts the shares that the node has left unanswered for too long.
    fn give_up_old_shares(&self) {
        let mut open = self.open.lock();
        let Some(open) = &mut *open else { return };
        while let Some(oldest) = open.unanswered.first_entry()
            && oldest.get().at.elapsed() >= ANSWER_PATIENCE
        {
            oldest.remove();
            self.note(Answer::Lost("it gave no answer".into()));
        }
    }

    fn converse(&self, channel: &Channel, offer: &dyn Fn(Offer) -> bool) -> Result<(), Trouble> {
        let agent = concat!("zpu-cli/", env!("CARGO_PKG_VERSION")).into();
        let user = self.user.clone();
        let password = self.password.clone();
        let greeting = Request::Subscribe { agent }.encode(SUBSCRIBE)
            + &Request::Identify { session: self.session.clone() }.encode(IDENTIFY)
            + &Request::Authorize { user, password }.encode(AUTHORIZE);
        channel.send(&greeting).map_err(|error| self.lost(&error))?;
        let mut lines = BufReader::new(channel);
        let mut prefix = None;
        let mut target = None;
        let foreign = |cause: &dyn std::fmt::Display| {
            Trouble::Passing(format!(
                "{} does not answer like a ZPU node's Stratum: {cause}",
                self.url
            ))
        };
        loop {
            let line = read_line(&mut lines).map_err(|error| self.lost(&error))?;
            match Message::decode(&line).map_err(|fault| foreign(&fault))? {
                Some(Message::Reply { id, outcome }) => match (id.as_u64(), outcome) {
                    (Some(SUBSCRIBE), Ok(result)) => {
                        prefix =
                            result[1].as_str().and_then(|hex| u16::from_str_radix(hex, 16).ok());
                    }
                    (Some(SUBSCRIBE | AUTHORIZE), Err(fault)) => {
                        let advice = "see --address and --stratum-password-file";
                        return Err(Trouble::Lasting(anyhow!(
                            "{} refuses this rig: {fault}; {advice}",
                            self.url
                        )));
                    }
                    (None, Err(fault)) => {
                        return Err(Trouble::Passing(format!(
                            "{} has dropped this rig: {fault}",
                            self.url
                        )));
                    }
                    (id, outcome) => self.conclude(id, outcome.map(drop)),
                },
                Some(Message::SetTarget { target: next }) => target = Some(next),
                Some(Message::Block { job, hash, amount }) => self.announce(&job, hash, amount),
                Some(Message::NoWork { reason }) => {
                    let trouble = Trouble::NoWork(reason);
                    if self.events.send(Event::Trouble(self.node, trouble)).is_err() {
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
                    let shares = prefix
                        .zip(target)
                        .ok_or_else(|| foreign(&"it gave no prefix or target"))?;
                    let pays = self.check_payout(&about, &work).map_err(Trouble::Lasting)?;
                    let About { genesis, total_work, reward, final_height, exclusions, .. } =
                        *about;
                    let strictness = Strictness { final_height, exclusions };
                    let shares = Some(shares);
                    if !offer(Offer {
                        work,
                        job,
                        pays,
                        reward,
                        genesis,
                        total_work,
                        strictness,
                        shares,
                    }) {
                        return Ok(());
                    }
                }
                _ => {}
            }
        }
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
    fn announce(&self, job: &str, hash: Hash, amount: Option<u64>) {
        self.events.send(Event::Earned(hash, amount)).ok();
        self.note(Answer::AcceptedBlock);
        let mut open = self.open.lock();
        let sent = open.iter_mut().flat_map(|open| open.unanswered.values_mut());
        if let Some(verdict) =
            sent.filter(|sent| sent.job == job).find_map(|sent| sent.verdict.take())
        {
            verdict.send(Verdict::Accepted { block_hash: hash.0 }).ok();
        }
    }

    fn conclude(&self, id: Option<u64>, outcome: Result<(), Fault>) {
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
        self.events.send(Event::Share(device, result)).ok();
        if let Some(waiting) = waiting {
            waiting.send(verdict).ok();
        }
    }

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
        // The reader meets the failure too.
        channel.send(&line).ok();
    }
}

impl Source for Stratum {
    fn follow(&self, offer: &dyn Fn(Offer) -> bool) -> Result<(), Trouble> {
        let channel = Channel::open(&self.address, self.trust.as_ref(), self.patience);
        let channel = Arc::new(channel.map_err(|error| self.lost(&error))?);
        *self.open.lock() = Some(Open {
            channel: channel.clone(),
            last_id: AUTHORIZE,
            unanswered: BTreeMap::new(),
            allowance: Bucket::full(BURST, SHARES_PER_SECOND, Instant::now()),
        });
        let ending = self.converse(&channel, offer);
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
        answer.recv_timeout(self.patience).unwrap_or(unanswered)
    }

    fn share(&self, job: &str, solution: Solution) {
        self.send(job, solution, None);
    }
}
