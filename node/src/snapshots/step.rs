//! What goes into a step of the archivist, and what comes out.

use zpu_consensus::RuleError;
use zpu_p2p::{
    Ban, PeerId, RequestError,
    sync::{Now, PeerReport, Ticket, is_stranded},
    wire::{
        Offer, Request, Response, Status,
        snapshots::{Answer, Question},
    },
};

use super::{
    random::Random,
    report::{Activity, Phase, Report},
};
use crate::chain::Chain;

/// A connected peer.
#[derive(Clone, Debug)]
pub struct ConnectedPeer {
    /// Its id.
    pub id: PeerId,
    /// The tip that it claims.
    pub status: Status,
    /// What it says that it serves.
    pub offer: Offer,
    /// The bytes of responses that have come from it.
    pub received_bytes: u64,
    /// It is among the last [`zpu_p2p::sync::Output::DeepForks`].
    pub has_deep_fork: bool,
    /// It is among the last [`zpu_p2p::sync::Output::OtherBranches`]. It may still serve the blocks
    /// below its fork.
    pub is_on_other_branch: bool,
}

impl ConnectedPeer {
    /// A peer, with the lists of peers that sync has last put out.
    pub fn new(report: PeerReport, deep_forks: &[PeerId], other_branches: &[PeerId]) -> Self {
        let PeerReport { id, status, offer, received_bytes } = report;
        let has_deep_fork = deep_forks.contains(&id);
        let is_on_other_branch = other_branches.contains(&id);
        Self { id, status, offer, received_bytes, has_deep_fork, is_on_other_branch }
    }

    pub(super) fn report(&self) -> PeerReport {
        PeerReport {
            id: self.id,
            status: self.status,
            offer: self.offer,
            received_bytes: self.received_bytes,
        }
    }
}

/// All connected peers.
pub type ConnectedPeers = Vec<ConnectedPeer>;

/// What the driver tells the archivist. Every question and request gets exactly one result.
#[derive(Debug)]
pub enum Input {
    /// Time has passed. Send this ten times a second, and at once while [`Report::has_work`].
    Tick(ConnectedPeers),
    /// The result of [`Output::Ask`].
    Answer(u64, Result<Answer, RequestError>),
    /// The result of [`Output::Request`].
    Response(u64, Ticket, Result<Response, RequestError>),
}

/// What the archivist asks of the driver. A driver must do all of it.
#[derive(Debug)]
pub enum Output {
    /// Send this question about snapshots.
    Ask(u64, PeerId, Question),
    /// Send this request for old blocks.
    Request(u64, Ticket, PeerId, Request),
    /// Ban this peer.
    Ban(Ban),
}

/// What a task of the archivist may read and put out during one step.
pub(super) struct Context<'a> {
    pub(super) chain: &'a Chain,
    pub(super) peers: &'a ConnectedPeers,
    pub(super) now: Now,
    pub(super) random: &'a mut Random,
    pub(super) report: &'a mut Report,
    pub(super) last_ticket: &'a mut u64,
    pub(super) outputs: Vec<Output>,
}

impl Context<'_> {
    pub(super) fn ticket(&mut self) -> u64 {
        *self.last_ticket += 1;
        *self.last_ticket
    }

    pub(super) fn ask(&mut self, peer: PeerId, question: Question) -> u64 {
        let ticket = self.ticket();
        self.outputs.push(Output::Ask(ticket, peer, question));
        ticket
    }

    pub(super) fn ban(&mut self, peer: PeerId, error: &RuleError) {
        self.outputs.push(Output::Ban(Ban::for_breaking(peer, error)));
    }

    pub(super) fn show(&mut self, activity: Activity, done: u64, total: u64) {
        self.report.phase = Some(Phase { activity, done: done.min(total), total });
    }

    /// Whether the peers are ahead, and none of them has our next block.
    pub(super) fn is_stranded(&self) -> bool {
        let on_our_branch = self.peers.iter().filter(|peer| !peer.is_on_other_branch);
        let claims = on_our_branch.map(|peer| (peer.status, peer.offer));
        is_stranded(self.chain.snapshot().tip(), claims)
    }

    /// Whether a peer has a better chain that leaves ours below the blocks that are kept.
    pub(super) fn has_deep_fork(&self) -> bool {
        self.peers.iter().any(|peer| peer.has_deep_fork)
    }

    /// Whether we have at least the work of a peer that has caught up.
    pub(super) fn is_level_with_a_peer(&self) -> bool {
        let ours = self.chain.snapshot().tip().total_work;
        self.peers.iter().any(|peer| peer.offer.has_caught_up && peer.status.total_work <= ours)
    }

    /// Whether some peer says that it holds the body at this height.
    pub(super) fn is_offered(&self, height: u64) -> bool {
        let mut peers = self.peers.iter();
        peers.any(|peer| (peer.offer.earliest_body..=peer.status.height).contains(&height))
    }
}
