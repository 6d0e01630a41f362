//! Import with a large state.
//!
//! The state is filled through the store, indexes included, with unsigned transactions.
//! Only the blocks that are timed are signed, and those pass every check.

use std::{convert::Infallible, sync::Arc, time::Instant};

use anyhow::{Result, anyhow};
use zpu_consensus::{Block, Entry, Transaction};
use zpu_node::{Chain, Tuning};

use zpu_storage::{Durability, Store};
use zpu_testnet::ChainBuilder;

use crate::{
    payments::{FULL, Payers},
    results::{Target, compare},
};

const TIMED_BLOCKS: usize = 20;

struct Filled {
    payers: Payers,
    builder: ChainBuilder,
    chain: Chain,
    _folder: tempfile::TempDir,
}

impl Filled {
    fn with(accounts: usize) -> Result<Self> {
        let mut payers = Payers::new(u32::MAX);
        let folder = tempfile::TempDir::with_prefix("zpu-bench-")?;
        let params = Arc::new(payers.params.clone());
        let store = Store::open(folder.path(), &params)?;
        let mut builder = ChainBuilder::new(&params);
        let (built, to_write) = std::sync::mpsc::sync_channel::<(Entry, Vec<Transaction>)>(2);
        let write_all = || {
            for (entry, transactions) in to_write {
                let mut edit = store.edit()?;
                edit.store_body(entry, &transactions);
                edit.apply(&params, &entry, &transactions, &Transaction::ids(&transactions))??;
                store.commit(edit, Durability::Lazy)?;
            }
            anyhow::Ok(())
        };
        std::thread::scope(|scope| {
            let writing = scope.spawn(write_all);
            for _ in 0..accounts.div_ceil(FULL) {
                let transactions = builder.push(payers.unsigned_block()).transactions.clone();
                built.send((*builder.tip(), transactions))?;
            }
            drop(built);
            writing.join().map_err(|_| anyhow!("the writer panicked"))?
        })?;
        let chain = Chain::open(params, store, Tuning::default())?;
        Ok(Self { payers, builder, chain, _folder: folder })
    }

    /// Transactions a second.
    fn import(&mut self) -> Result<f64> {
        let stored = self.builder.blocks().len();
        for _ in 0..TIMED_BLOCKS {
            self.builder.push(self.payers.block());
        }
        let (old, new) = self.builder.blocks().split_at(stored);
        let skipped = old.iter().map(|it| Block { header: it.header, transactions: Vec::new() });
        let mut blocks = skipped.chain(new.iter().cloned());
        let began = Instant::now();
        let imported = self.chain.import(|| Ok::<_, Infallible>(blocks.next()), u64::MAX, drop);
        imported.map_err(|error| anyhow!("{error:?}"))?;
        Ok((TIMED_BLOCKS * FULL) as f64 / began.elapsed().as_secs_f64())
    }
}

pub(crate) fn large_state() -> Result<()> {
    let mut large = Filled::with(10_000_000)?;
    let mut small = Filled::with(1_000_000)?;
    let pairs: Result<Vec<_>> = (0..3).map(|_| Ok((large.import()?, small.import()?))).collect();
    compare(
        "import with 10 million accounts, against 1 million",
        "transactions/s",
        &pairs?,
        Target::AtLeast(0.8),
    );
    Ok(large.chain.close().and(small.chain.close())?)
}
