//! What can happen to a host: a message arrives, or one of its jobs is done.
//!
//! Every message is encoded and decoded on its way, by the code that a real node uses.

use std::sync::Arc;

use zpu_consensus::{Transaction, encode};
use zpu_node::snapshots::Input as SnapshotInput;
use zpu_p2p::{
    RequestError, relay, sync,
    wire::{self, Request, Response, StatusMessage, snapshots},
};

/// One run of one host. What is meant for an earlier run never reaches a later one.
#[derive(Clone, Copy)]
pub(crate) struct ProcessId {
    pub host: usize,
    pub run: u32,
}

/// The state machine that has made a request.
pub(crate) enum Asker {
    Sync(sync::Ticket),
    Relay(relay::Id),
    Replay(u64, sync::Ticket),
}

impl Asker {
    /// The event that brings it the request's result.
    pub(crate) fn reply(self, result: Result<Response, RequestError>) -> Event {
        match self {
            Self::Sync(ticket) => Event::SyncInput(sync::Input::Response(ticket, result)),
            Self::Relay(id) => Event::RelayInput(relay::Input::Response(id, result)),
            Self::Replay(id, ticket) => {
                Event::ArchiveInput(SnapshotInput::Response(id, ticket, result))
            }
        }
    }
}

pub(crate) enum Event {
    Status { from: usize, message: StatusMessage, sent_ms: u64 },
    Request { from: ProcessId, asker: Asker, request: Request },
    SnapshotQuestion { from: ProcessId, ticket: u64, question: snapshots::Question },
    Announcement { from: usize, payload: Arc<[u8]> },
    Transaction(Transaction),
    SyncJob(sync::Ticket, sync::Job),
    SyncInput(sync::Input),
    RelayJob(relay::Id, Box<relay::Job>),
    RelayInput(relay::Input),
    ArchiveInput(SnapshotInput),
}

impl Event {
    /// Replaces its message with what the receiver decodes, and gives the bytes that it takes on a
    /// link.
    pub(crate) fn pass_through_codec(&mut self) -> u64 {
        let bytes;
        match self {
            Self::Status { message, .. } => {
                bytes = encode(&Request::Status(*message));
                let Ok(Request::Status(decoded)) = Request::decode(&bytes) else {
                    panic!("{message:?} does not decode");
                };
                *message = decoded;
            }
            Self::Request { request, .. } => {
                bytes = encode(request);
                *request = Request::decode(&bytes).unwrap();
            }
            Self::SyncInput(sync::Input::Response(_, Ok(response)))
            | Self::RelayInput(relay::Input::Response(_, Ok(response)))
            | Self::ArchiveInput(SnapshotInput::Response(.., Ok(response))) => {
                bytes = encode(response);
                *response = Response::decode(&bytes).unwrap();
            }
            Self::SnapshotQuestion { question, .. } => {
                bytes = encode(question);
                *question = snapshots::Question::decode(&bytes).unwrap();
            }
            Self::ArchiveInput(SnapshotInput::Answer(_, Ok(answer))) => {
                bytes = encode(answer);
                *answer = snapshots::Answer::decode(&bytes).unwrap();
            }
            Self::Transaction(transaction) => {
                bytes = encode(&vec![transaction.clone()]);
                *transaction = wire::decode_transactions(&bytes).unwrap().items.remove(0);
            }
            // Relay decodes it itself.
            Self::Announcement { payload, .. } => return payload.len() as u64,
            _ => return 0,
        }
        bytes.len() as u64
    }
}
