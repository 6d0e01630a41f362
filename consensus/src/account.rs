//! One account, and how a transaction or a reward changes it.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Address, ChainSpec, RuleError, Transaction};

/// An account. One whose fields are both zero does not exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Account {
    /// Units held.
    pub balance: u64,
    /// Transactions sent.
    pub nonce: u64,
}

impl Account {
    /// Whether the account is part of the state.
    pub fn exists(&self) -> bool {
        *self != Self::default()
    }

    /// The account after receiving `amount`.
    pub fn credited(self, amount: u64) -> Result<Self, RuleError> {
        Ok(Self { balance: self.balance.checked_add(amount).ok_or(RuleError::Overflow)?, ..self })
    }

    /// Pays the account for mining the block at `height`, and returns how much.
    pub(crate) fn earn(
        &mut self,
        spec: &ChainSpec,
        height: u64,
        fees: u64,
    ) -> Result<u64, RuleError> {
        // Rule: the miner is paid last, so a block cannot spend its own reward.
        let earned = fees.checked_add(spec.reward(height)).ok_or(RuleError::Overflow)?;
        *self = self.credited(earned)?;
        Ok(earned)
    }

    /// The account after sending the transaction at `index`.
    pub(crate) fn debited(self, transaction: &Transaction, index: u32) -> Result<Self, RuleError> {
        let Self { balance, nonce } = self;
        if transaction.nonce != nonce {
            return Err(RuleError::BadNonce { index, expected: nonce, found: transaction.nonce });
        }
        // Rule: the sender covers amount and fee before any credit, also when paying itself.
        let needed = transaction.cost();
        if needed > u128::from(balance) {
            return Err(RuleError::InsufficientBalance { index, balance, needed });
        }
        Ok(Self {
            balance: balance - transaction.amount - transaction.fee,
            nonce: nonce.checked_add(1).ok_or(RuleError::Overflow)?,
        })
    }
}

/// One account before and after a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// The account's address.
    pub address: Address,
    /// Its value in the parent's state.
    pub before: Account,
    /// Its value now.
    pub after: Account,
}
