//! Who is refused, and until when.

use std::{collections::VecDeque, fmt, net::IpAddr, str::FromStr};

use libp2p::{Multiaddr, PeerId};

use crate::{address::origin_of, limits::MAX_BANS};

/// A peer, or an IPv4 address or IPv6 /64 other than loopback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BanTarget(Target);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Target {
    Peer(PeerId),
    Origin(IpAddr),
}

impl BanTarget {
    pub(crate) fn peer(peer: PeerId) -> Self {
        Self(Target::Peer(peer))
    }

    pub(crate) fn origin(origin: IpAddr) -> Self {
        Self(Target::Origin(origin))
    }

    pub(crate) fn covers(&self, peer: Option<PeerId>, origin: Option<IpAddr>) -> bool {
        match self.0 {
            Target::Peer(banned) => peer == Some(banned),
            Target::Origin(banned) => origin == Some(banned),
        }
    }
}

impl FromStr for BanTarget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse::<IpAddr>() {
            Ok(ip) => origin_of(&Multiaddr::from(ip))
                .map(Self::origin)
                .ok_or("loopback cannot be banned: give the peer's id"),
            Err(_) => text
                .trim()
                .parse()
                .map(Self::peer)
                .map_err(|_| "expected a peer id or an IP address"),
        }
    }
}

impl fmt::Display for BanTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Target::Peer(peer) => peer.fmt(f),
            Target::Origin(origin) => origin.fmt(f),
        }
    }
}

/// A ban in force.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimedBan {
    /// Who is refused.
    pub target: BanTarget,
    /// Until when, in milliseconds since 1970.
    pub until_ms: u64,
    /// Why.
    pub reason: String,
}

impl TimedBan {
    /// A ban with these fields.
    pub fn new(target: BanTarget, until_ms: u64, reason: String) -> Self {
        Self { target, until_ms, reason }
    }
}

/// Oldest first.
#[derive(Default)]
pub(in crate::network) struct Bans(pub(in crate::network) VecDeque<TimedBan>);

impl Bans {
    /// In a full list, the ban that ends first makes room. So a flood of bans for broken rules
    /// leaves the operator's longer ones.
    pub(super) fn add(&mut self, ban: TimedBan) {
        self.lift(&ban.target);
        if self.0.len() == MAX_BANS {
            let first_to_end = (0..MAX_BANS).min_by_key(|&index| self.0[index].until_ms);
            first_to_end.and_then(|index| self.0.remove(index));
        }
        self.0.push_back(ban);
    }

    /// Says whether there was one.
    pub(in crate::network) fn lift(&mut self, target: &BanTarget) -> bool {
        let before = self.0.len();
        self.0.retain(|ban| ban.target != *target);
        self.0.len() < before
    }

    pub(in crate::network) fn expire(&mut self, now_ms: u64) {
        self.0.retain(|ban| ban.until_ms > now_ms);
    }

    pub(in crate::network) fn cover(&self, peer: Option<PeerId>, origin: Option<IpAddr>) -> bool {
        self.0.iter().any(|ban| ban.target.covers(peer, origin))
    }
}
