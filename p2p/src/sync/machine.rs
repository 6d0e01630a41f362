//! One step of sync: take an input, move the sessions on, and give what they ask for.

use std::sync::Arc;

use libp2p::PeerId;
use zpu_consensus::{Fit, Params, Pins};

use super::{
    catch_up::{CatchUp, Progress, Role},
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
    /// What the last [`Output::OtherBranches`] said.
    other_branches: Vec<PeerId>,
    /// The pins at the last step, and how our best chain stood to them.
    pins: Arc<Pins>,
    fit: Fit,
}

impl Syncer {
    /// Peers must not know `seed`.
    pub fn new(params: Arc<Params>, role: Role, seed: u64) -> Self {
        Self {
            params,
            random: fastrand::Rng::with_seed(seed),
            sessions: Sessions::default(),
            selection: Selection::default(),
            catch_up: CatchUp::new(role),
            throughput: Throughput::default(),
            in_flight: InFlight::default(),
            deep_forks: Vec::new(),
            other_branches: Vec::new(),
            pins: Arc::default(),
            fit: Fit::default(),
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
        self.follow_pins(view)?;
        let mut cx = Context {
            params: &self.params,
            tip: *view.tip(),
            pins: view.pins(),
            fit: *view.fit(),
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
        let elsewhere = self.sessions.peers.iter().filter(|(_, peer)| peer.is_elsewhere(&cx));
        let other_branches: Vec<PeerId> = elsewhere.map(|(id, _)| *id).collect();
        if other_branches != self.other_branches {
            self.other_branches.clone_from(&other_branches);
            cx.outputs.push(Output::OtherBranches(other_branches));
        }
        Ok(cx.outputs)
    }

    /// Ends every session if a change of the pins may call for other branches. A pin that only moves
    /// up must not do that, or a newcomer would never get through a chain with a steward.
    fn follow_pins<V: ChainView>(&mut self, view: &V) -> Result<(), V::Error> {
        let pins = view.pins();
        if Arc::ptr_eq(pins, &self.pins) && *view.fit() == self.fit {
            return Ok(());
        }
        let keeps_final_block = match self.fit.last_reached {
            Some(pin) => view.best_hash(pin.height)? == Some(pin.hash),
            None => true,
        };
        let wants_same_branches = keeps_final_block
            && pins.is_advance_of(&self.pins)
            && pins.are_met_by(view.fit()) == self.pins.are_met_by(&self.fit);
        if !wants_same_branches {
            self.sessions.restart();
        }
        self.pins = pins.clone();
        self.fit = *view.fit();
        Ok(())
    }
}
