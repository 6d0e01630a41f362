//! Follows connections as they open and close, and drops the peers that are of no use.
//!
//! A peer could hold a slot without ever taking part. So one that tells us no status in time, or
//! that does not answer pings, is disconnected.

use std::time::Duration;

use libp2p::{PeerId, core::ConnectedPoint, identify, ping, swarm::ConnectionId};

use super::state::{Driver, Guest};
use crate::{
    address::{Scope, is_circuit},
    limits::REQUEST_TIMEOUT,
    network::{
        identity::{agent_of, other_network},
        peer::Peer,
        probe::Reason,
    },
    wire::Protocol,
};

/// An incompatible peer stays this long, so that it learns why it is dropped.
const INCOMPATIBLE_TIME: Duration = Duration::from_secs(1);
/// A living connection reports the success or failure of a ping far more often than this.
const SILENT_TIME: Duration = Duration::from_secs(180);

impl Driver {
    pub(super) fn on_connected(
        &mut self,
        id: PeerId,
        connection: ConnectionId,
        endpoint: &ConnectedPoint,
    ) {
        let address = match endpoint {
            ConnectedPoint::Listener { local_addr, .. } if endpoint.is_relayed() => local_addr,
            _ => endpoint.get_remote_address(),
        };
        let gate = &self.swarm.behaviour().gate;
        if gate.is_guest(connection) {
            self.guests.insert(connection, Guest { address: address.clone(), is_answered: false });
            return;
        }
        let peer = self.peers.entry(id).or_insert_with(|| {
            let allowance = self.departed.allowance_for(id, address);
            Peer::new(address.clone(), endpoint.is_dialer(), allowance)
        });
        // A direct connection that follows a relayed one has come through a punched hole, and does
        // not show that strangers can dial us.
        let shows_reach =
            endpoint.is_listener() && !is_circuit(address) && !is_circuit(&peer.address);
        let is_dial_back = endpoint.is_dialer() && !gate.is_own_dial(connection);
        peer.add_connection(connection, address, is_dial_back);

        let best_address = peer.address.clone();
        self.update_peer_info(&id, |info| info.address = best_address);
        if shows_reach {
            self.info
                .send_modify(|info| info.reached_from = info.reached_from.max(Scope::of(address)));
        }
        self.bootnodes.on_connected(connection, id);
        if self.has_joined(&id) {
            self.on_joined(id);
        }
        self.send_statuses();
    }

    pub(super) fn on_closed(&mut self, id: PeerId, connection: ConnectionId) {
        self.bootnodes.on_closed(connection);
        self.guests.remove(&connection);
        if !self.swarm.is_connected(&id) {
            self.reservations.release(&id);
        }
        self.dialler.dials.remove(&connection);
        match self.peers.get_mut(&id) {
            Some(peer) if peer.has_connection_beside(connection) => {
                peer.remove_connection(connection);
                let best_address = peer.address.clone();
                self.update_peer_info(&id, |info| info.address = best_address);
            }
            _ => self.remove_peer(id),
        }
    }

    /// Closes the connections that have had their time, and drops the peers that have not joined.
    pub(super) fn close_expired_connections(&mut self) {
        let mut expired = self.swarm.behaviour().gate.expired_guests();
        expired.extend(self.peers.values().flat_map(Peer::expired_connections));
        for connection in expired {
            self.swarm.close_connection(connection);
        }
        let useless: Vec<PeerId> = self
            .peers
            .iter()
            .filter(|(id, peer)| self.is_useless(id, peer))
            .map(|(id, _)| *id)
            .collect();
        for id in useless {
            self.bootnodes.note_refusal(id, &"it does not say what its tip is".into());
            self.disconnect(id);
        }
    }

    fn is_useless(&self, id: &PeerId, peer: &Peer) -> bool {
        let connected_for = peer.connected_at.elapsed();
        if peer.is_incompatible {
            return connected_for > INCOMPATIBLE_TIME;
        }
        // libp2p reports nothing more of a connection whose task has panicked, not even its end.
        let is_lost = self.connection_tasks.panics() > 0 && peer.pinged_at.elapsed() > SILENT_TIME;
        is_lost || (connected_for > REQUEST_TIMEOUT && !self.has_joined(id))
    }

    pub(super) fn on_ping(&mut self, event: ping::Event) {
        let Some(peer) = self.peers.get_mut(&event.peer) else { return };
        let is_link_busy = peer.note_ping();
        match event.result {
            Ok(time) => self
                .update_peer_info(&event.peer, |info| info.ping_ms = Some(time.as_millis() as u32)),
            // On a slow link a ping waits behind the responses.
            Err(_) if is_link_busy => {}
            Err(_) => {
                self.swarm.close_connection(event.connection);
            }
        }
    }

    pub(super) fn on_identified(
        &mut self,
        id: PeerId,
        connection: ConnectionId,
        identity: identify::Info,
    ) {
        let incompatibility = self.incompatibility_of(&identity);
        let Some(peer) = self.peers.get_mut(&id) else {
            if incompatibility.is_none() {
                self.learn_from_guest(connection, id, identity.listen_addrs);
            }
            return;
        };
        if let Some(reason) = incompatibility {
            let is_bootnode = self.bootnodes.note_refusal(id, &reason);
            if !is_bootnode {
                tracing::debug!(peer = %id, address = %peer.address, "{reason}");
            }
            peer.is_incompatible = true;
            self.dialler.planner.forget(&id);
            return;
        }
        self.reachability.listed.note_observed(&self.swarm, &identity.observed_addr);
        let agent = agent_of(&identity);
        peer.agent.clone_from(&agent);
        self.reachability.on_identified(&mut self.swarm, id, peer, &identity.protocols);
        self.update_peer_info(&id, |info| info.agent = agent);
        self.learn_from_peer(id, identity.listen_addrs);
    }

    /// Why we cannot work with a peer, if we cannot.
    fn incompatibility_of(&self, identity: &identify::Info) -> Option<Reason> {
        if let Some(reason) = other_network(identity, self.params.genesis().hash) {
            return Some(reason);
        }
        let requests = Protocol::Requests.name(&self.params.genesis().hash);
        if !identity.protocols.iter().any(|protocol| protocol.as_ref() == requests) {
            let agent = agent_of(identity);
            return Some(format!(
                "it runs {agent}, which lacks our request protocol. Upgrade it to 0.2.0 or later"
            ).into());
        }
        None
    }
}
