//! The node's requests and questions that peers have not answered yet.
//!
//! libp2p spreads them over all of a peer's connections, and a spare connection closes after a few
//! seconds. What is lost with one connection is therefore asked again on another.

use std::collections::HashMap;

use libp2p::{
    request_response::{OutboundFailure, OutboundRequestId},
    swarm::ConnectionId,
};

use crate::{
    network::{command::Reply, frame::request_error, peer::Peer},
    wire::RequestError,
};

/// Without a limit, a peer could hold a question for ever by replacing its connections.
const MAX_RETRIES: usize = 2;

pub(super) struct OpenQuestion<Q, A> {
    pub(super) question: Q,
    reply: Reply<A>,
    retries: usize,
}

impl<Q, A> OpenQuestion<Q, A> {
    pub(super) fn new(question: Q, reply: Reply<A>) -> Self {
        Self { question, reply, retries: 0 }
    }
}

/// Why a question got no answer.
pub(super) struct Failure {
    error: RequestError,
    is_worth_retrying: bool,
}

impl Failure {
    /// `peer` is `None` if it has left.
    pub(super) fn new(
        failure: OutboundFailure,
        peer: Option<&Peer>,
        connection: ConnectionId,
    ) -> Self {
        let error = request_error(failure);
        let has_another_connection =
            peer.is_some_and(|peer| peer.has_connection_beside(connection));
        Self { is_worth_retrying: error == RequestError::Closed && has_another_connection, error }
    }
}

/// The open questions of one protocol.
pub(super) struct OpenQuestions<Q, A>(HashMap<OutboundRequestId, OpenQuestion<Q, A>>);

impl<Q, A> Default for OpenQuestions<Q, A> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Q, A> OpenQuestions<Q, A> {
    pub(super) fn add(&mut self, id: OutboundRequestId, open: OpenQuestion<Q, A>) {
        self.0.insert(id, open);
    }

    pub(super) fn finish(&mut self, id: OutboundRequestId, result: Result<A, RequestError>) {
        if let Some(open) = self.0.remove(&id) {
            // An error means that the node no longer waits.
            open.reply.send(result).ok();
        }
    }

    /// Gives a question that has failed back to be asked again, or else finishes it.
    pub(super) fn retry_or_fail(
        &mut self,
        id: OutboundRequestId,
        failure: Failure,
    ) -> Option<OpenQuestion<Q, A>> {
        let open = self.0.get_mut(&id)?;
        if failure.is_worth_retrying && open.retries < MAX_RETRIES {
            open.retries += 1;
            return self.0.remove(&id);
        }
        self.finish(id, Err(failure.error));
        None
    }
}
