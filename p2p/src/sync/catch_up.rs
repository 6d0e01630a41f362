//! Whether the node has caught up with the network, and so may mine.
//!
//! A peer could stop a miner by claiming more work. So once a node has caught up, only proven
//! blocks that really arrive can pause it.

use super::{
    context::Context, peer::Peer, session::Session, sessions::Sessions, stranded::is_stranded,
};

/// A node that is level with one peer waits this long for others to prove that they have more.
const SETTLING_MS: u64 = 3000;
/// A branch counts as delivering for this long after the writer last took blocks of it.
const DELIVERING_MS: u64 = 20_000;
/// A node that has caught up is called syncing again only when it is this many blocks behind.
const FAR_BEHIND: u64 = 64;

/// The state of sync, as users see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// The node has no peers.
    #[default]
    Waiting,
    /// It has peers, and lacks blocks.
    Syncing,
    /// It has caught up.
    Synced,
}

/// How far sync has come, and what follows from that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The state to show.
    pub state: State,
    /// Whether to mine. Once true it stays so while there is a peer, whatever peers claim, except
    /// while the node is far behind and its tip advances faster than the block time, while no
    /// peer keeps its next block, and while its best chain does not meet the pins.
    pub caught_up: bool,
    /// The height claimed by the peer that we are syncing from.
    pub target_height: Option<u64>,
}

/// How a node comes to its chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It joins a network, and has to catch up with a peer.
    Join,
    /// It may start a network, and so counts as caught up even alone.
    Bootstrap,
}

pub(super) struct CatchUp {
    role: Role,
    /// It has caught up, and has had a peer ever since.
    has_caught_up: bool,
    tip_speed: TipSpeed,
    /// Since when our work has been at least some peer's.
    level_since_ms: Option<u64>,
    pub(super) progress: Progress,
}

impl CatchUp {
    pub(super) fn new(role: Role) -> Self {
        let has_caught_up = role == Role::Bootstrap;
        let state = if has_caught_up { State::Synced } else { State::Waiting };
        Self {
            role,
            has_caught_up,
            tip_speed: TipSpeed::default(),
            level_since_ms: None,
            progress: Progress { state, caught_up: has_caught_up, target_height: None },
        }
    }

    pub(super) fn start_over(&mut self) {
        *self = Self::new(self.role);
    }

    pub(super) fn update(&mut self, cx: &Context, sessions: &Sessions) {
        let now_ms = cx.now.steady_ms;
        self.tip_speed.update(cx);
        if is_level_with_a_peer(cx, sessions) {
            self.level_since_ms.get_or_insert(now_ms);
        } else {
            self.level_since_ms = None;
        }

        let has_peers = !sessions.peers.is_empty();
        let leaders_peer = sessions.leader().and_then(|leader| sessions.peers.get(&leader.peer));
        let delivering =
            sessions.leader().filter(|leader| leaders_peer.is_some() && is_delivering(cx, leader));
        let is_settled = self
            .level_since_ms
            .is_some_and(|since_ms| sessions.is_empty() || now_ms >= since_ms + SETTLING_MS);
        let on_our_branch = sessions.peers.values().filter(|peer| !peer.is_on_other_branch());
        let claims = on_our_branch.map(|peer| (peer.status, peer.offer));
        let is_stranded = is_stranded(&cx.tip, claims);
        if !has_peers || is_stranded || !cx.meets_pins() {
            self.has_caught_up = self.role == Role::Bootstrap;
        } else if is_settled && delivering.is_none() {
            self.has_caught_up = true;
        }

        let last_proven = delivering.and_then(|leader| leader.headers.last_proven);
        let is_far_behind =
            last_proven.is_some_and(|last| last.height() > cx.tip.height() + FAR_BEHIND);
        // Between two batches the proven headers run out, though the peer has more.
        let is_still_syncing = delivering.is_some() && self.progress.state == State::Syncing;
        let is_behind = is_far_behind || is_still_syncing || is_stranded;
        let may_mine = self.has_caught_up && cx.meets_pins();
        let state = if may_mine && !is_behind {
            State::Synced
        } else if has_peers {
            State::Syncing
        } else {
            State::Waiting
        };
        // A block that the node mined now would be stale at once.
        let is_outrun = state == State::Syncing && self.tip_speed.is_above_block_rate(cx);
        self.progress = Progress {
            state,
            caught_up: may_mine && !is_outrun,
            target_height: leaders_peer.map(|peer| peer.status.height),
        };
    }
}

/// Only a peer that has itself caught up counts. Two new nodes are level, and both lack the chain.
/// A peer on another branch has nothing more for us, whatever its work.
fn is_level_with_a_peer(cx: &Context, sessions: &Sessions) -> bool {
    let is_level = |peer: &Peer| {
        let has_no_more = peer.status.total_work <= cx.tip.total_work || peer.is_on_other_branch();
        peer.offer.has_caught_up && has_no_more
    };
    !cx.needs_weighing() && sessions.peers.values().any(is_level)
}

fn is_delivering(cx: &Context, session: &Session) -> bool {
    session.has_jobs()
        || session.delivered_ms.is_some_and(|at_ms| cx.now.steady_ms < at_ms + DELIVERING_MS)
}

/// The intended time from our tip to the next block.
fn block_time_ms(cx: &Context) -> u64 {
    cx.params.rules(cx.tip.height() + 1).block_time_ms.into()
}

/// Tells whether our tip advances faster than the block time.
#[derive(Default)]
struct TipSpeed {
    /// The tip's height at the last step.
    height: Option<u64>,
    /// Each new block puts this a block time later, up to two block times from now. So it is more
    /// than one block time away only while blocks come faster than that.
    covered_until_ms: u64,
}

impl TipSpeed {
    fn update(&mut self, cx: &Context) {
        let now_ms = cx.now.steady_ms;
        let block_time_ms = block_time_ms(cx);
        let height = cx.tip.height();
        let new_blocks = self.height.map_or(0, |before| height.saturating_sub(before));
        self.height = Some(height);
        let covered_until_ms =
            self.covered_until_ms.max(now_ms) + new_blocks.min(2) * block_time_ms;
        self.covered_until_ms = covered_until_ms.min(now_ms + 2 * block_time_ms);
    }

    fn is_above_block_rate(&self, cx: &Context) -> bool {
        self.covered_until_ms > cx.now.steady_ms + block_time_ms(cx)
    }
}
