//! What can wake the thread that waits on a link to a worker.

use super::protocol::Reply;

pub(super) enum Event {
    Reply(Reply),
    /// A line that could not be read as a reply.
    Malformed(String),
    /// The worker's output has ended.
    Closed,
    /// Another thread wants the waiting one to look at the pool's state.
    Wake,
}
