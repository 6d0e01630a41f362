//! Import with a large state.
//!
//! The state is filled through the real writer, indexes included, with unsigned transactions.
//! Only the blocks that are timed are signed, and those pass every check.

use std::{convert::Infallible, sync::Arc, time::Instant};

use anyhow::{Result, anyhow};
use zpu_consensus::{Block, Branch, VerifiedBlock, prove};
use zpu_node::{Chain, Tuning};
use zpu_pow::Epoch;
use zpu_storage::{Durability, Store};
use zpu_testnet::ChainBuilder;

use crate::{
    payments::{FULL, Payers},
    support::{Target, compare},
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
        let (mut payers, folder) =
            (Payers::new(u32::MAX), tempfile::TempDir::with_prefix("zpu-bench-")?);
        let params = Arc::new(payers.params.clone());
        let chain =
            Chain::open(params.clone(), Store::open(folder.path(), &params)?, Tuning::default())?;
        let (mut builder, mut branch) = (ChainBuilder::new(&params), Branch::genesis(&params));
        let epoch = Epoch::shared(params.pow_profile, params.epoch_seed(&params.genesis().hash));
        let (built, to_write) = std::sync::mpsc::sync_channel(2);
        std::thread::scope(|scope| {
            let writing = scope.spawn(|| {
                to_write
                    .into_iter()
                    .try_for_each(|it| chain.connect(&[it], Durability::Lazy).map(drop))
            });
            for _ in 0..accounts.div_ceil(FULL) {
                let Block { header, transactions } = builder.push(payers.block(false)).clone();
                let proven = prove(&params, &epoch, &[branch.extend(&params, &header, u64::MAX)?])
                    .remove(0)?;
                built.send(VerifiedBlock::new(&params, proven, transactions, |ids| {
                    vec![true; ids.len()]
                })?)?;
            }
            drop(built);
            anyhow::Ok(writing.join().map_err(|_| anyhow!("the writer panicked"))??)
        })?;
        Ok(Self { payers, builder, chain, _folder: folder })
    }

    /// Transactions a second.
    fn import(&mut self) -> Result<f64> {
        let stored = self.builder.blocks().len();
        for _ in 0..TIMED_BLOCKS {
            self.builder.push(self.payers.block(true));
        }
        let (old, new) = self.builder.blocks().split_at(stored);
        let skipped = old.iter().map(|it| Block { header: it.header, transactions: Vec::new() });
        let (mut blocks, began) = (skipped.chain(new.iter().cloned()), Instant::now());
        let imported = self.chain.import(|| Ok::<_, Infallible>(blocks.next()), u64::MAX, drop);
        imported.map_err(|error| anyhow!("{error:?}"))?;
        Ok((TIMED_BLOCKS * FULL) as f64 / began.elapsed().as_secs_f64())
    }
}

pub(crate) fn large_state() -> Result<()> {
    let (mut large, mut small) = (Filled::with(10_000_000)?, Filled::with(1_000_000)?);
    let pairs: Result<Vec<_>> = (0..3).map(|_| Ok((large.import()?, small.import()?))).collect();
    compare(
        "import with 10 million accounts, against 1 million",
        "transactions/s",
        &pairs?,
        Target::AtLeast(0.8),
    );
    Ok(large.chain.close().and(small.chain.close())?)
}
