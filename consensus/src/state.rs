//! What a whole block does to the accounts that it touches.

use crate::{Account, Accumulator, Address, ChainSpec, Change, Header, RuleError, Transaction};

/// The accounts that a block touches, in ascending order of address.
#[derive(Clone, Debug)]
pub struct Changes(Vec<Change>);

impl Changes {
    /// Reads, in one call of `read`, each account that `transactions` or `miner` name.
    /// `read` gets ascending addresses and returns an account for each.
    pub fn load<E>(
        transactions: &[Transaction],
        miner: Option<Address>,
        read: impl FnOnce(&[Address]) -> Result<Vec<Account>, E>,
    ) -> Result<Self, E> {
        let mut addresses: Vec<_> =
            transactions.iter().flat_map(|tx| [tx.from, tx.to]).chain(miner).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let accounts = read(&addresses)?;
        let unchanged = |(address, before)| Change { address, before, after: before };
        Ok(Self(addresses.into_iter().zip(accounts).map(unchanged).collect()))
    }

    /// Applies in order the transactions that were loaded, and returns the sum of their fees.
    pub fn transfer(&mut self, transactions: &[Transaction]) -> Result<u64, RuleError> {
        let mut fees = 0u64;
        for (transaction, index) in transactions.iter().zip(0..) {
            let sender = self.loaded(&transaction.from);
            *sender = sender.debited(transaction, index)?;
            let recipient = self.loaded(&transaction.to);
            *recipient = recipient.credited(transaction.amount)?;
            fees = fees.checked_add(transaction.fee).ok_or(RuleError::Overflow)?;
        }
        Ok(fees)
    }

    /// Applies the block that was loaded to its parent's accumulator, and checks `state_root`.
    /// Returns the new accumulator and what the miner earned.
    pub fn apply_block(
        &mut self,
        spec: &ChainSpec,
        header: &Header,
        transactions: &[Transaction],
        parent: &Accumulator,
    ) -> Result<(Accumulator, u64), RuleError> {
        let fees = self.transfer(transactions)?;
        let earned = self.loaded(&header.miner).earn(spec, header.height, fees)?;
        let mut accumulator = parent.clone();
        accumulator.apply(&self.0);
        let computed = accumulator.root();
        let stated = header.state_root;
        if computed != stated {
            return Err(RuleError::BadStateRoot { computed, stated });
        }
        Ok((accumulator, earned))
    }

    /// The present value of an account, if it was loaded.
    pub fn get(&self, address: &Address) -> Option<Account> {
        self.position(address).map(|index| self.0[index].after)
    }

    fn position(&self, address: &Address) -> Option<usize> {
        self.0.binary_search_by(|change| change.address.cmp(address)).ok()
    }

    fn loaded(&mut self, address: &Address) -> &mut Account {
        let index = self.position(address).expect("`load` was given the same transactions");
        &mut self.0[index].after
    }
}

impl std::ops::Deref for Changes {
    type Target = [Change];

    fn deref(&self) -> &[Change] {
        &self.0
    }
}
