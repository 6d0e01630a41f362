//! Bans: why a peer earned one, whom it covers, and until when.

use std::{fmt, net::IpAddr, str::FromStr};

use libp2p::{Multiaddr, PeerId};
use zpu_consensus::RuleError;

use crate::address::origin_of;

/// A peer that broke the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ban {
    /// The peer.
    pub peer: PeerId,
    /// The error code of what it did.
    pub code: &'static str,
    /// What it did.
    pub reason: String,
}

impl Ban {
    /// The ban of a peer that sent something that breaks this rule.
    pub fn for_breaking(peer: PeerId, error: &RuleError) -> Self {
        Self { peer, code: error.code(), reason: error.to_string() }
    }
}

/// Who is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BanTarget {
    /// One peer, wherever it connects from.
    Peer(PeerId),
    /// An IPv4 address or an IPv6 /64, other than loopback.
    Origin(IpAddr),
}

impl FromStr for BanTarget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Ok(ip) = text.parse::<IpAddr>() {
            let origin = origin_of(&Multiaddr::from(ip));
            return origin.map(Self::Origin).ok_or("loopback cannot be banned: give the peer's id");
        }
        text.parse().map(Self::Peer).map_err(|_| "expected a peer id or an IP address")
    }
}

impl fmt::Display for BanTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Peer(peer) => peer.fmt(f),
            Self::Origin(origin) => origin.fmt(f),
        }
    }
}

/// A ban in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimedBan {
    /// Who is refused.
    pub target: BanTarget,
    /// Until when, in milliseconds since 1970.
    pub until_ms: u64,
    /// Why.
    pub reason: String,
}
