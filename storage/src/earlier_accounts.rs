//! The accounts as they were at an earlier height, from which a snapshot is made.
//!
//! They are the present accounts, but for those that a later block has touched, whose old values
//! are in the undo records. Those may be too many for memory, so the addresses are taken in
//! *passes*, each over one range of them.

use std::collections::BTreeMap;

use zpu_consensus::{Account, Address};

use crate::{StoreError, View, backend::Scan, schema::Column};

/// The old values that one pass holds, about 40 MB.
const MAX_CHANGED: usize = 1 << 19;

/// A range of addresses.
struct Pass {
    /// The old value of each account in it that has changed.
    changed: BTreeMap<Address, Account>,
    /// The first address after it, unless it is the last pass.
    end: Option<Address>,
}

impl View {
    /// Visits in ascending order the accounts as the best chain's block at `height` left them. The
    /// blocks after it must not be pruned.
    pub fn accounts_at(
        &self,
        height: u64,
        mut visit: impl FnMut(Address, Account) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.in_passes(height, MAX_CHANGED, &mut visit)
    }

    fn in_passes(
        &self,
        height: u64,
        max_changed: usize,
        visit: &mut dyn FnMut(Address, Account) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut visit = |address, account: Account| {
            if account.exists() { visit(address, account) } else { Ok(()) }
        };
        let mut next = Some(Address::default());
        while let Some(start) = next {
            let Pass { mut changed, end } = self.pass_from(start, height, max_changed)?;
            next = end;
            self.scan(Column::Accounts, Scan::UpFrom(&start.0), &mut |key, value| {
                let address = Column::Accounts.decode(key)?;
                if end.is_some_and(|end| address >= end) {
                    return Ok(false);
                }
                // These have been deleted since, so the scan does not meet them.
                while let Some(deleted) = changed.first_entry()
                    && *deleted.key() < address
                {
                    let (deleted_address, account) = deleted.remove_entry();
                    visit(deleted_address, account)?;
                }
                let account = match changed.remove(&address) {
                    Some(account) => account,
                    None => Column::Accounts.decode(value)?,
                };
                visit(address, account)?;
                Ok(true)
            })?;
            for (address, account) in changed {
                visit(address, account)?;
            }
        }
        Ok(())
    }

    /// The longest pass from `start` in which at most `max_changed` accounts have changed since
    /// `height`.
    fn pass_from(
        &self,
        start: Address,
        height: u64,
        max_changed: usize,
    ) -> Result<Pass, StoreError> {
        let mut changed = BTreeMap::new();
        let mut end = None;
        for later in height + 1..=self.tip.height() {
            for (address, before) in self.undo_record(later)? {
                if address >= start && end.is_none_or(|end| address < end) {
                    changed.entry(address).or_insert(before);
                }
                if changed.len() > max_changed {
                    end = changed.pop_last().map(|(last, _)| last);
                }
            }
        }
        Ok(Pass { changed, end })
    }
}

#[cfg(test)]
mod tests {
    use zpu_consensus::{Change, Changes, Draft, Entry, Terms, Transaction};

    use super::*;
    use crate::{Durability, MemoryDisk, Store};

    #[test]
    fn any_number_of_passes_gives_the_accounts_of_each_height() {
        let params = zpu_genesis::builtin("dev").unwrap();
        let store = Store::in_memory(&MemoryDisk::default(), &params).unwrap();
        let mut states = Vec::new();
        let at = |view: &View, height, most| {
            let mut all = Vec::new();
            view.in_passes(height, most, &mut |address, account| {
                all.push(Change { address, before: Account::default(), after: account });
                Ok(())
            })
            .map(|()| all)
        };
        for nonce in 0..12u8 {
            let mut edit = store.edit().unwrap();
            states.push(at(&edit, nonce.into(), 1).unwrap());
            let to = Address([nonce % 5 * 60; 32]);
            let miner = Address([nonce * 20 + 1; 32]);
            let paid = [zpu_genesis::dev_key(0).transfer(
                &params.genesis().hash,
                Terms { to, amount: 5, fee: 1, nonce: nonce.into() },
            )];
            let changes = Changes::load(&paid, None, |addresses| edit.accounts(addresses)).unwrap();
            let draft =
                Draft::new(edit.tip(), edit.accumulator().unwrap(), changes, &paid).unwrap();
            let header = draft.pay(&params, miner, Account::default(), 0).unwrap().header;
            let entry = Entry { header, hash: header.hash(), ..*edit.tip() };
            edit.apply(&params, &entry, &paid, &Transaction::ids(&paid)).unwrap().unwrap();
            edit.put(
                Column::Blocks,
                &entry.hash.0,
                &crate::schema::BlockRecord { entry, transactions: 1 },
            );
            store.commit(edit, Durability::Lazy).unwrap();
        }
        for (state, height) in states.iter().zip(0..) {
            for most in [1, 3, 100] {
                assert_eq!(at(&store.view().unwrap(), height, most).as_ref(), Ok(state));
            }
        }
    }
}
