//! Work from a node's API, and solutions back to it.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::Sender,
    },
    thread,
    time::Duration,
};

use anyhow::Context;
use zpu_api::{Client, ClientError, ErrorCode, Submission, SubmissionReply};
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::{Solution, Verdict, Work};

use super::{
    payout,
    source::{Offer, Source, Trouble, known_profile},
};
use crate::{key::address::check_payee, output::printable};

/// Before asking again when the work was the same, in case the node does not wait.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Http {
    pub(super) client: Client,
    pub(super) address: Option<Address>,
    pub(super) has_answered: AtomicBool,
    /// Gets the height and hash of each accepted block.
    pub(super) found: Sender<(u64, Hash)>,
}

impl Http {
    fn trouble(&self, error: ClientError) -> Trouble {
        let passes = match &error {
            ClientError::Unreachable { .. } => true,
            // A proxy answers so while the node behind it restarts.
            ClientError::Foreign { .. } => self.has_answered.load(Ordering::Relaxed),
            ClientError::Refused(error) => !matches!(
                error.code,
                ErrorCode::Unauthorized | ErrorCode::BadRequest | ErrorCode::NotFound
            ),
        };
        if passes { Trouble::Passing(error.to_string()) } else { Trouble::Lasting(error.into()) }
    }
}

impl Source for Http {
    fn follow(&self, offer: &dyn Fn(Offer) -> bool) -> Result<(), Trouble> {
        let ask_status = || self.client.status().map_err(|error| self.trouble(error));
        let mut status = ask_status()?;
        let payee = self.address.or(status.coinbase).context(
            "nobody would be paid, as the node has no --coinbase: pass --address, which `zpu-cli wallet new FILE` gives",
        );
        let payee = payee.map_err(Trouble::Lasting)?;
        check_payee(&self.client, &payee).map_err(|error| match error.downcast() {
            Ok(error) => self.trouble(error),
            Err(error) => Trouble::Lasting(error),
        })?;
        if !self.has_answered.swap(true, Ordering::Relaxed) {
            let url = self.client.url();
            let chain = printable(&status.chain);
            tracing::info!("connected to {url}, on {chain}");
        }
        let mut last: Option<zpu_api::Work> = None;
        loop {
            let after = last.as_ref().map(|work| work.work_id.as_str());
            let given =
                self.client.work(Some(&payee), after).map_err(|error| self.trouble(error))?;
            if last.as_ref() == Some(&given) {
                thread::sleep(PAUSE);
                continue;
            }
            last = Some(given.clone());
            let work = Work {
                id: 0,
                height: given.height,
                parent: given.parent.0,
                profile: known_profile(if given.api_version == 1 { given.version } else { 0 })?,
                epoch_seed: given.epoch_seed.0,
                next_epoch_seed: given.next_epoch_seed.map(|seed| seed.0),
                challenge: given.challenge.0,
                target: given.target.0,
            };
            payout::check(&given.header_without_nonce, &work, Some(payee))
                .map_err(Trouble::Lasting)?;
            let is_wanted = offer(Offer {
                work,
                job: given.work_id,
                pays: Some(payee),
                genesis: status.genesis_hash,
                total_work: status.total_work,
                shares: None,
            });
            if !is_wanted {
                return Ok(());
            }
            // After the offer, which must not wait for it.
            if status.best_hash != given.parent {
                status = ask_status()?;
            }
        }
    }

    fn submit(&self, job: &str, solution: Solution) -> Verdict {
        let submission = Submission { work_id: job.into(), nonce: solution.nonce };
        // A block is worth a second try: the first may have met a connection that had just closed.
        let reason =
            match self.client.submit(&submission).or_else(|_| self.client.submit(&submission)) {
                Ok(SubmissionReply { accepted: true, block_hash: Some(hash), .. }) => {
                    let _ = self.found.send((solution.height, hash));
                    return Verdict::Accepted { block_hash: hash.0 };
                }
                Ok(reply) => reply.error.unwrap_or("the node gave no reason".into()),
                Err(error) => error.to_string(),
            };
        if reason.starts_with("stale") {
            Verdict::Stale
        } else {
            Verdict::Rejected { reason: printable(&reason) }
        }
    }
}
