//! What the driver keeps for each connected peer, and for a while after the peer has left.

use std::{
    collections::{BTreeMap, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use libp2p::{Multiaddr, PeerId, request_response::OutboundRequestId, swarm::ConnectionId};
use zpu_support::bucket::Bucket;

use super::{checkpoint_exchange::CheckpointExchange, command::OwnStatus, frame::Traffic};
use crate::{
    address::{is_circuit, origin_of},
    limits::{
        ADDRESS_RATE, BLOCK_RATE, CHECKPOINT_RATE, EXCESS_RATE, LEAST_PROGRESS, MEMPOOL_RATE,
        REQUEST_RATE, Rate, TRANSACTION_RATE,
    },
};

/// A spare connection stays this long, so that the other end sees that it was made.
const SPARE_TIME: Duration = Duration::from_secs(3);
/// Gossip can lose a block, so our status is repeated even when nothing has changed.
const STATUS_INTERVAL: Duration = Duration::from_secs(10);
const MAX_DEPARTED: usize = 1024;

/// What one peer may still send, as a token bucket for each of its rates.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub(super) requests: Bucket,
    pub(super) blocks: Bucket,
    pub(super) transactions: Bucket,
    pub(super) mempool: Bucket,
    pub(super) addresses: Bucket,
    pub(super) checkpoints: Bucket,
    pub(super) excess: Bucket,
}

impl Allowance {
    fn full() -> Self {
        let now = Instant::now();
        let bucket = |rate: Rate| Bucket::full(rate.burst, rate.per_second, now);
        Self {
            requests: bucket(REQUEST_RATE),
            blocks: bucket(BLOCK_RATE),
            transactions: bucket(TRANSACTION_RATE),
            mempool: bucket(MEMPOOL_RATE),
            addresses: bucket(ADDRESS_RATE),
            checkpoints: bucket(CHECKPOINT_RATE),
            excess: bucket(EXCESS_RATE),
        }
    }
}

struct Connection {
    address: Multiaddr,
    /// Since when it is spare: it only showed the peer that it can be dialled, or it is relayed and
    /// there is a direct one.
    spare_since: Option<Instant>,
}

/// How far a peer's clock was ahead of ours at its last two statuses.
#[derive(Clone, Copy)]
struct ClockOffsets {
    latest_ms: i64,
    previous_ms: i64,
}

/// A peer with at least one connection that has a slot.
pub(super) struct Peer {
    connections: BTreeMap<ConnectionId, Connection>,
    /// Its address on a direct connection, or else on a relayed one.
    pub(super) address: Multiaddr,
    pub(super) outbound: bool,
    pub(super) agent: String,
    pub(super) connected_at: Instant,
    /// It is of another network, or lacks our request protocol.
    pub(super) is_incompatible: bool,
    /// The status that we sent it last, and when.
    last_told: Option<(OwnStatus, Instant)>,
    /// Our status request that it has not answered yet.
    pub(super) status_request: Option<OutboundRequestId>,
    pub(super) checkpoints: CheckpointExchange,
    pub(super) allowance: Allowance,
    pub(super) traffic: Arc<Traffic>,
    /// When a ping last succeeded or failed.
    pub(super) pinged_at: Instant,
    bytes_at_last_ping: u64,
    clock_offsets: Option<ClockOffsets>,
}

impl Peer {
    pub(super) fn new(address: Multiaddr, outbound: bool, allowance: Allowance) -> Self {
        Self {
            connections: BTreeMap::new(),
            address,
            outbound,
            agent: String::new(),
            connected_at: Instant::now(),
            is_incompatible: false,
            last_told: None,
            status_request: None,
            checkpoints: CheckpointExchange::default(),
            allowance,
            traffic: Arc::default(),
            pinged_at: Instant::now(),
            bytes_at_last_ping: 0,
            clock_offsets: None,
        }
    }

    pub(super) fn origin(&self) -> Option<IpAddr> {
        direct_origin(&self.address)
    }

    /// With `is_dial_back`, we opened this connection because a peer asked us to.
    pub(super) fn add_connection(
        &mut self,
        id: ConnectionId,
        address: &Multiaddr,
        is_dial_back: bool,
    ) {
        let now = Instant::now();
        let is_direct = !is_circuit(address);
        let was_direct = !is_circuit(&self.address);
        let has_direct_connection = was_direct && !self.connections.is_empty();
        let is_spare = has_direct_connection && (!is_direct || is_dial_back);
        let spare_since = if is_spare { Some(now) } else { None };
        if is_direct && !was_direct {
            self.address = address.clone();
            for relayed in self.connections.values_mut() {
                relayed.spare_since = Some(now);
            }
        }
        // The peer may have restarted, with other settings, before its old connection has closed.
        self.checkpoints = CheckpointExchange::default();
        self.connections.insert(id, Connection { address: address.clone(), spare_since });
    }

    pub(super) fn has_connection_beside(&self, id: ConnectionId) -> bool {
        self.connections.keys().any(|open| *open != id)
    }

    /// Takes away one of several connections. If it was the one to stay, a spare one stays instead.
    pub(super) fn remove_connection(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
        let best = self
            .connections
            .values_mut()
            .min_by_key(|open| (open.spare_since.is_some(), is_circuit(&open.address)));
        if let Some(best) = best {
            best.spare_since = None;
            self.address = best.address.clone();
        }
    }

    /// The spare connections whose time is over.
    pub(super) fn expired_connections(&self) -> impl Iterator<Item = ConnectionId> {
        self.connections
            .iter()
            .filter(|(_, open)| open.spare_since.is_some_and(|since| since.elapsed() > SPARE_TIME))
            .map(|(id, _)| *id)
    }

    /// Whether to send it our status now. It gets one at a time.
    pub(super) fn needs_status(&self, own: OwnStatus) -> bool {
        let is_informed =
            self.last_told.is_some_and(|(told, at)| told == own && at.elapsed() <= STATUS_INTERVAL);
        !is_informed && self.status_request.is_none()
    }

    pub(super) fn note_status_sent(&mut self, own: OwnStatus, request: OutboundRequestId) {
        self.last_told = Some((own, Instant::now()));
        self.status_request = Some(request);
    }

    /// Notes a ping, and says whether responses have been passing since the last one.
    pub(super) fn note_ping(&mut self) -> bool {
        let bytes = self.traffic.received_bytes() + self.traffic.sent_bytes();
        let has_progressed = bytes - self.bytes_at_last_ping >= LEAST_PROGRESS;
        self.bytes_at_last_ping = bytes;
        self.pinged_at = Instant::now();
        has_progressed
    }

    pub(super) fn note_clock_offset(&mut self, latest_ms: i64) {
        let previous_ms = self.clock_offsets.map_or(latest_ms, |before| before.latest_ms);
        self.clock_offsets = Some(ClockOffsets { latest_ms, previous_ms });
    }

    /// The smaller of its last two offsets, so that one delayed status shows no difference.
    pub(super) fn clock_offset_ms(&self) -> Option<i64> {
        let ClockOffsets { latest_ms, previous_ms } = self.clock_offsets?;
        Some(std::cmp::min_by_key(latest_ms, previous_ms, |offset| offset.unsigned_abs()))
    }
}

/// The origin that a peer at this address answers for. A relayed peer has none, as the address is
/// the relay's.
fn direct_origin(address: &Multiaddr) -> Option<IpAddr> {
    if is_circuit(address) { None } else { origin_of(address) }
}

struct Departure {
    id: PeerId,
    origin: Option<IpAddr>,
    allowance: Allowance,
}

/// The latest peers that have left, oldest first. A peer must not escape the ban of its address by
/// leaving while its block is checked, nor refill its allowance by coming back.
#[derive(Default)]
pub(super) struct Departed(VecDeque<Departure>);

impl Departed {
    pub(super) fn push(&mut self, id: PeerId, peer: &Peer) {
        if self.0.len() == MAX_DEPARTED {
            self.0.pop_front();
        }
        self.0.push_back(Departure { id, origin: peer.origin(), allowance: peer.allowance });
    }

    pub(super) fn origin_of(&self, id: PeerId) -> Option<IpAddr> {
        self.0.iter().rfind(|left| left.id == id)?.origin
    }

    /// The allowance of a peer that connects: what it, or the last peer from its origin, left with.
    pub(super) fn allowance_for(&self, id: PeerId, address: &Multiaddr) -> Allowance {
        let origin = direct_origin(address);
        let last = self
            .0
            .iter()
            .rfind(|left| left.id == id || (origin.is_some() && left.origin == origin));
        last.map_or_else(Allowance::full, |left| left.allowance)
    }
}
