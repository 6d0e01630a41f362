//! Drives the sync state machine. Proofs, signatures and writes each have a lane, so that they
//! overlap with one another and with the download.

use std::{sync::Arc, time::Duration};

use tokio::sync::{mpsc, watch};
use zpu_p2p::{
    sync::{Input, Job, Output, Progress, State, Syncer, Ticket},
    wire::Topic,
};

use super::Node;
use crate::{chain::announcement, clock, ledger::ChainError, supervisor::blocking};

const TICK: Duration = Duration::from_millis(50);

pub(super) async fn run(node: Arc<Node>, mut syncer: Syncer, report: watch::Sender<Progress>) {
    // The machine bounds its own requests and jobs, and so these queues.
    let (results, mut inputs) = mpsc::unbounded_channel();
    let [proofs, bodies, writes] = ["sync-proofs", "sync-bodies", "sync-writes"]
        .map(|name| lane(name, &node, results.clone()));
    let (mut info, mut snapshots) = (node.network.info(), node.chain.ledger.follow_written());
    let offers = node.network.offers();
    info.mark_changed();
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let (mut is_joining, mut generation, mut work) =
        (node.archive.borrow().report.is_joining, 0, 0);
    loop {
        if is_joining && !node.archive.borrow().report.is_joining {
            is_joining = false;
            info.mark_changed();
        }
        let input = tokio::select! {
            Some(input) = inputs.recv() => input,
            Ok(()) = info.changed() => {
                let info = info.borrow();
                Input::Peers(info.peers.iter().filter(|_| !is_joining).map(|(id, peer)| (*id, peer.status)).collect())
            }
            Ok(()) = snapshots.changed() => {
                node.network.set_status(snapshots.borrow().tip().into());
                node.network.set_earliest_body(snapshots.borrow().earliest_body());
                Input::Tick
            }
            _ = tick.tick() => Input::Tick,
        };
        syncer.set_newcomers(
            offers.borrow().iter().filter(|(_, offer)| !offer.has_caught_up).map(|(id, _)| *id),
        );
        syncer.set_earliest_bodies(
            offers.borrow().iter().map(|(id, offer)| (*id, offer.earliest_body)),
        );
        let (now, snapshot) = (clock::now(), node.chain.snapshot());
        let work_before = std::mem::replace(&mut work, snapshot.tip().total_work);
        if std::mem::replace(&mut generation, node.chain.ledger.generation()) != generation
            || work < work_before
        {
            syncer.restart(work < work_before);
        }
        if matches!(input, Input::Tick) {
            syncer.set_received(now, node.network.received());
        }
        let step = syncer.step(input, &snapshot, now);
        let Ok(outputs) = node.chain.ledger.stop_on_failure(step) else { return };
        *node.deep_forks.lock() = syncer.deep_forks().collect();
        let mut progress = syncer.progress();
        if is_joining && !progress.caught_up && !info.borrow().peers.is_empty() {
            progress.state = State::Syncing;
        }
        let has_changed =
            report.send_if_modified(|shown| std::mem::replace(shown, progress) != progress);
        if has_changed && progress.caught_up {
            node.network.set_caught_up(true);
        }
        for output in outputs {
            match output {
                Output::Request(ticket, peer, request) => {
                    let (network, results) = (node.network.clone(), results.clone());
                    node.supervisor.errand("sync-request", async move {
                        results
                            .send(Input::Response(ticket, network.request(peer, request).await))
                            .ok();
                    });
                }
                Output::Job(ticket, job) => {
                    let lane = match job {
                        Job::Prove { .. } => &proofs,
                        Job::Check(_) => &bodies,
                        Job::Connect { .. } => &writes,
                    };
                    lane.send((ticket, job)).ok();
                }
                Output::Ban(ban) => node.network.ban(ban),
            }
        }
    }
}

/// A task that does jobs in order, until the sender is dropped or the chain stops.
fn lane(
    name: &'static str,
    node: &Arc<Node>,
    results: mpsc::UnboundedSender<Input>,
) -> mpsc::UnboundedSender<(Ticket, Job)> {
    let (jobs, mut queue) = mpsc::unbounded_channel();
    let worker = node.clone();
    node.supervisor.task(name, async move {
        while let Some((ticket, job)) = queue.recv().await {
            let worker = worker.clone();
            let Ok(result) = blocking(move || work(&worker, ticket, job)).await else { return };
            results.send(result).ok();
        }
    });
    jobs
}

fn work(node: &Node, ticket: Ticket, job: Job) -> Result<Input, ChainError> {
    // Gossip that we dropped for lack of a parent has not gone past us either.
    let news = match &job {
        Job::Connect { blocks, last: true } => {
            blocks.last().map(|last| (last.entry().hash, announcement(last)))
        }
        _ => None,
    };
    let result = node.chain.run(ticket, job)?;
    if let Some((hash, payload)) = news
        && node.chain.snapshot().tip().hash == hash
    {
        node.network.publish(Topic::Blocks, payload);
    }
    Ok(result)
}
