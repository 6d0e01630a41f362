//! The rig's nodes: it keeps their offers, and gives the worker pool the work of the chosen one.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use anyhow::{Error, Result, anyhow};
use parking_lot::Mutex;
use zpu_api::{ClientError, ErrorCode};
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::{Pool, Shares, Work};

use super::{
    answers::Answer,
    audit,
    choice::{Choice, Health},
    http::Http,
    payout,
    plan::Plan,
    source::{Event, Offer, ShareTerms, Source, SourceError, keep_following, spawn},
    stratum::Stratum,
    submitter::Submitter,
};
use crate::{access::Endpoint, output::printable};

/// How long a node may take to answer. With a spare, it must not hold up winners for long.
const TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUT_WITH_SPARE: Duration = Duration::from_secs(5);
const REMEMBERED_BLOCKS: usize = 4096;

/// One of the rig's nodes.
struct Upstream {
    url: String,
    source: Arc<dyn Source>,
    offer: Option<Box<Offer>>,
    error: Option<SourceError>,
    /// As it was last logged.
    health: Health,
    orphans: HashSet<Hash>,
}

pub(super) struct Nodes {
    nodes: Vec<Upstream>,
    choice: Choice,
    submitter: Arc<Submitter>,
    /// The parent of the work at each height. Stratum tells no more of the best chain.
    parents: BTreeMap<u64, [u8; 32]>,
    /// The rig's own `--address`.
    address: Option<Address>,
    /// The latest line that said who is paid.
    payout_notice: String,
    /// The attempts that have been counted for one node or another.
    counted_attempts: u64,
}

impl Nodes {
    /// Starts a thread for each.
    pub(super) fn start(
        plan: &Plan,
        submitter: Arc<Submitter>,
        events: &Sender<Event>,
    ) -> Result<Self> {
        let start = |(index, endpoint): (usize, &Endpoint)| {
            let source = source(index, endpoint, plan, events)?;
            let followed = source.clone();
            let events = events.clone();
            spawn("work", move || keep_following(index, &followed, &events))?;
            Ok(Upstream {
                url: endpoint.url(),
                source,
                offer: None,
                error: None,
                health: Health::Connecting,
                orphans: HashSet::new(),
            })
        };
        let nodes: Vec<_> = plan.nodes.iter().enumerate().map(start).collect::<Result<_>>()?;
        let choice = Choice::new(nodes.len(), Instant::now());
        Ok(Self {
            nodes,
            choice,
            submitter,
            parents: BTreeMap::new(),
            address: plan.address,
            payout_notice: String::new(),
            counted_attempts: 0,
        })
    }

    pub(super) fn offered(&mut self, index: usize, offer: Box<Offer>, pool: &Pool) {
        self.choice.set_strictness(index, offer.strictness);
        self.choice.offered(index, offer.genesis, offer.total_work, Instant::now());
        self.nodes[index].offer = Some(offer);
        self.nodes[index].error = None;
        let has_switched = self.choose(pool);
        if !has_switched && self.choice.current == Some(index) {
            self.assign(pool);
        }
    }

    pub(super) fn failed(&mut self, index: usize, error: SourceError) {
        let health = match error {
            SourceError::Transient(_) => Health::Down,
            SourceError::NoWork(_) => Health::NoWork,
            SourceError::Permanent(_) => Health::Refused,
        };
        self.choice.failed(index, health);
        self.nodes[index].error = Some(error);
    }

    pub(super) fn answered(&mut self, index: usize, answer: Answer) {
        self.choice.answered(index, answer, Instant::now());
    }

    /// Counts the attempts since the last call for the node that is mined on.
    pub(super) fn count_attempts(&mut self, total: u64) {
        if let Some(index) = self.choice.current {
            self.nodes[index].source.count_attempts(total.saturating_sub(self.counted_attempts));
        }
        self.counted_attempts = total;
    }

    pub(super) fn audited(&mut self, index: usize, orphans: HashSet<Hash>) {
        self.nodes[index].orphans = orphans;
    }

    /// Whether one of our blocks is on the best chain, as far as the nodes have told.
    pub(super) fn is_on_best_chain(&self, height: u64, hash: &[u8; 32]) -> bool {
        let is_replaced = self.parents.get(&(height + 1)).is_some_and(|parent| parent != hash);
        !is_replaced && self.nodes.iter().all(|node| !node.orphans.contains(&Hash(*hash)))
    }

    /// Moves the pool to another node if it is time to, and says whether it did.
    pub(super) fn choose(&mut self, pool: &Pool) -> bool {
        let before = self.choice.current;
        let now = Instant::now();
        self.choice.choose(now);
        for index in 0..self.nodes.len() {
            let health = self.choice.health(index, now);
            let is_new = self.nodes[index].health != health;
            self.nodes[index].health = health;
            // A rig that waits for its only node logs the reason anyway.
            let is_untold = self.nodes.len() > 1 || self.choice.current.is_some();
            if is_new && health != Health::Good && is_untold {
                tracing::warn!("{}", self.describe_problem(index));
            }
        }
        if self.choice.current == before {
            return false;
        }
        // What is under way has the other node's prefix, and could go nowhere.
        pool.set_work(None);
        if let Some((url, offer)) = self.current() {
            tracing::info!("mining on height {} for {url}", offer.work.height);
            self.assign(pool);
        }
        true
    }

