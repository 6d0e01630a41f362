//! `mine`: a worker pool here, on work from a node's API.
//!
//! Whatever calls the node has a thread of its own and sends [`News`], so that a node that hangs
//! holds up neither Ctrl-C nor `--seconds`.

mod audit;
mod report;
mod source;

use std::{
    collections::HashSet,
    process,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, bail};
use source::Source;
use zpu_api::Client;
use zpu_consensus::Hash;
use zpu_miner_gpu::{Pool, Work};

use crate::{
    args::MineArgs,
    output::{Outcome, printable},
};

/// How often the limits and the workers are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How often the rate, or the reason for waiting, is logged.
const REPORT_EVERY: Duration = Duration::from_secs(10);

enum News {
    Work(Work),
    /// There is no work for now, for this reason.
    Waiting(String),
    /// Of our recent blocks, these are off the best chain.
    Orphans(HashSet<Hash>),
    /// Waiting will not help.
    Failed(Error),
    Interrupted,
}

pub(crate) fn run(client: &Client, args: &MineArgs) -> Result<Outcome> {
    let (news, inbox) = mpsc::channel();
    catch_signals(news.clone())?;
    let (found, to_audit) = mpsc::channel();
    let source = Arc::new(Source::new(client.clone(), args, found));
    let pool = Pool::launch(&args.mining, {
        let source = source.clone();
        move |solution| source.submit(solution)
    })?;
    let (client, orphans) = (client.clone(), news.clone());
    spawn("audit", move || audit::run(&client, &to_audit, &orphans))?;
    spawn("work", move || source.poll(&news))?;
    let failure = steer(&pool, &inbox, args).err();
    let status = pool.status();
    drop(pool);
    Ok(report::outcome(&status).failing(failure))
}

/// Passes news on to the pool until it is time to stop.
fn steer(pool: &Pool, inbox: &Receiver<News>, args: &MineArgs) -> Result<()> {
    let start = Instant::now();
    let (mut reported, mut height, mut waiting) = (start, None, None);
    while args.seconds.is_none_or(|limit| start.elapsed() < limit) {
        match inbox.recv_timeout(TICK) {
            Ok(News::Work(work)) => {
                if waiting.take().is_some() || height.is_none() {
                    tracing::info!("mining on height {}", work.height);
                }
                height = Some(work.height);
                pool.set_work(Some(work));
            }
            Ok(News::Waiting(reason)) => {
                pool.set_work(None);
                let reason = printable(&reason);
                if waiting.is_none() {
                    tracing::warn!("waiting: {reason}");
                }
                waiting = Some(reason);
            }
            Ok(News::Orphans(lost)) => pool.review_found(|_, hash| !lost.contains(&Hash(*hash))),
            Ok(News::Failed(error)) => return Err(error),
            Ok(News::Interrupted) => return Ok(()),
            Err(_) => {}
        }
        let status = pool.status();
        if args.max_blocks.is_some_and(|limit| status.accepted >= limit) {
            return Ok(());
        }
        if !pool.has_workers() {
            bail!("no worker is left. {}", report::last_errors(&pool.status()));
        }
        if reported.elapsed() >= REPORT_EVERY {
            reported = Instant::now();
            match &waiting {
                Some(reason) => tracing::warn!("waiting: {reason}"),
                None => report::progress(&status),
            }
        }
    }
    if height.is_none() {
        bail!("no work came in time: {}", waiting.as_deref().unwrap_or("the node did not answer"));
    }
    Ok(())
}

/// The first signal stops mining in good order, and the second at once.
fn catch_signals(news: Sender<News>) -> Result<()> {
    let handler = move |is_repeat| {
        if is_repeat {
            process::exit(1);
        }
        let _ = news.send(News::Interrupted);
    };
    zpu_plumbing::signals::on_stop(handler).context("cannot catch Ctrl-C")
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let started = thread::Builder::new().name(name.into()).spawn(body);
    started.map(drop).with_context(|| format!("cannot start the {name} thread"))
}
