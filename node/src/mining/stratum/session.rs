//! The Stratum protocol for one rig: its requests, its jobs and its shares. A step that returns an
//! error ends the connection.

use std::{
    collections::{HashSet, VecDeque},
    net::IpAddr,
    sync::Arc,
};

use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use zpu_api::{
    RigProtocol,
    stratum::{FREE_BITS, Fault, MAX_NAME, Message, PROTOCOL, Request, check_name},
};
use zpu_consensus::{Address, ChainSpec, Hash, amount, target};

use super::{
    difficulty::Difficulty,
    rounds::RigWork,
    server::Server,
    verifier::{Share, Verdict},
};
use crate::{
    clock,
    mining::{
        farm::{Arrival, Effort, Rig, RigId},
        templates::LIFETIME_MS,
    },
};

/// A rig is dropped if over a tenth of its shares are bad, and at least this many.
const LEAST_BAD_SHARES: u64 = 10;
/// Both counts are halved at this many, so that a good past does not cover for a card gone bad.
const JUDGED_SHARES: u64 = 1000;

pub(super) struct Session<'a> {
    server: &'a Server,
    from: IpAddr,
    prefix: u16,
    is_subscribed: bool,
    /// What `mining.identify` gave. Only a rig that sent it is told more than release 0.2.0 tells.
    session: Option<String>,
    /// The user as it was given, and whom that names.
    rig: Option<(String, RigId)>,
    difficulty: Difficulty,
    /// The jobs for which shares are still taken, oldest first.
    jobs: VecDeque<Job>,
    last_job: u64,
    /// The challenge and the nonce of each share that has come for those jobs.
    seen: HashSet<([u8; 32], u64)>,
    shares: u64,
    bad_shares: u64,
    /// Lines to send.
    pub(super) outbox: String,
}

struct Job {
    id: String,
    rig_work: Arc<RigWork>,
    difficulty: u64,
    sent_ms: u64,
}

/// A share that waits for its verdict.
pub(super) struct PendingShare {
    id: Value,
    job: String,
    pub(super) share: Share,
}

impl<'a> Session<'a> {
    pub(super) fn new(server: &'a Server, from: IpAddr, prefix: u16) -> Self {
        Self {
            server,
            from,
            prefix,
            is_subscribed: false,
            session: None,
            rig: None,
            difficulty: Difficulty::new(clock::now().steady_ms),
            jobs: VecDeque::new(),
            last_job: 0,
            seen: HashSet::new(),
            shares: 0,
            bad_shares: 0,
            outbox: String::new(),
        }
    }

    pub(super) fn is_authorized(&self) -> bool {
        self.rig.is_some()
    }

    pub(super) fn log_drop(&self, fault: &Fault) {
        match &self.rig {
            Some((_, rig)) => {
                tracing::warn!(from = %self.from, "dropped the rig {:?}: {fault}", rig.label())
            }
            None => tracing::debug!(from = %self.from, "dropped a Stratum connection: {fault}"),
        }
    }

    fn reply(&mut self, id: Value, outcome: Result<Value, Fault>) {
        self.outbox += &Message::Reply { id, outcome }.encode();
    }

    fn record(&self, change: impl FnOnce(&mut Rig)) {
        if let Some((_, id)) = &self.rig {
            change(self.server.farm.lock().rig(id, clock::unix_ms()));
        }
    }

    /// Answers a request, or gives the share that must be verified first.
    pub(super) fn handle(
        &mut self,
        id: Value,
        request: Result<Request, Fault>,
    ) -> Result<Option<PendingShare>, Fault> {
        match request {
            Ok(Request::Subscribe { .. }) => {
                self.is_subscribed = true;
                let session = fastrand::u64(..);
                let prefix = format!("{:04x}", self.prefix);
                let subscription = ["mining.notify", &format!("{session:016x}"), PROTOCOL];
                self.reply(id, Ok(json!([subscription, prefix])));
            }
            Ok(_) if !self.is_subscribed => {
                self.reply(id, Err(Fault::new(Fault::UNSUBSCRIBED, "send mining.subscribe first")));
            }
            Ok(Request::Identify { session }) => {
                self.session = Some(session);
                self.reply(id, Ok(true.into()));
            }
            Ok(Request::Authorize { user, password }) => {
                if !self.knows_password(&password) {
                    let fault = Fault::new(Fault::UNAUTHORIZED, "the password is missing or wrong");
                    self.reply(id, Err(fault.clone()));
                    return Err(fault);
                }
                let outcome = self.authorize(user).map(|()| true.into());
                self.reply(id, outcome);
                self.send_job()?;
            }
            Ok(Request::Submit { user, job, nonce, digest }) => {
                return match self.admit(&user, &job, nonce, digest) {
                    Ok(share) => Ok(Some(PendingShare { id, job, share })),
                    Err(fault) => self.refuse(id, fault).map(|()| None),
                };
            }
            Err(fault) => self.reply(id, Err(fault)),
        }
        Ok(None)
    }

