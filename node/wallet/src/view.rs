//! An account as a node shows it at one moment: which payment holds each nonce.

use std::{collections::BTreeMap, fmt};

use zpu_api::TransactionStatus;
use zpu_consensus::{Address, Hash, VerifiedTransaction};

use crate::node::BlockId;

/// A block with this many confirmations is taken to stay on the best chain.
pub const SAFE_DEPTH: u64 = 100;

/// Where a payment is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the node's mempool, `pending` or `queued`.
    Waiting(TransactionStatus),
    /// On the best chain.
    Mined(BlockId),
}

/// The payment that has one of the account's nonces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The payment.
    pub payment: VerifiedTransaction,
    /// Where it is.
    pub place: Place,
}

impl Holder {
    /// A payment that a node says it holds. Only the history shows one on the best chain.
    pub(crate) fn waiting(payment: VerifiedTransaction, status: TransactionStatus) -> Self {
        let status = match status {
            TransactionStatus::Queued => TransactionStatus::Queued,
            _ => TransactionStatus::Pending,
        };
        Self { payment, place: Place::Waiting(status) }
    }

    /// Whether it is on the best chain.
    pub fn is_mined(&self) -> bool {
        matches!(self.place, Place::Mined(_))
    }
}

/// An account as a node shows it. Every payment in it has passed its checks.
#[derive(Clone, Debug)]
pub struct View {
    /// The account.
    pub address: Address,
    /// The last block of the best chain.
    pub tip: BlockId,
    /// The blocks up to this height are final, as a pin holds them on the best chain.
    pub final_height: Option<u64>,
    /// Whether the node has caught up. Nothing is paid by the view of one that has not.
    pub is_synced: bool,
    /// Units that it holds at the tip.
    pub balance: u64,
    /// Its lowest nonce that no block has used.
    pub nonce: u64,
    /// The lowest fee that the node takes.
    pub minimum_fee: u64,
    /// A fee that the node thinks enough for the next block.
    pub fee_estimate: u64,
    /// By nonce: every waiting payment, and those mined ones that were asked for. One that was
    /// asked for, is mined and is missing here has been pruned.
    pub holders: BTreeMap<u64, Holder>,
}

impl View {
    /// How deep a payment is: 1 in the tip, and 0 while it waits.
    pub fn confirmations(&self, holder: &Holder) -> u64 {
        match holder.place {
            Place::Waiting(_) => 0,
            Place::Mined(block) => self.tip.height.saturating_sub(block.height) + 1,
        }
    }

    /// Whether a payment is in a final block.
    pub fn is_final(&self, holder: &Holder) -> bool {
        matches!(holder.place, Place::Mined(block) if Some(block.height) <= self.final_height)
    }

    /// Whether no reorganisation is expected to undo a payment. This alone decides that its nonce
    /// is gone for good.
    pub fn is_settled(&self, holder: &Holder) -> bool {
        self.is_final(holder) || self.confirmations(holder) >= SAFE_DEPTH
    }

    /// The waiting payments, lowest nonce first.
    pub fn waiting(&self) -> impl Iterator<Item = &Holder> {
        self.holders.range(self.nonce..).map(|(_, holder)| holder)
    }

    /// The lowest nonce that no payment has.
    pub fn next_nonce(&self) -> u64 {
        let mut next = self.nonce;
        while self.holders.contains_key(&next) && next < u64::MAX {
            next += 1;
        }
        next
    }

    /// Units that the waiting payments leave.
    pub fn spendable(&self) -> u128 {
        let committed: u128 = self.waiting().map(|holder| holder.payment.cost()).sum();
        u128::from(self.balance).saturating_sub(committed)
    }

    /// What keeps each waiting payment out of the next block, by its nonce.
    pub fn obstacles(&self) -> BTreeMap<u64, Obstacle> {
        let mut obstacles = BTreeMap::new();
        let mut obstacle = None;
        let mut expected = self.nonce;
        for Holder { payment, place } in self.waiting() {
            let id = payment.id();
            let nonce = payment.nonce;
            // A low fee only delays, so what blocks for good is named before it.
            let is_blocked =
                matches!(obstacle, Some(Obstacle::Gap { .. } | Obstacle::Unfunded { .. }));
            if !is_blocked && nonce != expected {
                obstacle = Some(Obstacle::Gap { address: self.address, nonce: expected });
            } else if !is_blocked && *place == Place::Waiting(TransactionStatus::Queued) {
                obstacle = Some(Obstacle::Unfunded { id, nonce });
            } else if obstacle.is_none() && payment.fee < self.fee_estimate {
                obstacle = Some(Obstacle::LowFee { id, nonce });
            }
            obstacles.extend(obstacle.map(|obstacle| (nonce, obstacle)));
            expected = nonce.saturating_add(1);
        }
        obstacles
    }
}

/// What holds up a waiting payment: itself, or an earlier one. Its text names the way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant says what its fields are")]
pub enum Obstacle {
    /// No payment of this address has this earlier nonce.
    Gap { address: Address, nonce: u64 },
    /// The account cannot pay for the payment with this id and nonce.
    Unfunded { id: Hash, nonce: u64 },
    /// The payment with this id and nonce offers less than the next block needs.
    LowFee { id: Hash, nonce: u64 },
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gap { address, nonce } => write!(
                f,
                "no payment has the earlier nonce {nonce}: fill it with `zpu-cli send --nonce {nonce} --amount 0 --to {address} --key FILE`"
            ),
            Self::Unfunded { id, nonce } => write!(
                f,
                "the account cannot pay for the payment with nonce {nonce}: add funds, or run `zpu-cli cancel {id} --key FILE`"
            ),
            Self::LowFee { id, nonce } => write!(
                f,
                "the payment with nonce {nonce} offers too low a fee for the next block: run `zpu-cli bump {id} --key FILE`"
            ),
        }
    }
}
