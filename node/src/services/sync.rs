//! Drives the sync state machine. Proofs, signatures and writes each have a thread, so that they
//! overlap with one another and with the download.

use std::{sync::Arc, time::Duration};

use tokio::sync::{mpsc, watch};
use zpu_p2p::{
    sync::{Input, Job, Output, Progress, Syncer, Ticket},
    wire::Topic,
};

use super::{Node, announcement};
use crate::clock;

const TICK: Duration = Duration::from_millis(50);
/// A full block's signatures can outlast gossip's head start, and sync would fetch it a second
/// time. So it skips its ticks while relay is at work, but no more than this many in a row.
const MAX_SKIPPED_TICKS: u32 = 8;

pub(super) async fn run(node: Arc<Node>, mut syncer: Syncer, report: watch::Sender<Progress>) {
    // The machine bounds its own requests and jobs, and so these queues.
    let (results, mut inputs) = mpsc::unbounded_channel();
    let [proofs, bodies, writes] = [(); 3].map(|()| lane(node.clone(), results.clone()));
    let (mut info, mut snapshots) = (node.network.info(), node.chain.snapshots());
    info.mark_changed();
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let mut skipped = 0;
    loop {
        let input = tokio::select! {
            Some(input) = inputs.recv() => input,
            Ok(()) = info.changed() => {
                Input::Peers(info.borrow().peers.iter().map(|(id, it)| (*id, it.status)).collect())
            }
            Ok(()) = snapshots.changed() => {
                node.network.set_status(snapshots.borrow().tip().into());
                Input::Tick
            }
            _ = tick.tick() => {
                if node.relaying.is_locked() && skipped < MAX_SKIPPED_TICKS {
                    skipped += 1;
                    continue;
                }
                skipped = 0;
                Input::Tick
            }
        };
        let step = syncer.step(input, &node.chain.snapshot(), clock::now());
        let Ok(outputs) = node.chain.watch(step) else { return };
        report.send_if_modified(|it| std::mem::replace(it, syncer.progress()) != *it);
        for output in outputs {
            match output {
                Output::Request(ticket, peer, request) => {
                    let (network, results) = (node.network.clone(), results.clone());
                    tokio::spawn(async move {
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

/// A thread that does jobs in order, until the sender is dropped or the chain stops.
fn lane(
    node: Arc<Node>,
    results: mpsc::UnboundedSender<Input>,
) -> std::sync::mpsc::Sender<(Ticket, Job)> {
    let (jobs, queue) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for (ticket, job) in queue {
            // Gossip that we dropped for lack of a parent has not gone past us either.
            let news = match &job {
                Job::Connect { blocks, last: true } => {
                    blocks.last().map(|it| (it.entry().hash, announcement(it)))
                }
                _ => None,
            };
            let Ok(result) = node.chain.run(ticket, job) else { return };
            if let Some((_, payload)) =
                news.filter(|(hash, _)| node.chain.snapshot().tip().hash == *hash)
            {
                node.network.publish(Topic::Blocks, payload);
            }
            results.send(result).ok();
        }
    });
    jobs
}
