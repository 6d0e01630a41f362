//! The number of accounts, and the largest.
//!
//! An index by balance would double the writes of every payment. So all accounts are read once in a
//! run, and from then on only those that differ between one view and the next.

use std::collections::BTreeSet;

use zpu_consensus::{Account, Address, ChainIndex};

use super::{figures::Richest, leaders::Leaders};
use crate::{StoreError, View};

/// If the blocks between two views name more accounts than this, all accounts are read afresh.
const MAX_TOUCHED: usize = 1 << 18;

pub(super) struct Accounts {
    /// The view that the figures are of.
    view: View,
    count: u64,
    leaders: Leaders,
}

impl Accounts {
    /// The figures of `view`, from those of an earlier view of the same database if there are any.
    pub(super) fn of(view: &View, earlier: Option<Self>, shown: usize) -> Result<Self, StoreError> {
        if let Some(mut accounts) = earlier
            && let Some(touched) = touched_between(&accounts.view, view)?
        {
            let before = accounts.view.accounts(&touched)?;
            let after = view.accounts(&touched)?;
            for (index, address) in touched.into_iter().enumerate() {
                accounts.change(address, before[index], after[index]);
            }
            accounts.view = view.clone();
            if !accounts.leaders.is_depleted() {
                return Ok(accounts);
            }
        }
        let mut accounts = Self { view: view.clone(), count: 0, leaders: Leaders::new(shown) };
        view.for_each_account(|address, account| {
            accounts.change(address, Account::default(), account)
        })?;
        Ok(accounts)
    }

    fn change(&mut self, address: Address, before: Account, after: Account) {
        self.count += u64::from(after.exists());
        self.count -= u64::from(before.exists());
        self.leaders.change(address, before.balance, after.balance);
    }

    pub(super) fn richest(&self) -> Richest {
        Richest { accounts: self.count, largest: self.leaders.shown() }
    }
}

/// The addresses that the blocks above the fork of two views touch, ascending. Gives `None` if they
/// are too many, or if some of those blocks are pruned.
fn touched_between(old: &View, new: &View) -> Result<Option<Vec<Address>>, StoreError> {
    let mut fork = old.tip().height().min(new.tip().height());
    while fork > 0 && old.best_hash(fork)? != new.best_hash(fork)? {
        fork -= 1;
    }
    let mut touched = BTreeSet::new();
    let mut named = 0;
    for view in [old, new] {
        for height in fork + 1..=view.tip().height() {
            if height < view.earliest_body() || named > MAX_TOUCHED {
                return Ok(None);
            }
            let undo = view.undo_record(height)?;
            named += undo.len();
            touched.extend(undo.into_iter().map(|(address, _)| address));
        }
    }
    Ok(Some(touched.into_iter().collect()))
}
