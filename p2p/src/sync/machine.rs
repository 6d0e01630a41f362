//! One step of sync: take an input, move the sessions on, and give what they ask for.

use std::sync::Arc;

use libp2p::PeerId;
use zpu_consensus::Params;

use super::{
    catch_up::{CatchUp, Progress},
    context::Context,
    interface::{Input, Now, Output},
    selection::Selection,
    sessions::Sessions,
    throughput::Throughput,
};
use crate::{in_flight::InFlight, serve::ChainView};

/// The sync state machine.
pub struct Syncer {
    params: Arc<Params>,
    random: fastrand::Rng,
    sessions: Sessions,
    selection: Selection,
    catch_up: CatchUp,
    throughput: Throughput,
    in_flight: InFlight,
    /// What the last [`Output::DeepForks`] said.
    deep_forks: Vec<PeerId>,
}

impl Syncer {
    /// With `bootstrap`, the node counts as caught up even alone. Peers must not know `seed`.
    pub fn new(params: Arc<Params>, bootstrap: bool, seed: u64) -> Self {
        Self {
            params,
            random: fastrand::Rng::with_seed(seed),
            sessions: Sessions::default(),
            selection: Selection::default(),
            catch_up: CatchUp::new(bootstrap),
            throughput: Throughput::default(),
            in_flight: InFlight::default(),
            deep_forks: Vec::new(),
        }
    }

    /// The blocks that it leaves to a [`crate::relay::Relay`] which is given this.
    pub fn in_flight(&self) -> InFlight {
        self.in_flight.clone()
    }

    /// How far the node had come after the last step.
    pub fn progress(&self) -> Progress {
        self.catch_up.progress
    }

    /// Takes one input. `view` must include the blocks of every finished job.
    pub fn step<V: ChainView>(
        &mut self,
        input: Input,
        view: &V,
        now: Now,
    ) -> Result<Vec<Output>, V::Error> {
        match &input {
            Input::Tick(peers) => self.throughput.record(now.steady_ms, peers),
            Input::Restart { is_behind: true } => self.catch_up.start_over(),
            _ => {}
        }
        let mut cx = Context {
            params: &self.params,
            tip: *view.tip(),
            now,
            throughput: &self.throughput,
            random: &mut self.random,
            outputs: Vec::new(),
        };
        self.sessions.take(&mut cx, view, input)?;
        self.sessions.close_finished(&mut cx);
        self.sessions.choose_leader(&cx);
        self.selection.open_sessions(&cx, &mut self.sessions, &self.in_flight);
        self.sessions.advance(&mut cx, view)?;
        self.catch_up.update(&cx, &self.sessions);

        let with_deep_fork = self.sessions.peers.iter().filter(|(_, peer)| peer.has_deep_fork);
        let deep_forks: Vec<PeerId> = with_deep_fork.map(|(id, _)| *id).collect();
        if deep_forks != self.deep_forks {
            self.deep_forks.clone_from(&deep_forks);
            cx.outputs.push(Output::DeepForks(deep_forks));
        }
        Ok(cx.outputs)
    }
}
