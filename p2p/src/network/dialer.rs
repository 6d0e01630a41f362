//! Which known peers to dial, and when to look for more.

use std::time::{Duration, Instant};

use libp2p::{PeerId, Swarm, swarm::dial_opts::DialOpts};

use super::{Config, behaviour::Behaviour, book::Book};
use crate::limits::TARGET_OUTBOUND;

const MAX_LOOKUP_INTERVAL: Duration = Duration::from_secs(60);
/// Dials to known peers that start in one tick.
const DIALS_PER_TICK: usize = 2;

pub(super) struct Dialer {
    pub(super) book: Book,
    lookup_interval: Duration,
    next_lookup: Instant,
}

impl Dialer {
    pub(super) fn new(config: &Config) -> Self {
        let now = Instant::now();
        Self {
            book: Book::from_saved(&config.known_peers),
            lookup_interval: Duration::from_millis(250),
            next_lookup: now,
        }
    }

    pub(super) fn tick(&mut self, swarm: &mut Swarm<Behaviour>) {
        let now = Instant::now();
        if now >= self.next_lookup
            && let Some(discovery) = swarm.behaviour_mut().discovery.as_mut()
            && discovery.kademlia.kbuckets().next().is_some()
        {
            discovery.kademlia.get_closest_peers(PeerId::random());
            self.lookup_interval = MAX_LOOKUP_INTERVAL.min(2 * self.lookup_interval);
            self.next_lookup = now + self.lookup_interval;
        }

        let gate = &swarm.behaviour().gate;
        let dialling = swarm.network_info().connection_counters().num_pending_outgoing() as usize;
        let missing = TARGET_OUTBOUND.saturating_sub(gate.outbound() + dialling / 2);
        if missing > 0 {
            let wanted = |peer: &PeerId| !swarm.is_connected(peer);
            for (peer, addresses) in self.book.take_due(missing.min(DIALS_PER_TICK), wanted) {
                if let Err(error) = swarm.dial(DialOpts::peer_id(peer).addresses(addresses).build())
                {
                    tracing::debug!(%peer, %error, "cannot dial a known peer");
                }
            }
        }
    }
}
