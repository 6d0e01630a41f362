//! What one visit has brought so far.

use std::time::{Duration, Instant};

use libp2p::{PeerId, identify, request_response::OutboundRequestId};
use zpu_consensus::Hash;

use super::{
    crawl::{Target, Visited},
    findings::Answer,
};
use crate::{
    address::without_id,
    limits::MAX_CONTACTS,
    network::identity::{agent_of, other_network},
    wire::contacts::{Contact, Contacts},
};

/// From the dial to the last answer.
const VISIT_TIME: Duration = Duration::from_secs(30);
/// A node names a random choice of those that it knows, so one that knows many is asked this often.
const CONTACT_ROUNDS: u32 = 3;

pub(super) struct Visit {
    pub(super) target: Target,
    began: Instant,
    /// Who is at the other end, once the connection is made.
    pub(super) peer: Option<PeerId>,
    pub(super) awaits_identity: bool,
    pub(super) status_request: Option<OutboundRequestId>,
    pub(super) contacts_request: Option<OutboundRequestId>,
    contact_rounds: u32,
    is_other_network: bool,
    pub(super) answer: Answer,
    contacts: Vec<Contact>,
    /// Why it has ended early.
    pub(super) failure: Option<String>,
}

impl Visit {
    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            began: Instant::now(),
            peer: None,
            awaits_identity: true,
            status_request: None,
            contacts_request: None,
            contact_rounds: 0,
            is_other_network: false,
            answer: Answer::default(),
            contacts: Vec::new(),
            failure: None,
        }
    }

    pub(super) fn take_identity(&mut self, peer: PeerId, identity: identify::Info, genesis: Hash) {
        if !self.awaits_identity {
            return;
        }
        self.awaits_identity = false;
        if let Some(reason) = other_network(&identity, genesis) {
            self.failure = Some(reason.to_string());
            self.is_other_network = true;
            return;
        }
        self.answer.agent = Some(agent_of(&identity));
        let addresses = identity.listen_addrs.into_iter().map(without_id).collect();
        self.contacts.push(Contact { peer, addresses });
    }

    /// Takes an answer with addresses, and says whether to ask for more.
    pub(super) fn take_contacts(&mut self, contacts: Contacts) -> bool {
        self.contact_rounds += 1;
        self.answer.is_full = contacts.is_full;
        let may_know_more = contacts.peers.len() == MAX_CONTACTS && !contacts.is_full;
        self.contacts.extend(contacts.peers);
        may_know_more && self.contact_rounds < CONTACT_ROUNDS
    }

    pub(super) fn is_over(&self) -> bool {
        let is_waiting = self.awaits_identity
            || self.status_request.is_some()
            || self.contacts_request.is_some();
        !is_waiting || self.failure.is_some() || self.began.elapsed() > VISIT_TIME
    }

    /// Whether a node that may be of this network has left a question open.
    pub(super) fn is_incomplete(&self) -> bool {
        let has_status = self.answer.status.is_some() || self.answer.is_full;
        let is_complete = self.answer.agent.is_some() && has_status && self.contact_rounds > 0;
        self.peer.is_some() && !self.is_other_network && !is_complete
    }

    /// A node counts as reached if it has given any answer that is particular to this network.
    pub(super) fn into_result(self) -> (Target, Result<Visited, String>) {
        let has_answered =
            self.answer.agent.is_some() || self.answer.status.is_some() || self.contact_rounds > 0;
        let result = match self.peer {
            Some(peer) if has_answered => {
                Ok(Visited { peer, answer: self.answer, contacts: self.contacts })
            }
            _ => Err(self.failure.unwrap_or_else(|| "it does not answer".into())),
        };
        (self.target, result)
    }
}