    fn knows_password(&self, given: &str) -> bool {
        let password = self.server.config.password.as_ref();
        password.is_none_or(|password| password.as_bytes().ct_eq(given.as_bytes()).into())
    }

    fn authorize(&mut self, user: String) -> Result<(), Fault> {
        if let Some((earlier, _)) = &self.rig {
            let second = Fault::new(Fault::UNAUTHORIZED, "a connection serves one rig");
            return if *earlier == user { Ok(()) } else { Err(second) };
        }
        let server = self.server;
        let (address, name) = read_user(&user, server.config.coinbase, server.chain.params())?;
        let arrival = Arrival {
            name,
            address,
            session: self.session.clone(),
            protocol: RigProtocol::Stratum,
            from: Some(self.from),
        };
        let interval_ms = server.share_interval_ms();
        let now = clock::now();
        // Under one lock, or two clones that connect at once would get one record.
        let mut farm = server.farm.lock();
        let rig = farm.admit(&arrival, now.unix_ms);
        farm.rig(&rig, now.unix_ms).connect(interval_ms, now.unix_ms);
        drop(farm);
        tracing::info!(from = %self.from, pays = %address, "the rig {:?} has connected", rig.label());
        self.rig = Some((user, rig));
        self.difficulty = Difficulty::new(now.steady_ms);
        Ok(())
    }

    /// Sends an authorized rig the present round's job, or the reason why there is none.
    pub(super) fn send_job(&mut self) -> Result<(), Fault> {
        let Some((_, rig)) = &self.rig else { return Ok(()) };
        let round = self.server.rounds.borrow().clone();
        let Some(round) = round else {
            if self.session.is_some()
                && let Some(reason) = self.server.source.no_work()
            {
                self.outbox += &Message::NoWork { reason: reason.into() }.encode();
            }
            return Ok(());
        };
        let now_ms = clock::now().steady_ms;
        let rig_work = round.work_for(&self.server.source, rig.address());
        let rig_work = rig_work.map_err(|error| Fault::new(Fault::OTHER, error))?;
        self.difficulty.review(self.server.share_interval_ms(), now_ms);
        let difficulty = self.difficulty.value().min(rig_work.work.header.difficulty);

        let last = self.jobs.back();
        if last.is_none_or(|last| last.difficulty != difficulty) {
            self.outbox += &Message::SetTarget { target: Hash(target(difficulty)) }.encode();
        }
        let clean = last.is_none_or(|last| last.rig_work.parent() != rig_work.parent());
        while let Some(old) =
            self.jobs.pop_front_if(|job| clean || now_ms - job.sent_ms > LIFETIME_MS)
        {
            let challenge = old.rig_work.challenge;
            let next = self.jobs.front().map_or(&rig_work, |next| &next.rig_work);
            if next.challenge != challenge {
                self.seen.retain(|(other, _)| *other != challenge);
            }
        }
        self.last_job += 1;
        let job = format!("{:x}", self.last_job);
        let notice = Message::Notify {
            job: job.clone(),
            epoch_seed: Hash(rig_work.work.epoch_seed),
            challenge: Hash(rig_work.challenge),
            clean,
            about: round.about(&self.server.source, &rig_work.work).into(),
        };
        self.outbox += &notice.encode();
        self.jobs.push_back(Job { id: job, rig_work, difficulty, sent_ms: now_ms });
        Ok(())
    }

    /// Runs those of a share's checks that need no proof of work.
    fn admit(
        &mut self,
        user: &str,
        job: &str,
        nonce: u64,
        digest: Option<Hash>,
    ) -> Result<Share, Fault> {
        let Some((_, rig)) = self.rig.as_ref().filter(|(authorized, _)| authorized == user) else {
            return Err(Fault::new(Fault::UNAUTHORIZED, "this user is not authorized here"));
        };
        let tip = self.server.source.tip_hash();
        let job = self.jobs.iter().rfind(|known| known.id == job).filter(|job| {
            job.rig_work.parent() == tip && clock::now().steady_ms - job.sent_ms <= LIFETIME_MS
        });
        let job = job.ok_or_else(|| Fault::new(Fault::STALE, "the job is stale or unknown"))?;
        if nonce >> FREE_BITS != u64::from(self.prefix) {
            let message = format!("the nonce does not start with the prefix {:04x}", self.prefix);
            return Err(Fault::new(Fault::OTHER, message));
        }
        if !self.seen.insert((job.rig_work.challenge, nonce)) {
            return Err(Fault::new(Fault::DUPLICATE, "this share has come before"));
        }
        let rig_work = job.rig_work.clone();
        let difficulty = job.difficulty;
        let farm = self.server.farm.clone();
        Ok(Share { rig_work, nonce, difficulty, digest, from: self.from, rig: rig.clone(), farm })
    }

