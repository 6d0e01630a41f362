//! Building the next block.

use crate::{
    Account, Accumulator, Address, Change, Changes, Entry, Hash, Header, Params, RuleError,
    Transaction, merkle,
};

/// Transactions applied to a parent block, with no miner paid yet. That is the costly part, so
/// one draft serves any number of miners and timestamps.
#[derive(Clone)]
pub struct Draft {
    parent: Entry,
    tx_root: Hash,
    changes: Changes,
    accumulator: Accumulator,
    fees: u64,
}

/// A block that lacks only its nonce, and the state that it leads to.
pub struct Unsealed {
    /// The header, with nonce 0.
    pub header: Header,
    /// The miner's account before and after it is paid, which follows [`Draft::changes`].
    pub payment: Change,
    /// The accumulator of the new state.
    pub accumulator: Accumulator,
}

impl Draft {
    /// `changes` are the accounts of `transactions` as [`Changes::load`] read them from the
    /// parent's state, and `accumulator` is that state's. Signatures are not checked.
    pub fn new(
        parent: &Entry,
        mut accumulator: Accumulator,
        mut changes: Changes,
        transactions: &[Transaction],
    ) -> Result<Self, RuleError> {
        let fees = changes.transfer(transactions)?;
        accumulator.apply(&changes);
        let tx_root = merkle::root(&Transaction::ids(transactions));
        Ok(Self { parent: *parent, tx_root, changes, accumulator, fees })
    }

    /// What the transactions do to the accounts.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The block that pays `miner`, whose account in the parent's state is `account`.
    pub fn pay(
        &self,
        params: &Params,
        miner: Address,
        account: Account,
        timestamp_ms: u64,
    ) -> Result<Unsealed, RuleError> {
        let height = self.parent.height() + 1;
        let before = self.changes.get(&miner).unwrap_or(account);
        let mut payment = Change { address: miner, before, after: before };
        payment.after.earn(params, height, self.fees)?;
        let mut accumulator = self.accumulator.clone();
        accumulator.apply(&[payment]);
        let header = Header {
            version: params.rules(height).version,
            height,
            parent: self.parent.hash,
            tx_root: self.tx_root,
            state_root: accumulator.root(),
            miner,
            timestamp_ms,
            difficulty: params.difficulty(&self.parent, timestamp_ms),
            nonce: 0,
        };
        Ok(Unsealed { header, payment, accumulator })
    }
}
