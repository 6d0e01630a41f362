//! Passes gossip to the node within each peer's rates, and the node's verdicts back to gossipsub.

use std::time::Instant;

use libp2p::{
    PeerId,
    gossipsub::{self, MessageAcceptance, MessageId},
};
use zpu_consensus::Transaction;

use super::state::Driver;
use crate::{
    network::inbox::Gossip,
    verdict::Verdict,
    wire::{Topic, message_id},
};

/// A block counts once more against a peer's rate for each this many bytes.
const BLOCK_COST_BYTES: usize = 16 << 10;
/// Announcements that were dropped, and that may yet be passed on. Each holds up to 131 kB.
const MAX_DROPPED: usize = 16;

impl Driver {
    pub(super) fn publish(&mut self, topic: Topic, payload: Vec<u8>) {
        let name = self.topics.name_of(topic);
        // This may announce a block whose first announcement we dropped, and that we have synced
        // since. Gossipsub would refuse it as a duplicate. But it still holds the first copy, whose
        // verdict was held back, so accepting that one has it forwarded.
        let id = MessageId::new(&message_id(name.as_str(), &payload));
        if let Some(index) =
            self.dropped_announcements.iter().position(|(_, dropped)| *dropped == id)
            && let Some((peer, id)) = self.dropped_announcements.remove(index)
        {
            self.give_verdict(peer, &id, MessageAcceptance::Accept);
        }
        if let Err(error) = self.swarm.behaviour_mut().gossip.publish(name, payload) {
            tracing::debug!(?topic, %error, "not published");
        }
    }

    /// Gives gossipsub the node's verdict. That on a dropped block is held back for
    /// [`Self::publish`].
    pub(super) fn judge(&mut self, gossip: Gossip, verdict: Verdict) {
        if verdict == Verdict::Forward {
            return self.give_verdict(gossip.peer, &gossip.id, MessageAcceptance::Accept);
        }
        if gossip.topic == Topic::Transactions {
            return self.give_verdict(gossip.peer, &gossip.id, MessageAcceptance::Ignore);
        }
        self.dropped_announcements.push_back((gossip.peer, gossip.id));
        if self.dropped_announcements.len() > MAX_DROPPED
            && let Some((peer, id)) = self.dropped_announcements.pop_front()
        {
            self.give_verdict(peer, &id, MessageAcceptance::Ignore);
        }
    }

    fn give_verdict(&mut self, peer: PeerId, id: &MessageId, verdict: MessageAcceptance) {
        self.swarm.behaviour_mut().gossip.report_message_validation_result(id, &peer, verdict);
    }

    pub(super) fn on_gossip(&mut self, peer: PeerId, id: MessageId, message: gossipsub::Message) {
        let size = message.data.len();
        self.bytes_received += size as u64;
        if let Some(topic) = self.topics.named(&message.topic)
            && self.charge_for_gossip(peer, topic, size)
        {
            let queue = match topic {
                Topic::Blocks => &self.inbox.blocks,
                Topic::Transactions => &self.inbox.transactions,
            };
            let gossip = Gossip { peer, payload: message.data, id: id.clone(), topic };
            if queue.try_send(gossip).is_ok() {
                return;
            }
        } else {
            self.on_excess(peer);
        }
        self.give_verdict(peer, &id, MessageAcceptance::Ignore);
    }

    /// Counts a message against its sender's rate, and says whether it is within that.
    fn charge_for_gossip(&mut self, id: PeerId, topic: Topic, size: usize) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        let now = Instant::now();
        match topic {
            Topic::Blocks => peer.allowance.blocks.take(1 + size / BLOCK_COST_BYTES, now),
            Topic::Transactions => {
                peer.allowance.transactions.take(1 + size / Transaction::SIZE, now)
            }
        }
    }
}
