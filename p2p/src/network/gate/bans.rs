//! The list of bans in force.
//!
//! Identities cost nothing, so a peer could earn bans until the list is full. The ban that ends
//! first then makes room, which leaves the operator's longer ones in place.

use crate::{
    ban::{BanTarget, TimedBan},
    limits::MAX_BANS,
};

/// Oldest first.
#[derive(Default)]
pub(crate) struct Bans(Vec<TimedBan>);

impl Bans {
    /// Adds a ban, in place of any other of its target.
    pub(super) fn add(&mut self, ban: TimedBan) {
        self.lift(ban.target);
        if self.0.len() == MAX_BANS
            && let Some(first_to_end) = (0..MAX_BANS).min_by_key(|&index| self.0[index].until_ms)
        {
            self.0.remove(first_to_end);
        }
        self.0.push(ban);
    }

    /// Lifts a ban, and says whether there was one.
    pub(crate) fn lift(&mut self, target: BanTarget) -> bool {
        let was_banned = self.contains(target);
        self.0.retain(|ban| ban.target != target);
        was_banned
    }

    pub(crate) fn expire(&mut self, now_ms: u64) {
        self.0.retain(|ban| ban.until_ms > now_ms);
    }

    pub(crate) fn contains(&self, target: BanTarget) -> bool {
        self.0.iter().any(|ban| ban.target == target)
    }

    pub(crate) fn all(&self) -> &[TimedBan] {
        &self.0
    }
}
