//! The checks of a node's answers. Whatever stands between a wallet and its node can change them.
//!
//! A payment proves itself: its fields hash to its id, and its signature is its sender's. Which
//! blocks make the best chain is the node's word, as a wallet checks no proof of work.

use zpu_api::{Block, Side, TransactionInfo, TransactionStatus, Transfer};
use zpu_consensus::{
    Hash, Header, Transaction, VerifiedTransaction,
    merkle::{self, Sibling},
};

/// An answer that no honest node gives.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the answer about {id} is false: {cause}. Do not trust this node, or what stands between it and you"
)]
pub struct FalseAnswer {
    /// The payment or the block that was asked about.
    pub id: Hash,
    /// What is wrong with the answer.
    pub cause: &'static str,
}

/// The payment with this `id`, if those are its fields and it is signed for this chain.
pub fn transfer(
    genesis: &Hash,
    id: Hash,
    fields: &Transfer,
) -> Result<VerifiedTransaction, FalseAnswer> {
    let false_answer = |cause| FalseAnswer { id, cause };
    let Transfer { from, to, amount, fee, nonce, .. } = *fields;
    let signature = fields.signature.as_slice().try_into();
    let signature = signature.map_err(|_| false_answer("its signature has the wrong size"))?;
    let transaction = Transaction { from, to, amount, fee, nonce, signature };
    if fields.id != id || transaction.id() != id {
        return Err(false_answer("its fields are not those of that id"));
    }
    transaction.verify(genesis).map_err(|_| false_answer("its sender has not signed it"))
}

/// Like [`transfer`]. A payment that is said to be confirmed must also be in its block's tree.
pub fn transaction(
    genesis: &Hash,
    id: Hash,
    info: &TransactionInfo,
) -> Result<VerifiedTransaction, FalseAnswer> {
    let payment = transfer(genesis, id, &info.transfer)?;
    let is_consistent = match (info.status, &info.block, &info.merkle_proof) {
        (TransactionStatus::Confirmed, Some(block), Some(proof)) => {
            let path = proof.iter().map(|step| match step.side {
                Side::Left => Sibling::Left(step.hash),
                Side::Right => Sibling::Right(step.hash),
            });
            merkle::climb(id, path) == block.tx_root
        }
        (TransactionStatus::Confirmed, ..) => false,
        (_, block, _) => block.is_none() && info.confirmations == 0,
    };
    if !is_consistent {
        return Err(FalseAnswer { id, cause: "it is not proved to be in its block" });
    }
    Ok(payment)
}

/// Checks that a block's fields give its hash, and that its payments are all of them, and signed.
pub fn block(genesis: &Hash, block: &Block) -> Result<(), FalseAnswer> {
    let summary = &block.summary;
    let mut ids = Vec::new();
    for fields in &block.transactions {
        ids.push(transfer(genesis, fields.id, fields)?.id());
    }
    let header = Header {
        version: summary.version,
        height: summary.height,
        parent: summary.parent,
        tx_root: summary.tx_root,
        state_root: summary.state_root,
        miner: summary.miner,
        timestamp_ms: summary.timestamp_ms,
        difficulty: summary.difficulty,
        nonce: summary.nonce,
    };
    if header.hash() != summary.hash || merkle::root(&ids) != summary.tx_root {
        return Err(FalseAnswer { id: summary.hash, cause: "its fields do not give that hash" });
    }
    Ok(())
}
