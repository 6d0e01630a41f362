//! An outside worker as an engine, so that `selftest` and `bench` can be run on it.

use std::time::Duration;

use super::link::{Link, accept_info, out_of_turn};
use crate::{
    engine::{Decimal, Engine, EpochId, Hex, Info, Job, OnBatch, PREPARE, Winner},
    error::{Error, Result},
    worker::protocol::{Reply, Request},
};

pub(crate) struct OutsideEngine {
    link: Link,
    info: Info,
    timeout: Duration,
}

impl OutsideEngine {
    pub(crate) fn start(words: &[String], timeout: Duration) -> Result<Self> {
        let mut link = Link::to_outside_worker(words)?;
        link.send(Request::Info)?;
        let info = accept_info(link.reply(timeout)?)?;
        Ok(Self { link, info, timeout })
    }
}

impl Engine for OutsideEngine {
    fn info(&self) -> Info {
        self.info.clone()
    }

    fn prepare(&mut self, epoch: EpochId) {
        if self.info.offers(PREPARE) {
            // A worker that has stopped reading fails the next call too.
            let _ = self.link.send(Request::Prepare(epoch));
        }
    }

    fn digests(
        &mut self,
        epoch: EpochId,
        challenge: &[u8; 32],
        nonces: &[u64],
    ) -> Result<Vec<[u8; 32]>> {
        let asked = nonces.iter().copied().map(Decimal).collect();
        self.link.send(Request::Digest { epoch, challenge: Hex(*challenge), nonces: asked })?;
        match self.link.reply(self.timeout)? {
            Reply::Digests { digests } if digests.len() == nonces.len() => {
                Ok(digests.iter().map(|digest| digest.0).collect())
            }
            other => Err(out_of_turn(&other)),
        }
    }

    fn search(&mut self, job: &Job, on_batch: OnBatch) -> Result<()> {
        self.link.send(Request::Job(job.clone()))?;
        let mut winners = Vec::new();
        loop {
            match self.link.reply(self.timeout)? {
                Reply::Found { .. } if winners.len() as u64 >= job.nonce_count.0 => {
                    return Err(Error::Worker("the worker found more winners than nonces".into()));
                }
                Reply::Found { nonce, digest } => {
                    winners.push(Winner { nonce: nonce.0, digest: digest.0 })
                }
                Reply::Done(done) => {
                    winners.sort_by_key(|winner| winner.nonce);
                    let _ = on_batch(done.attempts.0.min(job.nonce_count.0), &winners);
                    return Ok(());
                }
                other => return Err(out_of_turn(&other)),
            }
        }
    }
}
