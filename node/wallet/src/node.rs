//! What a payer asks of a node, and how a payment is handed to it.

use std::{thread, time::Duration};

use zpu_api::{
    Account, Client, ClientError, ErrorCode, ErrorDetail, History, Mempool, MempoolQuery,
    SyncState, TransactionInfo, TransactionReceipt, TransactionStatus,
};
use zpu_consensus::{Address, Hash, Transaction, VerifiedTransaction};

use crate::{
    Error,
    checks::{self, FalseAnswer},
};

/// The most items that a node lists at once.
pub const PAGE: usize = 500;
/// A request that gets no answer is made this often in all.
const TRIES: usize = 4;
/// A node that says "too fast" is given this many pauses of a second.
const RATE_PAUSES: usize = 30;
/// The codes with which a node says that it has not taken a payment. Any other leaves that open.
const REFUSALS: [ErrorCode; 6] = [
    ErrorCode::NonceTaken,
    ErrorCode::BadNonce,
    ErrorCode::FeeTooLow,
    ErrorCode::InsufficientBalance,
    ErrorCode::PoolFull,
    ErrorCode::DiskFull,
];

/// Where a node's chain stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    /// The hash that identifies the chain.
    pub genesis: Hash,
    /// The last block of the best chain.
    pub block: BlockId,
    /// That of the highest pin on the best chain.
    pub final_height: Option<u64>,
    /// Whether the node has caught up.
    pub is_synced: bool,
    /// Whether it has forgotten the payments of old blocks.
    pub is_pruned: bool,
}

/// A block, by its height and hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId {
    /// The number of its ancestors.
    pub height: u64,
    /// Its hash.
    pub hash: Hash,
}

/// On what terms a payment is handed to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Submission {
    /// It replaces nothing, and nobody has sent its salted signature before.
    First,
    /// It replaces nothing.
    Again,
    /// It may take the place of waiting payments.
    Replacing,
}

/// What has come of handing a payment to a node.
#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    /// The node has it.
    Accepted(TransactionStatus),
    /// The node is said not to have taken it. It may be mined all the same.
    Refused(ErrorDetail),
    /// It may have arrived or not.
    Uncertain,
}

/// What has come of asking a node for a nonce.
#[derive(Clone, Debug, PartialEq)]
pub enum Reservation {
    /// Nothing speaks against signing for it.
    Granted,
    /// Another payer has it, or the node would not take the payment.
    Refused(ErrorDetail),
}

/// The calls that a payer makes. [`Client`] makes them over HTTP.
pub trait Node {
    /// Where its chain stands.
    fn tip(&self) -> Result<Tip, ClientError>;
    /// The hash of the best chain's block at this height, if the node knows of one.
    fn best_hash(&self, height: u64) -> Result<Option<Hash>, ClientError>;
    /// An account at the tip.
    fn account(&self, address: &Address) -> Result<Account, ClientError>;
    /// Up to [`PAGE`] of the waiting payments from or to an address.
    fn mempool(&self, address: &Address, offset: usize) -> Result<Mempool, ClientError>;
    /// A page of an address's history, newest first.
    fn history(&self, address: &Address, cursor: Option<&str>) -> Result<History, ClientError>;
    /// A waiting or confirmed payment.
    fn transaction(&self, id: &Hash) -> Result<Option<TransactionInfo>, ClientError>;
    /// Asks it to keep a trial's nonce for a few seconds.
    fn reserve(&self, trial: &Transaction) -> Result<(), ClientError>;
    /// Hands it a payment, in one request.
    fn submit(
        &self,
        payment: &Transaction,
        submission: Submission,
    ) -> Result<TransactionReceipt, ClientError>;
}

