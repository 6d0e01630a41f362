//! What can wake the thread that waits on a link to a worker.

use super::protocol::Reply;

pub(super) enum Event {
    Reply(Reply),
    /// A line that is no reply.
    Malformed(String),
    Closed,
    Wake,
}