    fn refuse(&mut self, id: Value, fault: Fault) -> Result<(), Fault> {
        let code = fault.code;
        self.reply(id, Err(fault));
        if code == Fault::STALE {
            self.record(|rig| rig.stale += 1);
            return Ok(());
        }
        self.record(|rig| rig.invalid += 1);
        self.bad_shares += 1;
        self.count_share();
        if self.bad_shares >= LEAST_BAD_SHARES && self.bad_shares * 10 > self.shares {
            return Err(Fault::new(Fault::OTHER, "over a tenth of its shares are bad"));
        }
        Ok(())
    }

    /// Counts a share, good or bad, among those that the rig is judged by.
    fn count_share(&mut self) {
        self.shares += 1;
        if self.shares >= JUDGED_SHARES {
            self.shares /= 2;
            self.bad_shares /= 2;
        }
    }

    /// Answers a share whose verdict has come, and counts it.
    pub(super) fn conclude(
        &mut self,
        pending: PendingShare,
        verdict: Verdict,
    ) -> Result<(), Fault> {
        let PendingShare { id, job, share } = pending;
        let server = self.server;
        let now = clock::now();
        match verdict {
            Verdict::Valid => {}
            Verdict::Block(paid) => {
                let name = share.rig.label();
                tracing::info!(
                    height = paid.height,
                    hash = %paid.hash,
                    "the rig {name:?} found a block, and earned {} ZPU",
                    amount::format(paid.amount)
                );
                let amount = self.session.as_ref().map(|_| paid.amount);
                self.outbox += &Message::Block { job, hash: paid.hash, amount }.encode();
            }
            Verdict::Late => {
                return self.refuse(id, Fault::new(Fault::STALE, "another block came first"));
            }
            Verdict::TooWeak => {
                return self
                    .refuse(id, Fault::new(Fault::TOO_WEAK, "the digest misses the target"));
            }
            Verdict::Failed(error) => {
                self.reply(id, Err(Fault::new(Fault::OTHER, error)));
                return Ok(());
            }
        }
        self.reply(id, Ok(true.into()));
        self.count_share();
        let interval_ms = self.server.share_interval_ms();
        self.record(|rig| rig.count_share(share.difficulty, interval_ms, now.unix_ms));
        let block_difficulty = share.rig_work.work.header.difficulty;
        let effort = Effort { attempts: share.difficulty, block_difficulty };
        server.farm.lock().count_effort(effort, now.unix_ms);
        if self.difficulty.count(share.difficulty, interval_ms, now.steady_ms) {
            self.send_job()?;
        }
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.record(|rig| rig.disconnect(clock::unix_ms()));
    }
}

/// Reads `ADDRESS.rig`, `ADDRESS`, `.rig` or `rig`. A mistyped address must not pay `coinbase`.
fn read_user(
    user: &str,
    coinbase: Option<Address>,
    spec: &ChainSpec,
) -> Result<(Address, String), Fault> {
    let refuse = |message: String| Fault::new(Fault::UNAUTHORIZED, message);
    let user = user.trim();
    let is_name = user.len() <= MAX_NAME && !resembles_an_address(user);
    let (address, name) = match user.split_once('.') {
        Some(both) => both,
        None if is_name => ("", user),
        None => (user, ""),
    };
    let address = match address {
        "" => coinbase.ok_or_else(|| {
            refuse("nobody would be paid: give an address, as the node has no --coinbase".into())
        })?,
        text => {
            text.parse().map_err(|error| refuse(format!("the user is ADDRESS.rig: {error}")))?
        }
    };
    zpu_genesis::check_payee(spec, &address).map_err(|error| refuse(error.to_string()))?;
    check_name(name)?;
    Ok((address, name.into()))
}

/// Whether it is a damaged address, or one of another chain: the shortest have 26 characters.
fn resembles_an_address(user: &str) -> bool {
    let mut runs = user.split(|c: char| !c.is_ascii_alphanumeric());
    user.to_ascii_lowercase().contains("tzpu1") || runs.any(|run| run.len() >= 26)
}
