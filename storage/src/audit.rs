//! Reads a whole database, to find damage and to compare it with another.

use zpu_consensus::{Account, Accumulator, Change, Hash};

use crate::{StoreError, View, backend::Scan, schema::Column};

/// Accounts that are added to the accumulator at once.
const BATCH_ACCOUNTS: usize = 1 << 14;

/// What reading every account and index yields. Two databases with one tip have equal audits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audit {
    /// The root of the stored accounts, computed afresh.
    pub state_root: Hash,
    /// How many accounts exist.
    pub accounts: u64,
    /// The sum of their balances.
    pub supply: u128,
    /// A hash of each column that follows the best chain, by name.
    pub columns: Vec<(&'static str, Hash)>,
}

/// Sums over the committed accounts, computed afresh.
#[derive(Default)]
pub(crate) struct AccountTotals {
    pub(crate) accumulator: Accumulator,
    pub(crate) count: u64,
    /// The sum of the balances.
    pub(crate) supply: u128,
}

impl View {
    /// Reads every record, so that damage in any file shows.
    pub fn audit(&self) -> Result<Audit, StoreError> {
        for column in [Column::Meta, Column::Blocks, Column::Bodies, Column::Invalid] {
            self.scan(column, Scan::All, &mut |_, _| Ok(true))?;
        }
        let totals = self.account_totals()?;
        let mut columns = Vec::new();
        for column in [Column::Best, Column::Undo, Column::Transactions, Column::History] {
            columns.push((column.name(), self.hash_of_rows(column)?));
        }
        Ok(Audit {
            state_root: totals.accumulator.root(),
            accounts: totals.count,
            supply: totals.supply,
            columns,
        })
    }

    pub(crate) fn account_totals(&self) -> Result<AccountTotals, StoreError> {
        let mut totals = AccountTotals::default();
        let mut batch = Vec::new();
        self.for_each_account(|address, account| {
            totals.count += 1;
            totals.supply += u128::from(account.balance);
            batch.push(Change { address, before: Account::default(), after: account });
            if batch.len() == BATCH_ACCOUNTS {
                totals.accumulator.apply(&batch);
                batch.clear();
            }
        })?;
        totals.accumulator.apply(&batch);
        Ok(totals)
    }

    fn hash_of_rows(&self, column: Column) -> Result<Hash, StoreError> {
        let mut hash = Hash::ZERO;
        self.scan(column, Scan::All, &mut |key, value| {
            if !self.is_pruned_row(column, key, value) {
                hash = Hash::tagged("zpu/audit/", &[&hash.0, key, value]);
            }
            Ok(true)
        })?;
        Ok(hash)
    }
}
