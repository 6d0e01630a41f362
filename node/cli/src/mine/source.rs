//! Work from the node, and solutions back to it.

use std::{
    collections::VecDeque,
    sync::{
        atomic::{AtomicU64, Ordering},
        mpsc::Sender,
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use zpu_api::{Client, ClientError, Submission, SubmissionReply};
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::{Solution, Verdict, Work};
use zpu_pow::Profile;

use super::News;
use crate::{args::MineArgs, output::printable};

/// Between attempts to get work from a node that has none.
const RETRY: Duration = Duration::from_millis(500);
/// Before asking again when the work was the same, in case the node does not wait.
const PAUSE: Duration = Duration::from_millis(20);
/// Work changes about once a second, and a job lasts a minute at most.
const REMEMBERED_WORK: usize = 1024;

pub(super) struct Source {
    client: Client,
    address: Option<Address>,
    blocks_left: AtomicU64,
    /// The pool's and the node's name for recent work, newest first.
    ids: Mutex<VecDeque<(u64, String)>>,
    /// Gets the height and hash of each accepted block.
    found: Sender<(u64, Hash)>,
}

impl Source {
    pub(super) fn new(client: Client, args: &MineArgs, found: Sender<(u64, Hash)>) -> Self {
        let blocks_left = args.max_blocks.unwrap_or(u64::MAX).into();
        Self { client, address: args.address, blocks_left, ids: Mutex::default(), found }
    }

    /// Sends news of work until nobody listens, or waiting cannot help.
    pub(super) fn poll(&self, news: &Sender<News>) {
        let mut genesis = None;
        while let Err(error) = self.follow(&mut genesis, news) {
            let passes = error.downcast_ref().is_some_and(|error: &ClientError| match error {
                ClientError::Unreachable { .. } => true,
                // A proxy answers so while the node behind it restarts.
                ClientError::Foreign { .. } => genesis.is_some(),
                ClientError::Refused(error) => {
                    !matches!(&*error.code, "unauthorized" | "bad_request" | "not_found")
                }
            });
            let item = if passes { News::Waiting(error.to_string()) } else { News::Failed(error) };
            if news.send(item).is_err() || !passes {
                return;
            }
            thread::sleep(RETRY);
        }
    }

    /// Long-polls until the first error. `genesis` is that of the chain first mined.
    fn follow(&self, genesis: &mut Option<Hash>, news: &Sender<News>) -> Result<()> {
        let status = self.client.status()?;
        let payee = self.address.or(status.coinbase).context(
            "nobody would be paid, as the node has no --coinbase: pass --address, which `zpu-cli key new FILE` gives",
        )?;
        let (url, chain) = (self.client.url(), printable(&status.chain));
        match genesis.replace(status.genesis_hash) {
            None => tracing::info!("connected to {url}, on {chain}; paying {payee}"),
            Some(before) => ensure!(
                before == status.genesis_hash,
                "{url} now serves another chain, {chain}: start again to mine that one"
            ),
        }
        let mut last: Option<zpu_api::Work> = None;
        loop {
            let after = last.as_ref().map(|work| work.work_id.as_str());
            let work = self.client.work(Some(&payee), after)?;
            if last.as_ref() == Some(&work) {
                thread::sleep(PAUSE);
            } else if news.send(News::Work(self.adopt(&work)?)).is_err() {
                return Ok(());
            }
            last = Some(work);
        }
    }

    fn adopt(&self, work: &zpu_api::Work) -> Result<Work> {
        let unknown = || anyhow!("the node's proof of work is newer than this zpu-cli: upgrade it");
        let profile = Profile::from_id(work.version).filter(|_| work.api_version == 1);
        let mut ids = self.ids.lock();
        let id = ids.front().map_or(0, |(id, _)| id + 1);
        ids.push_front((id, work.work_id.clone()));
        ids.truncate(REMEMBERED_WORK);
        Ok(Work {
            id,
            height: work.height,
            parent: work.parent.0,
            profile: profile.ok_or_else(unknown)?,
            epoch_seed: work.epoch_seed.0,
            next_epoch_seed: work.next_epoch_seed.map(|seed| seed.0),
            challenge: work.challenge.0,
            target: work.target.0,
        })
    }

    /// The pool calls this for one solution at a time.
    pub(super) fn submit(&self, solution: Solution) -> Verdict {
        let known = self.ids.lock().iter().find(|(id, _)| *id == solution.work_id).cloned();
        let wanted = self.blocks_left.load(Ordering::Relaxed) > 0;
        let Some((_, work_id)) = known.filter(|_| wanted) else { return Verdict::Stale };
        let submission = Submission { work_id, nonce: solution.nonce };
        // A block is worth a second try: the first may have met a connection that had just closed.
        let reply = self.client.submit(&submission).or_else(|_| {
            thread::sleep(RETRY);
            self.client.submit(&submission)
        });
        let reason = match reply {
            Ok(SubmissionReply { accepted: true, block_hash: Some(hash), .. }) => {
                self.blocks_left.fetch_sub(1, Ordering::Relaxed);
                tracing::info!("found block {} ({hash})", solution.height);
                let _ = self.found.send((solution.height, hash));
                return Verdict::Accepted { block_hash: hash.0 };
            }
            Ok(reply) => reply.error.unwrap_or("the node gave no reason".into()),
            Err(error) => error.to_string(),
        };
        match reason.starts_with("stale") {
            true => Verdict::Stale,
            false => Verdict::Rejected { reason: printable(&reason) },
        }
    }
}
