//! Looking for new payments once the Bloom filters have outgrown the cache.
//!
//! The filters of 50 million payments, each to a new account, are twice the cache. This keeps that
//! ratio with a smaller database and a smaller cache.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use zpu_consensus::{Address, Hash, Params, Transaction};
use zpu_storage::{Durability, Resources, Store};
use zpu_testnet::{ChainBuilder, easy_params};

use crate::{
    payments::FULL,
    results::{Target, compare},
};

const BLOCKS: usize = 200;
/// Ten bits for each payment.
const FILTER_BYTES: usize = BLOCKS * FULL * 10 / 8;
const LOOKUPS: u32 = 50_000;

/// The payments are unsigned and all between two accounts, so that only their index is large.
fn fill(folder: &Path, params: &Params) -> Result<()> {
    let store = Store::open(folder, params)?;
    let mut builder = ChainBuilder::new(params);
    for _ in 0..BLOCKS {
        let first = builder.payment(0, Address([7; 32]), 1);
        let nonces = first.nonce..first.nonce + FULL as u64;
        let payments: Vec<_> = nonces.map(|nonce| Transaction { nonce, ..first.clone() }).collect();
        builder.push(payments.clone());
        let mut edit = store.edit()?;
        edit.store_body(*builder.tip(), &payments);
        edit.apply(params, builder.tip(), &payments, &Transaction::ids(&payments))??;
        store.commit(edit, Durability::Lazy)?;
    }
    Ok(store.close()?)
}

fn lookups_per_second(folder: &Path, params: &Params, resources: Resources) -> Result<f64> {
    let store = Store::open_with(folder, params, resources)?;
    let view = store.view()?;
    let ids: Vec<_> =
        (0..LOOKUPS).map(|number| Hash::tagged("absent", &[&number.to_le_bytes()])).collect();
    let began = Instant::now();
    for id in &ids {
        ensure!(view.position(id)?.is_none());
    }
    Ok(f64::from(LOOKUPS) / began.elapsed().as_secs_f64())
}

pub(crate) fn outgrown_cache() -> Result<()> {
    let folder = tempfile::TempDir::with_prefix("zpu-bench-")?;
    let params = easy_params();
    fill(folder.path(), &params)?;
    let ample = Resources::default();
    let outgrown = Resources { cache: FILTER_BYTES / 2, ..ample };
    let rate = |resources| lookups_per_second(folder.path(), &params, resources);
    let pairs = (0..5).map(|_| Ok((rate(outgrown)?, rate(ample)?))).collect::<Result<Vec<_>>>()?;
    compare(
        "absent payments with filters of twice the cache, against filters that fit",
        "lookups/s",
        &pairs,
        Target::AtLeast(0.25),
    );
    Ok(())
}
