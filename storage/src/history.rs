//! The indexes of the best chain: transactions by id, and each address's history.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Address, Entry, Hash, Transaction};

use crate::{StoreError, View, backend::Scan, schema::Column};

/// A place on the best chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Position {
    /// The block's height.
    pub height: u64,
    /// The transaction's index in the block, or [`Position::REWARD`].
    pub index: u32,
}

impl Position {
    /// The index of a block's reward, which is paid after its transactions.
    pub const REWARD: u32 = u32::MAX;

    pub(crate) fn history_key(self, address: &Address) -> Vec<u8> {
        [&address.0[..], &self.height.to_be_bytes(), &self.index.to_be_bytes()].concat()
    }

    fn from_key_suffix(suffix: &[u8]) -> Option<Self> {
        let (height, index) = suffix.split_first_chunk()?;
        let index = u32::from_be_bytes(index.try_into().ok()?);
        Some(Self { height: u64::from_be_bytes(*height), index })
    }
}

/// Something that changed an address's account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HistoryItem {
    /// It sent or received this.
    Transfer(Transaction),
    /// It mined the block, and earned this many units in reward and fees.
    Reward(u64),
}

/// An item of history, with its place and its block.
type Item = (Position, Entry, HistoryItem);

impl View {
    /// Where a transaction is on the best chain.
    pub fn position(&self, id: &Hash) -> Result<Option<Position>, StoreError> {
        let found: Option<Position> = self.get(Column::Transactions, &id.0)?;
        Ok(found.filter(|found| found.height >= self.earliest_body()))
    }

    /// Up to `limit` items of an address's history, newest first, from `newest` or the tip. They
    /// end at [`View::earliest_body`].
    pub fn history(
        &self,
        address: &Address,
        newest: Option<Position>,
        limit: usize,
    ) -> Result<Vec<Item>, StoreError> {
        let newest = newest.unwrap_or(Position { height: u64::MAX, index: Position::REWARD });
        let start = newest.history_key(address);
        self.history_while(address, Scan::DownFrom(&start), |items, _| items.len() < limit)
    }

    /// An address's history from the block at `height` on, oldest first. It ends with the block in
    /// which it reaches `limit` items.
    pub fn history_from(
        &self,
        address: &Address,
        height: u64,
        limit: usize,
    ) -> Result<Vec<Item>, StoreError> {
        let start = Position { height, index: 0 }.history_key(address);
        self.history_while(address, Scan::UpFrom(&start), |items, next| {
            let is_same_block = items.last().is_some_and(|(last, ..)| last.height == next.height);
            items.len() < limit || is_same_block
        })
    }

    /// The position that is `steps` items newer than `start` in an address's history. With fewer
    /// newer items it is that of the newest, and with none there is none.
    pub fn position_above(
        &self,
        address: &Address,
        start: Position,
        steps: usize,
    ) -> Result<Option<Position>, StoreError> {
        let earliest = Position { height: self.earliest_body(), index: 0 }.history_key(address);
        let start = start.history_key(address);
        let mut reached = None;
        let mut taken = 0;
        let first = if start < earliest { &earliest } else { &start };
        self.scan(Column::History, Scan::UpFrom(first), &mut |key, _| {
            let Some(suffix) = key.strip_prefix(&address.0) else { return Ok(false) };
            if key != start.as_slice() {
                reached = Position::from_key_suffix(suffix);
                taken += 1;
            }
            Ok(taken < steps)
        })?;
        Ok(reached)
    }

    /// Collects items for as long as `wants`, given those so far, asks for the next.
    fn history_while(
        &self,
        address: &Address,
        scan: Scan<'_>,
        wants: impl Fn(&[Item], Position) -> bool,
    ) -> Result<Vec<Item>, StoreError> {
        let damaged = || StoreError::Damaged("the history points at nothing".into());
        let mut items = Vec::new();
        self.scan(Column::History, scan, &mut |key, value| {
            let Some(suffix) = key.strip_prefix(&address.0) else { return Ok(false) };
            let position = Position::from_key_suffix(suffix).ok_or_else(damaged)?;
            if position.height < self.earliest_body() || !wants(&items, position) {
                return Ok(false);
            }
            let entry = self.best_entry(position.height)?;
            let item = if position.index == Position::REWARD {
                HistoryItem::Reward(Column::History.decode(value)?)
            } else {
                let index = position.index as usize;
                let found = self.transactions(&entry, index..index + 1)?.pop();
                HistoryItem::Transfer(found.ok_or_else(damaged)?)
            };
            items.push((position, entry, item));
            Ok(true)
        })?;
        Ok(items)
    }
}
