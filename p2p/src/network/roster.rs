//! The operator's hand on peers and bans, and what outlasts a run.

use libp2p::PeerId;
use tokio::sync::oneshot;

use super::{BanTarget, Command, Network, TimedBan};
use crate::PeerAddress;

/// What a run hands to the next, beside [`super::NetworkInfo::known_peers`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The known peers that have answered a dial.
    pub tried: Vec<PeerId>,
    /// Those to dial first.
    pub anchors: Vec<PeerId>,
    /// The bans in force.
    pub bans: Vec<TimedBan>,
}

/// A dial that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedDial {
    /// What was dialled.
    pub address: String,
    /// Why it failed.
    pub reason: String,
    /// When, in milliseconds since 1970.
    pub at_ms: u64,
}

/// The peers that are not connected.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Roster {
    /// What to keep for the next run.
    pub memory: Memory,
    /// The latest failure of each of the last 64 addresses, oldest first.
    pub failed_dials: Vec<FailedDial>,
}

pub(super) enum Order {
    List(oneshot::Sender<Roster>),
    Add(PeerAddress, oneshot::Sender<Result<(), String>>),
    Drop(PeerId, oneshot::Sender<bool>),
    Ban(TimedBan, oneshot::Sender<()>),
    Unban(BanTarget, oneshot::Sender<bool>),
}

/// Each gives `None` if the network has stopped.
impl Network {
    /// The bans, the failed dials and the rest.
    pub async fn roster(&self) -> Option<Roster> {
        self.order(Order::List).await
    }

    /// Connects to a peer, and stays connected until [`Network::drop_peer`] or the end of the run.
    pub async fn add_peer(&self, address: PeerAddress) -> Option<Result<(), String>> {
        self.order(|reply| Order::Add(address, reply)).await
    }

    /// Disconnects a peer, and does not dial it for a while. Says whether it was connected or added.
    pub async fn drop_peer(&self, peer: PeerId) -> Option<bool> {
        self.order(|reply| Order::Drop(peer, reply)).await
    }

    /// Puts a ban in force, in place of any other of its target.
    pub async fn impose(&self, ban: TimedBan) -> Option<()> {
        self.order(|reply| Order::Ban(ban, reply)).await
    }

    /// Lifts a ban, and says whether there was one.
    pub async fn unban(&self, target: BanTarget) -> Option<bool> {
        self.order(|reply| Order::Unban(target, reply)).await
    }

    async fn order<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> Option<T> {
        let (reply, result) = oneshot::channel();
        self.commands.send(Command::Manage(order(reply))).await.ok()?;
        result.await.ok()
    }
}