impl Node for Client {
    fn tip(&self) -> Result<Tip, ClientError> {
        let status = with_retries(|| self.status())?;
        Ok(Tip {
            genesis: status.genesis_hash,
            block: BlockId { height: status.height, hash: status.best_hash },
            final_height: status.final_height,
            is_synced: status.sync == SyncState::Synced,
            is_pruned: status.earliest_body > 0,
        })
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, ClientError> {
        let blocks = match with_retries(|| self.blocks(Some(height), 1)) {
            Err(error) if error.code() == Some(&ErrorCode::Pruned) => return Ok(None),
            other => other?.blocks,
        };
        Ok(blocks.iter().find(|block| block.height == height).map(|block| block.hash))
    }

    fn account(&self, address: &Address) -> Result<Account, ClientError> {
        with_retries(|| Client::account(self, address))
    }

    fn mempool(&self, address: &Address, offset: usize) -> Result<Mempool, ClientError> {
        with_retries(|| {
            Client::mempool(
                self,
                MempoolQuery { address: Some(*address), offset, limit: Some(PAGE) },
            )
        })
    }

    fn history(&self, address: &Address, cursor: Option<&str>) -> Result<History, ClientError> {
        with_retries(|| Client::history(self, address, cursor, PAGE))
    }

    fn transaction(&self, id: &Hash) -> Result<Option<TransactionInfo>, ClientError> {
        match with_retries(|| Client::transaction(self, id)) {
            Err(error) if error.code() == Some(&ErrorCode::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }

    fn reserve(&self, trial: &Transaction) -> Result<(), ClientError> {
        with_retries(|| self.reserve_nonce(trial)).map(drop)
    }

    fn submit(
        &self,
        payment: &Transaction,
        submission: Submission,
    ) -> Result<TransactionReceipt, ClientError> {
        within_rate_limit(|| match submission {
            Submission::First => self.submit_unique_transaction(payment),
            Submission::Again => self.submit_new_transaction(payment),
            Submission::Replacing => self.submit_transaction(payment),
        })
    }
}

/// Makes one of many calls, and waits if the node says that they come too fast.
fn within_rate_limit<T>(call: impl Fn() -> Result<T, ClientError>) -> Result<T, ClientError> {
    for _ in 0..RATE_PAUSES {
        match call() {
            Err(error) if error.code() == Some(&ErrorCode::RateLimited) => {
                thread::sleep(Duration::from_secs(1));
            }
            other => return other,
        }
    }
    call()
}

/// Makes a call that changes nothing. It waits if the node says that calls come too fast, and
/// repeats one that gets no answer.
pub fn with_retries<T>(call: impl Fn() -> Result<T, ClientError>) -> Result<T, ClientError> {
    for _ in 1..TRIES {
        match within_rate_limit(&call) {
            Err(error) if error.code().is_none() => {}
            other => return other,
        }
    }
    within_rate_limit(call)
}

/// Asks a node for a trial's nonce.
///
/// Safety does not rest on the answer. So where the node, or a proxy before it, has no such route,
/// the payer goes on without a reservation.
pub(crate) fn reserve(node: &impl Node, trial: &Transaction) -> Result<Reservation, Error> {
    match node.reserve(trial) {
        Err(ClientError::Refused(refusal)) if REFUSALS.contains(&refusal.code) => {
            Ok(Reservation::Refused(refusal))
        }
        Err(error @ ClientError::Unreachable { .. }) => Err(error.into()),
        _ => Ok(Reservation::Granted),
    }
}

/// Hands a payment to a node. After an error it may have arrived or not.
pub(crate) fn deliver(
    node: &impl Node,
    genesis: &Hash,
    payment: &VerifiedTransaction,
    submission: Submission,
) -> Result<Delivery, Error> {
    let id = payment.id();
    let mut tries = 1;
    let refusal = loop {
        match node.submit(payment, submission) {
            Ok(receipt) if receipt.id == id => return Ok(Delivery::Accepted(receipt.status)),
            Ok(_) => return Err(FalseAnswer { id, cause: "its receipt is another's" }.into()),
            Err(ClientError::Refused(refusal)) if REFUSALS.contains(&refusal.code) => {
                break refusal;
            }
            Err(error) if error.code().is_some() || tries == TRIES => return Err(error.into()),
            Err(_) => tries += 1,
        }
    };
    // The refusal may be of a second copy, made on the way.
    if let Some(info) = node.transaction(&id)? {
        checks::transaction(genesis, id, &info)?;
        return Ok(Delivery::Accepted(info.status));
    }
    Ok(if tries == 1 { Delivery::Refused(refusal) } else { Delivery::Uncertain })
}
