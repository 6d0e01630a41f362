//! A node's best chain and balances, read through its API while the chain moves on.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail};
use zpu_api::{BlockSummary, Client};
use zpu_consensus::{Address, Block, Hash, Transaction};

const PAGE: usize = 100;
/// Each try reads only the accounts that changed during the one before.
const BALANCE_TRIES: usize = 1000;

struct Scanned {
    hash: Hash,
    reward: u64,
    watched: usize,
}

pub(super) struct Scan<'a> {
    api: &'a Client,
    watched: &'a HashSet<Hash>,
    /// The best chain, by height.
    blocks: Vec<Scanned>,
    /// Every address that any block has named, and its balance unless that may have changed.
    balances: HashMap<Address, Option<u64>>,
}

impl<'a> Scan<'a> {
    /// A scan that counts the `watched` transactions, on a chain whose genesis funds `allocated`.
    pub(super) fn new(
        api: &'a Client,
        genesis: Hash,
        allocated: impl Iterator<Item = Address>,
        watched: &'a HashSet<Hash>,
    ) -> Self {
        let blocks = vec![Scanned { hash: genesis, reward: 0, watched: 0 }];
        Self { api, watched, blocks, balances: allocated.map(|it| (it, None)).collect() }
    }

    /// Catches up with the node's tip, and says whether that had moved.
    pub(super) fn follow(&mut self) -> Result<bool> {
        let fresh = self.unscanned()?;
        let Some(lowest) = fresh.last() else { return Ok(false) };
        if (lowest.height as usize) < self.blocks.len() {
            self.blocks.truncate(lowest.height as usize);
            for balance in self.balances.values_mut() {
                *balance = None;
            }
        }
        for summary in fresh.iter().rev() {
            let transactions = match summary.transaction_count {
                0 => Vec::new(),
                _ => Block::decode(&self.api.raw_block(summary.hash)?.raw)?.transactions,
            };
            let named = transactions.iter().flat_map(|it| [it.from, it.to]).chain([summary.miner]);
            self.balances.extend(named.map(|address| (address, None)));
            let ids = Transaction::ids(&transactions);
            let watched = ids.iter().filter(|id| self.watched.contains(id)).count();
            self.blocks.push(Scanned { hash: summary.hash, reward: summary.reward, watched });
        }
        Ok(true)
    }

    /// The blocks from the node's tip down to the first one that is scanned already.
    fn unscanned(&self) -> Result<Vec<BlockSummary>> {
        let mut fresh = Vec::new();
        let mut page = self.api.blocks(None, PAGE)?.blocks.into_iter();
        let mut next = page.next().context("the node lists no blocks")?;
        while self.blocks.get(next.height as usize).is_none_or(|known| known.hash != next.hash) {
            let parent = next.parent;
            let height = next.height.checked_sub(1).context("the node has changed its chain")?;
            fresh.push(next);
            if page.len() == 0 {
                page = self.api.blocks(Some(height), PAGE)?.blocks.into_iter();
            }
            next = match page.next() {
                Some(block) if block.hash == parent => block,
                // The node reorganised between two pages. It still has the branch that it left.
                _ => self.api.block(parent)?.summary,
            };
        }
        Ok(fresh)
    }

    /// The sum of all balances, at a tip which the scan then ends at.
    pub(super) fn sum_of_balances(&mut self) -> Result<u128> {
        for _ in 0..BALANCE_TRIES {
            for (address, balance) in self.balances.iter_mut() {
                if balance.is_none() {
                    *balance = Some(self.api.account(address)?.balance);
                }
            }
            if !self.follow()? {
                return Ok(self.balances.values().flatten().copied().map(u128::from).sum());
            }
        }
        bail!("blocks come too fast to read all balances at one tip")
    }

    pub(super) fn height(&self) -> usize {
        self.blocks.len() - 1
    }

    /// How many of the watched transactions are on the best chain.
    pub(super) fn confirmed(&self) -> usize {
        self.blocks.iter().map(|block| block.watched).sum()
    }

    pub(super) fn rewards(&self) -> u128 {
        self.blocks.iter().map(|block| u128::from(block.reward)).sum()
    }
}
