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
    /// Whether to mine. Once true it stays so while there is a peer, whatever peers claim.
    pub caught_up: bool,
    /// The height claimed by the peer that we are syncing from.
    pub target_height: Option<u64>,
}

pub(super) struct Standing {
    bootstrap: bool,
    /// Since when our work has been at least some peer's.
    level_since_ms: Option<u64>,
    pub(super) progress: Progress,
}

impl Standing {
    pub(super) fn new(bootstrap: bool) -> Self {
        let state = if bootstrap { State::Synced } else { State::Waiting };
        let progress = Progress { state, caught_up: bootstrap, target_height: None };
        Self { bootstrap, level_since_ms: None, progress }
    }

    /// `least_claim` is the least work that a peer claims; `leader` comes with its peer's height.
    pub(super) fn update(
        &mut self,
        cx: &Context,
        least_claim: Option<u128>,
        leader: Option<(&Session, u64)>,
        sessions: usize,
    ) {
        let (now, ours) = (cx.now.steady_ms, cx.tip.total_work);
        let level =
            ours >= cx.params.minimum_total_work && least_claim.is_some_and(|it| ours >= it);
        self.level_since_ms = level.then(|| self.level_since_ms.unwrap_or(now));
        let delivering = leader.filter(|(session, _)| {
            session.jobs > 0 || session.delivered_ms.is_some_and(|at| now < at + DELIVERING_MS)
        });
        let settled = |since| sessions == 0 || now >= since + BENEFIT_OF_DOUBT_MS;
        let arrived = delivering.is_none() && self.level_since_ms.is_some_and(settled);

        let caught_up =
            self.bootstrap || (least_claim.is_some() && (self.progress.caught_up || arrived));
        let proven = delivering.and_then(|(session, _)| session.proven);
        let far_behind = proven.is_some_and(|it| it.height() > cx.tip.height() + FAR_BEHIND);
        // Between two batches the proven headers run out, though the peer has more.
        let still_syncing = delivering.is_some() && self.progress.state == State::Syncing;
        let state = match caught_up {
            true if !far_behind && !still_syncing => State::Synced,
            false if least_claim.is_none() => State::Waiting,
            _ => State::Syncing,
        };
        self.progress = Progress { state, caught_up, target_height: leader.map(|(_, it)| it) };
    }
}
