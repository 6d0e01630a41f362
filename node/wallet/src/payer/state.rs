//! What can be said of an intent.

use std::fmt;

use zpu_api::{ErrorDetail, TransactionStatus};
use zpu_consensus::{VerifiedTransaction, amount::format};

use crate::view::Obstacle;

/// How far an intent has come, going by the last view. Its text explains that to people.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// The node does not have it: it is new, or the node has lost it.
    Unsent,
    /// The node has not taken it, and it is tried again after the next block.
    Deferred(ErrorDetail),
    /// The node has not taken it, and waiting will not help.
    Refused(ErrorDetail),
    /// Its payment waits in the node's mempool.
    Sent {
        /// The payment.
        payment: VerifiedTransaction,
        /// `pending` or `queued`.
        status: TransactionStatus,
        /// What keeps it out of the next block.
        obstacle: Option<Obstacle>,
    },
    /// Its payment is on the best chain.
    Paid {
        /// The payment.
        payment: VerifiedTransaction,
        /// The height of its block.
        height: u64,
        /// 1 in the tip.
        confirmations: u64,
        /// Whether its block is at or below a pin.
        is_final: bool,
    },
    /// Another payment has its nonce.
    Displaced {
        /// That payment.
        rival: VerifiedTransaction,
        /// 0 while that one waits, and either may be mined.
        confirmations: u64,
    },
    /// Its nonce is used, in a block that the node has pruned.
    Unknown,
}

impl State {
    /// One word for it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unsent | Self::Deferred(_) => "unsent",
            Self::Refused(_) => "refused",
            Self::Sent { .. } => "sent",
            Self::Paid { .. } => "paid",
            Self::Displaced { .. } => "displaced",
            Self::Unknown => "unknown",
        }
    }

    /// Its payment, if that is sent or paid.
    pub fn payment(&self) -> Option<&VerifiedTransaction> {
        match self {
            Self::Sent { payment, .. } | Self::Paid { payment, .. } => Some(payment),
            _ => None,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsent => write!(f, "the node does not have it"),
            Self::Deferred(refusal) | Self::Refused(refusal) => {
                write!(f, "the node refused it: {} ({})", refusal.message, refusal.code)
            }
            Self::Sent { payment, obstacle: None, .. } => {
                write!(f, "sent {}, which waits for a block", payment.id())
            }
            Self::Sent { payment, obstacle: Some(obstacle), .. } => {
                write!(f, "sent {}, which is held up, because {obstacle}", payment.id())
            }
            Self::Paid { payment, height, confirmations, is_final } => {
                write!(f, "paid by {}, in block {height}, {confirmations} deep", payment.id())?;
                if *is_final { write!(f, " and final") } else { Ok(()) }
            }
            Self::Displaced { rival, confirmations } => {
                write!(f, "another payment with nonce {} ", rival.nonce)?;
                match confirmations {
                    0 => write!(f, "is waiting")?,
                    depth => write!(f, "was confirmed in its place, {depth} deep")?,
                }
                write!(f, ": {}, of {} ZPU to {}", rival.id(), format(rival.amount), rival.to)
            }
            Self::Unknown => write!(
                f,
                "unknown: this node has pruned the block that used its nonce. Ask an archive node"
            ),
        }
    }
}

/// What a caller waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The node has taken or refused each intent.
    Offered,
    /// The node has each intent, though a full mempool may take blocks to make room.
    Sent,
    /// Each is paid, with this many confirmations or in a final block.
    Paid(u64),
}

impl Goal {
    /// Whether an intent in this state has come far enough.
    pub fn is_met_by(self, state: &State) -> bool {
        match (self, state) {
            (Self::Paid(wanted), State::Paid { confirmations, is_final, .. }) => {
                *is_final || *confirmations >= wanted
            }
            (Self::Paid(_), _) => false,
            (Self::Offered | Self::Sent, _) => state.payment().is_some(),
        }
    }
}
