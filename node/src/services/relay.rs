//! Drives the relay state machine: feeds it the announcements from gossip, and carries out its
//! requests, jobs and verdicts.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;
use zpu_p2p::{
    Gossip, Verdict,
    relay::{Id, Input, Output, Relay},
    wire::Topic,
};

use super::context::Context;
use crate::{clock, latency::Stage, supervisor::blocking};

/// Only early blocks wait for a tick.
const TICK: Duration = Duration::from_millis(50);

struct Driver {
    context: Arc<Context>,
    /// The machine bounds its own requests and jobs, and so this queue.
    results: mpsc::UnboundedSender<Input>,
    /// Gossip that awaits its verdict, and since when.
    unjudged: HashMap<Id, (Gossip, Instant)>,
    last_id: Id,
}

pub(super) async fn run(
    context: Arc<Context>,
    mut relay: Relay,
    mut inbox: mpsc::Receiver<Gossip>,
) {
    let (results, mut inputs) = mpsc::unbounded_channel();
    let mut driver =
        Driver { context: context.clone(), results, unjudged: HashMap::new(), last_id: 0 };
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        let input = tokio::select! {
            Some(input) = inputs.recv() => input,
            // Until then gossip waits in the inbox, which is bounded.
            Some(gossip) = inbox.recv(), if relay.is_ready() => driver.admit(gossip),
            _ = tick.tick() => Input::Tick,
        };
        let Ok(outputs) = relay.step(input, &*context.chain, clock::now()) else { return };
        for output in outputs {
            driver.carry_out(output);
        }
    }
}

impl Driver {
    /// An announcement counts only if its sender has told us its status, and has not been banned
    /// since.
    fn admit(&mut self, gossip: Gossip) -> Input {
        if !self.context.network.has_peer(&gossip.peer) {
            self.context.network.judge(gossip, Verdict::Drop);
            return Input::Tick;
        }
        self.last_id += 1;
        let input = Input::Announced(self.last_id, gossip.peer, gossip.payload.clone());
        self.unjudged.insert(self.last_id, (gossip, Instant::now()));
        input
    }

    fn carry_out(&mut self, output: Output) {
        let context = self.context.clone();
        let results = self.results.clone();
        match output {
            Output::Request(id, peer, request) => {
                self.context.supervisor.short_task("relay-request", async move {
                    let response = context.network.request(peer, request).await;
                    results.send(Input::Response(id, response)).ok();
                })
            }
            Output::Job(id, job) => self.context.supervisor.short_task(
                "relay-job",
                blocking(move || {
                    let report = |input| drop(results.send(input));
                    // A failure stops the node, so the machine need not hear of it.
                    if let Ok(result) = context.chain.relay(id, *job, report) {
                        report(result);
                    }
                }),
            ),
            Output::Verdict(id, verdict) => {
                let Some((gossip, opened)) = self.unjudged.remove(&id) else { return };
                context.network.judge(gossip, verdict);
                if verdict == Verdict::Forward {
                    context.chain.latencies.record(Stage::Relay, opened.elapsed());
                }
            }
            Output::Publish(payload) => context.network.publish(Topic::Blocks, payload),
            Output::Ban(ban) => context.network.ban(ban),
        }
    }
}
