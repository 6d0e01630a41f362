//! Why paying cannot go on.

use std::io;

use zpu_api::{ClientError, ErrorCode};

use crate::checks::FalseAnswer;

/// Why a round with the node has failed. Whatever was sent before may still be mined.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The node did not answer, or answered with an error.
    #[error(transparent)]
    Node(#[from] ClientError),
    /// An answer failed its check.
    #[error(transparent)]
    FalseAnswer(#[from] FalseAnswer),
    /// The node lacks blocks, or cannot know whether it does.
    #[error(
        "the node has not caught up, and cannot tell what has been paid: wait until `zpu-cli status` says synced"
    )]
    Behind,
    /// The node's answers do not fit together, as during a reorganisation.
    #[error("the node's answers do not fit together, as during a reorganisation: try again")]
    Changing,
    /// Another node has taken the first one's address.
    #[error("the node has changed to another chain")]
    OtherChain,
    /// A note could not be written, so its payment was not sent.
    #[error("cannot write the record: {0}")]
    Record(io::Error),
    /// The time given has passed.
    #[error("the time is up")]
    TimedOut,
    /// The caller has asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Node(error) => error.code() != Some(&ErrorCode::Unauthorized),
            Self::Behind | Self::Changing => true,
            _ => false,
        }
    }
}
