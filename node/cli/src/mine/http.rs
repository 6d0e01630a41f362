//! Work from a node's API, and solutions back to it.

use std::{
    sync::{
        atomic::{AtomicBool, AtomicU64, Ordering},
        mpsc::Sender,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use zpu_api::{Client, ClientError, ErrorCode, RigReport, Submission, SubmissionReply};
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::{Solution, Verdict, Work};

use super::{
    answers::Answer,
    payout,
    source::{Event, Offer, Source, SourceError, Strictness, known_profile},
};
use crate::{key::address::check_payee, output::printable};

/// A node holds a request until it has new work. If one answers at once with the same work, the rig
/// pauses this long before it asks again.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Http {
    /// Its number among the nodes.
    pub(super) node: usize,
    pub(super) client: Client,
    pub(super) address: Option<Address>,
    pub(super) has_answered: AtomicBool,
    /// Gets the height and hash of each accepted block.
    pub(super) found: Sender<(u64, Hash)>,
    pub(super) events: Sender<Event>,
    pub(super) rig: String,
    pub(super) session: String,
    pub(super) started: Instant,
    /// The attempts that the node has not been told of.
    pub(super) attempts: AtomicU64,
}

impl Http {
    /// Whether waiting may help with this error.
    fn classify(&self, error: ClientError) -> SourceError {
        let is_transient = match &error {
            ClientError::Unreachable { .. } => true,
            // If a node has answered at this URL before, a proxy on the way is being changed.
            ClientError::Foreign { .. } => self.has_answered.load(Ordering::Relaxed),
            ClientError::Refused(refusal) => match refusal.code {
                ErrorCode::NotSynced => return SourceError::NoWork(error.to_string()),
                ErrorCode::Unauthorized | ErrorCode::BadRequest | ErrorCode::NotFound => false,
                _ => true,
            },
        };
        if is_transient {
            SourceError::Transient(error.to_string())
        } else {
            SourceError::Permanent(error.into())
        }
    }

    /// What the next request tells the node of this rig.
    fn report(&self) -> RigReport {
        RigReport {
            name: self.rig.clone(),
            session: self.session.clone(),
            uptime_ms: self.started.elapsed().as_millis() as u64,
            attempts: self.attempts.swap(0, Ordering::Relaxed),
        }
    }

    fn note(&self, answer: Answer) {
        self.events.send(Event::Answer { node: self.node, answer }).ok();
    }
}

impl Source for Http {
    fn follow(&self, offer: &dyn Fn(Offer) -> bool) -> Result<(), SourceError> {
        let ask_status = || self.client.status().map_err(|error| self.classify(error));
        let mut status = ask_status()?;
        let payee = self.address.or(status.coinbase).context(
            "nobody would be paid, as the node has no --coinbase: pass --address, which `zpu-cli wallet new FILE` gives",
        );
        let payee = payee.map_err(SourceError::Permanent)?;
        check_payee(&self.client, &payee).map_err(|error| match error.downcast() {
            Ok(error) => self.classify(error),
            Err(error) => SourceError::Permanent(error),
        })?;
        if !self.has_answered.swap(true, Ordering::Relaxed) {
            let url = self.client.url();
            let chain = printable(&status.chain);
            tracing::info!("connected to {url}, on {chain}");
        }
        let mut last: Option<zpu_api::Work> = None;
        loop {
            let after = last.as_ref().map(|work| work.work_id.as_str());
            let given = self.client.work_for_rig(&payee, after, &self.report());
            let given = given.map_err(|error| self.classify(error))?;
            if last.as_ref() == Some(&given) {
                thread::sleep(PAUSE);
                continue;
            }
            last = Some(given.clone());
            // No profile has the id 0, so work of another API version asks for an upgrade.
            let profile_id = if given.api_version == 1 { given.version } else { 0 };
            let work = Work {
                id: 0,
                height: given.height,
                parent: given.parent.0,
                profile: known_profile(profile_id)?,
                epoch_seed: given.epoch_seed.0,
                next_epoch_seed: given.next_epoch_seed.map(|seed| seed.0),
                challenge: given.challenge.0,
                target: given.target.0,
            };
            payout::check(&given.header_without_nonce, &work, Some(payee))
                .map_err(SourceError::Permanent)?;
            let is_wanted = offer(Offer {
                work,
                job: given.work_id,
                pays: Some(payee),
                reward: given.reward,
                genesis: status.genesis_hash,
                total_work: status.total_work,
                strictness: Strictness {
                    final_height: status.final_height,
                    exclusions: status.exclusions,
                },
                shares: None,
            });
            if !is_wanted {
                return Ok(());
            }
            // The status is renewed only after the offer, so that new work never waits for it.
            if status.best_hash != given.parent {
                status = ask_status()?;
            }
        }
    }

    fn submit(&self, job: &str, solution: Solution) -> Verdict {
        let submission = Submission { work_id: job.into(), nonce: solution.nonce };
        // A block is worth a second try: the first may have met a connection that had just closed.
        let send = || self.client.submit_for_rig(&submission, &self.report());
        let reply = match send().or_else(|_| send()) {
            Ok(reply) => reply,
            Err(error) => {
                let reason = printable(&error.to_string());
                self.note(match error {
                    ClientError::Unreachable { .. } => Answer::Lost(reason.clone()),
                    _ => Answer::RefusedBlock(reason.clone()),
                });
                return verdict_on_failure(reason);
            }
        };
        if let SubmissionReply { accepted: true, block_hash: Some(hash), amount, .. } = reply {
            self.found.send((solution.height, hash)).ok();
            self.events.send(Event::Earned { hash, amount }).ok();
            self.note(Answer::AcceptedBlock);
            return Verdict::Accepted { block_hash: hash.0 };
        }
        let reason = printable(reply.error.as_deref().unwrap_or("the node gave no reason"));
        // A node that is stopping answers `not_synced`.
        if reason.starts_with("stale") || reason.starts_with("not_synced") {
            self.note(Answer::Lost(reason.clone()));
        } else {
            self.note(Answer::RefusedBlock(reason.clone()));
        }
        verdict_on_failure(reason)
    }

    fn count_attempts(&self, attempts: u64) {
        self.attempts.fetch_add(attempts, Ordering::Relaxed);
    }
}

fn verdict_on_failure(reason: String) -> Verdict {
    if reason.starts_with("stale") { Verdict::Stale } else { Verdict::Rejected { reason } }
}
