//! The node's decision on a gossip message. No message travels on before it has one.

/// What becomes of a gossip message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It goes on to other peers, as it came.
    Forward,
    /// It goes no further. That alone does not blame its sender.
    Drop,
}
