//! The state machine's front: one input in, the sessions moved on, and what they ask for out.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use libp2p::PeerId;
use zpu_consensus::Params;

use super::{
    Input, Now, Output, Progress,
    flow::Flow,
    session::{Context, Session},
    sessions::Sessions,
    standing::{Peers, Standing},
};
use crate::{ChainView, InFlight};

/// The sync state machine.
pub struct Syncer {
    params: Arc<Params>,
    random: fastrand::Rng,
    state: Sessions,
    standing: Standing,
    newcomers: BTreeSet<PeerId>,
    earliest_bodies: BTreeMap<PeerId, u64>,
    flow: Flow,
}

impl Syncer {
    /// With `bootstrap`, the node counts as caught up even alone. Peers must not know `seed`.
    pub fn new(params: Arc<Params>, bootstrap: bool, seed: u64) -> Self {
        let (random, standing) = (fastrand::Rng::with_seed(seed), Standing::new(bootstrap));
        Self {
            params,
            random,
            state: Sessions::default(),
            standing,
            newcomers: BTreeSet::new(),
            earliest_bodies: BTreeMap::new(),
            flow: Flow::default(),
        }
    }

    /// Names the peers that say they have never caught up. Being level with one proves nothing.
    pub fn set_newcomers(&mut self, newcomers: impl IntoIterator<Item = PeerId>) {
        self.newcomers = newcomers.into_iter().collect();
    }

    /// Tells the height from which each peer holds every body. Others are taken to hold all.
    pub fn set_earliest_bodies(&mut self, heights: impl IntoIterator<Item = (PeerId, u64)>) {
        self.earliest_bodies = heights.into_iter().collect();
    }

    /// The peers that have shown a heavier branch which leaves ours below the bodies that we hold.
    pub fn deep_forks(&self) -> impl Iterator<Item = PeerId> {
        self.state.peers.iter().filter(|(_, peer)| peer.has_deep_fork).map(|(id, _)| *id)
    }

    /// Forgets every session, after another database has taken the place of the one that it knew.
    /// With `is_behind`, the node has to catch up again.
    pub fn restart(&mut self, is_behind: bool) {
        self.state.restart();
        if is_behind {
            self.standing.fall_behind();
        }
    }

    /// Tells how many bytes of responses have come from each peer, unfinished ones included. Without
    /// this, a slow link looks like a peer that stalls, and bodies are asked for twice.
    pub fn set_received(&mut self, now: Now, totals: impl IntoIterator<Item = (PeerId, u64)>) {
        self.flow.record(now.steady_ms, totals);
    }

    /// The blocks that it leaves to a [`crate::relay::Relay`] which is given this.
    pub fn in_flight(&self) -> InFlight {
        self.state.in_flight.clone()
    }

    /// Where the node stood after the last step.
    pub fn progress(&self) -> Progress {
        self.standing.progress
    }

    /// Takes one input. `view` must include the blocks of every finished job.
    pub fn step<V: ChainView>(
        &mut self,
        input: Input,
        view: &V,
        now: Now,
    ) -> Result<Vec<Output>, V::Error> {
        let mut outputs = Vec::new();
        let (params, random) = (&*self.params, &mut self.random);
        let cx = &mut Context {
            params,
            tip: *view.tip(),
            now,
            flow: &self.flow,
            earliest_bodies: &self.earliest_bodies,
            random,
            outputs: &mut outputs,
        };
        let state = &mut self.state;
        state.take(cx, view, input)?;
        state.sessions.values_mut().for_each(|session| session.note_flow(cx));
        state.retire(cx);
        state.choose_leader(cx);
        state.scout(cx);
        state.advance(cx, view)?;

        let witnesses = state.peers.iter().filter(|(id, _)| !self.newcomers.contains(id));
        let height_claimed = |leader: &Session| Some(state.peers.get(&leader.peer)?.status.height);
        let peers = Peers {
            any: !state.peers.is_empty(),
            least_claim: witnesses.map(|(_, peer)| peer.status.total_work).min(),
            leader: state.leader().and_then(|leader| Some((leader, height_claimed(leader)?))),
            sessions: state.sessions.len(),
        };
        self.standing.update(cx, &peers);
        Ok(outputs)
    }
}