    /// Gives the worker pool the latest offer of the node that is mined on.
    fn assign(&mut self, pool: &Pool) {
        let Some(node) = self.choice.current.map(|index| &self.nodes[index]) else { return };
        let Some(Offer { work, job, pays, shares, .. }) = node.offer.as_deref().cloned() else {
            return;
        };
        let notice = payout::describe(pays, self.address, &node.url);
        if notice != self.payout_notice {
            match (pays, self.address) {
                (Some(_), Some(_)) => tracing::info!("{notice}"),
                _ => tracing::warn!("{notice}"),
            }
            self.payout_notice = notice;
        }
        let work = Work { id: self.submitter.register(node.source.clone(), job.clone()), ..work };
        let Some(ShareTerms { nonce_prefix, target }) = shares else {
            pool.set_work(Some(work));
            return;
        };
        // What was known of this height and above belongs to a branch that the node has left.
        self.parents.split_off(&work.height);
        self.parents.insert(work.height, work.parent);
        if self.parents.len() > REMEMBERED_BLOCKS {
            self.parents.pop_first();
        }
        let source = node.source.clone();
        let report = move |solution| source.share(&job, solution);
        pool.set_work_with(work, Shares::new(nonce_prefix, target.0, report));
    }

    /// The URL and the offer that are being mined.
    pub(super) fn current(&self) -> Option<(&str, &Offer)> {
        let node = &self.nodes[self.choice.current?];
        Some((&node.url, node.offer.as_ref()?))
    }

    pub(super) fn healths(&self) -> impl Iterator<Item = (&str, Health)> {
        self.nodes.iter().map(|node| (&*node.url, node.health))
    }

    fn describe_problem(&self, index: usize) -> String {
        let Upstream { url, error, health, .. } = &self.nodes[index];
        printable(&match error {
            Some(SourceError::Transient(reason)) if reason.contains(url) => reason.clone(),
            Some(SourceError::Transient(reason)) => format!("{url}: {reason}"),
            // `--api-token-file` is only for the first node.
            Some(SourceError::Permanent(error)) if index > 0 && lacks_a_token(error) => {
                format!("{url}: {error:#}. Give this node's token with --node-token-file URL=FILE")
            }
            Some(SourceError::Permanent(error)) => format!("{url}: {error:#}"),
            Some(SourceError::NoWork(reason)) => format!("{url} has no work: {reason}"),
            None if *health == Health::Connecting => format!("{url} has not answered yet"),
            None => match (health, self.choice.penalty(index, Instant::now())) {
                (Health::Wasteful(_), Some(penalty)) => {
                    format!("{url} is {}: {}", health.describe(), penalty.reason)
                }
                _ => format!("{url} is {}", health.describe()),
            },
        })
    }

    /// One for each node that wastes what it is sent.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let is_wasteful = |&index: &usize| matches!(self.nodes[index].health, Health::Wasteful(_));
        (0..self.nodes.len()).filter(is_wasteful).map(|index| self.describe_problem(index))
    }

    /// Why there is no work, once the first node has answered or failed.
    pub(super) fn why_waiting(&self) -> Option<String> {
        if self.choice.current.is_some() || self.nodes[0].health == Health::Connecting {
            return None;
        }
        let problems: Vec<_> =
            (0..self.nodes.len()).map(|index| self.describe_problem(index)).collect();
        Some(problems.join("; "))
    }

    /// The reason to give up, if waiting can help with no node.
    pub(super) fn failure(&mut self) -> Option<Error> {
        if !self.choice.is_hopeless(Instant::now()) {
            return None;
        }
        let first = &mut self.nodes[0];
        Some(match first.error.take() {
            Some(SourceError::Permanent(error)) => error,
            _ => anyhow!("{} now serves another chain: start again to mine that one", first.url),
        })
    }
}

fn lacks_a_token(error: &Error) -> bool {
    error.downcast_ref().and_then(ClientError::code) == Some(&ErrorCode::Unauthorized)
}

fn source(
    index: usize,
    endpoint: &Endpoint,
    plan: &Plan,
    events: &Sender<Event>,
) -> Result<Arc<dyn Source>> {
    let timeout = if plan.nodes.len() > 1 { TIMEOUT_WITH_SPARE } else { TIMEOUT };
    let url = endpoint.url();
    let events = events.clone();
    // Cloned machines that start together differ at least in their random keys.
    let session = format!("{:016x}", RandomState::new().hash_one(index));
    Ok(match endpoint.clone() {
        Endpoint::Api(client) => {
            let (found, to_audit) = mpsc::channel();
            let audited = client.clone();
            let audit_events = events.clone();
            spawn("audit", move || audit::run(index, &audited, &to_audit, &audit_events))?;
            Arc::new(Http {
                node: index,
                client: client.with_timeout(timeout),
                address: plan.address,
                has_answered: false.into(),
                found,
                events,
                rig: plan.rig.clone(),
                session,
                started: Instant::now(),
                attempts: 0.into(),
            })
        }
        Endpoint::Stratum { address, trust } => {
            let payee = plan.address.map(|address| address.to_string()).unwrap_or_default();
            Arc::new(Stratum {
                node: index,
                session,
                url,
                address,
                trust,
                user: format!("{payee}.{}", plan.rig),
                password: plan.password.clone(),
                payee: plan.address,
                allows_unchecked_work: plan.allows_unchecked_work,
                timeout,
                events,
                open: Mutex::default(),
            })
        }
    })
}
