//! Whether the node has caught up.

use super::session::{Context, Session};

/// A node that is level with one peer waits this long for others to prove that they have more.
const BENEFIT_OF_DOUBT_MS: u64 = 3000;
/// A branch counts as delivering for this long after the writer last took blocks of it.
const DELIVERING_MS: u64 = 20_000;
/// A node that has caught up is called syncing again only when it is this many blocks behind.
const FAR_BEHIND: u64 = 64;

/// Where the node stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// It has no peers.
    #[default]
    Waiting,
    /// It has peers, and lacks blocks.
    Syncing,
    /// It has caught up.
    Synced,
}

/// Where the node stands, and what follows from that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The state to show.
    pub state: State,
    /// Whether to mine. Once true it stays so while there is a peer, whatever peers claim, except
    /// while the node is far behind and its tip advances faster than the block time.
    pub caught_up: bool,
    /// The height claimed by the peer that we are syncing from.
    pub target_height: Option<u64>,
}

/// What the peers show.
pub(super) struct Peers<'a> {
    pub(super) any: bool,
    /// The least work that is claimed by a peer which has itself caught up.
    pub(super) least_claim: Option<u128>,
    /// With the height that its peer claims.
    pub(super) leader: Option<(&'a Session, u64)>,
    pub(super) sessions: usize,
}

pub(super) struct Standing {
    bootstrap: bool,
    /// It has caught up, and has had a peer ever since.
    has_arrived: bool,
    /// The tip's height at the last step.
    height: Option<u64>,
    /// Each new block puts this a block time later, up to two from now. So it is more than one
    /// away only while blocks come faster than the block time.
    paced_until_ms: u64,
    /// Since when our work has been at least some peer's.
    level_since_ms: Option<u64>,
    pub(super) progress: Progress,
}

impl Standing {
    pub(super) fn new(bootstrap: bool) -> Self {
        let state = if bootstrap { State::Synced } else { State::Waiting };
        let progress = Progress { state, caught_up: bootstrap, target_height: None };
        Self {
            bootstrap,
            has_arrived: bootstrap,
            height: None,
            paced_until_ms: 0,
            level_since_ms: None,
            progress,
        }
    }

    pub(super) fn fall_behind(&mut self) {
        *self = Self::new(self.bootstrap);
    }

    /// Whether the tip advances faster than the block time.
    fn is_racing(&mut self, cx: &Context) -> bool {
        let (now, block_time) = (cx.now.steady_ms, u64::from(cx.params.block_time_ms));
        let height = cx.tip.height();
        let blocks = height.saturating_sub(self.height.replace(height).unwrap_or(height));
        let paced_until = self.paced_until_ms.max(now) + blocks.min(2) * block_time;
        self.paced_until_ms = paced_until.min(now + 2 * block_time);
        self.paced_until_ms > now + block_time
    }

    pub(super) fn update(&mut self, cx: &Context, peers: &Peers) {
        let &Peers { least_claim, leader, sessions, .. } = peers;
        let (now, ours) = (cx.now.steady_ms, cx.tip.total_work);
        let level =
            ours >= cx.params.minimum_total_work && least_claim.is_some_and(|claim| ours >= claim);
        self.level_since_ms = level.then(|| self.level_since_ms.unwrap_or(now));
        let delivering = leader.filter(|(session, _)| {
            session.jobs > 0 || session.delivered_ms.is_some_and(|at| now < at + DELIVERING_MS)
        });
        let settled = |since| sessions == 0 || now >= since + BENEFIT_OF_DOUBT_MS;
        let arrived = delivering.is_none() && self.level_since_ms.is_some_and(settled);

        self.has_arrived = self.bootstrap || (peers.any && (self.has_arrived || arrived));
        let proven = delivering.and_then(|(session, _)| session.proven);
        let far_behind = proven.is_some_and(|last| last.height() > cx.tip.height() + FAR_BEHIND);
        // Between two batches the proven headers run out, though the peer has more.
        let still_syncing = delivering.is_some() && self.progress.state == State::Syncing;
        let state = match self.has_arrived {
            true if !far_behind && !still_syncing => State::Synced,
            false if !peers.any => State::Waiting,
            _ => State::Syncing,
        };
        // Its blocks would be stale at once. Only proven blocks that arrive can cause this.
        let is_outrun = self.is_racing(cx) && state == State::Syncing;
        let caught_up = self.has_arrived && !is_outrun;
        self.progress =
            Progress { state, caught_up, target_height: leader.map(|(_, height)| height) };
    }
}
