//! Payments through the API, each on disk before it is acknowledged.

use std::{io::Write, path::Path, time::Instant};

use anyhow::{Result, ensure};
use zpu_api::Client;
use zpu_consensus::Transaction;
use zpu_testnet::Launch;

use crate::{
    payments::Payers,
    results::{Target, median, state},
};

const CLIENTS: usize = 64;
/// Full blocks' worth of payments. Their records outgrow the pool's file several times.
const BLOCKS: usize = 4;
const RUNS: usize = 3;

pub(crate) fn payments() -> Result<()> {
    let mut payers = Payers::new(1024);
    let all: Vec<_> = (0..BLOCKS).flat_map(|_| payers.block()).collect();
    let mut rates = Vec::new();
    let mut syncs_ms = Vec::new();
    for _ in 0..RUNS {
        let launch = Launch::new(&payers.params)?;
        syncs_ms.push(sync_ms(launch.folder())?);
        let mut node = launch.start()?;
        let began = Instant::now();
        send(node.api().url(), &all)?;
        rates.push(all.len() as f64 / began.elapsed().as_secs_f64());
        node.kill()?;
        node.restart()?;
        ensure!(node.api().status()?.mempool == all.len(), "the kill has lost payments");
    }
    let what = format!(
        "payments acknowledged, {CLIENTS} clients, {:.2} ms a sync of the disk",
        median(syncs_ms)
    );
    state(&what, "a second", median(rates), Target::AtLeast(2000.0));
    Ok(())
}

/// Each client waits for one answer before it sends its next payment.
fn send(url: &str, all: &[Transaction]) -> Result<()> {
    let send_share = |first: usize| {
        let client = Client::new(url, None);
        for payment in all.iter().skip(first).step_by(CLIENTS) {
            client.submit_transaction(payment)?;
        }
        anyhow::Ok(())
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> =
            (0..CLIENTS).map(|first| scope.spawn(move || send_share(first))).collect();
        for client in clients {
            client.join().expect("a client panicked")?;
        }
        Ok(())
    })
}

/// The median time to append a payment's bytes to a file in `folder`, and sync it.
fn sync_ms(folder: &Path) -> Result<f64> {
    let mut file = tempfile::tempfile_in(folder)?;
    let mut times = Vec::new();
    for _ in 0..100 {
        let began = Instant::now();
        file.write_all(&[1; Transaction::SIZE])?;
        file.sync_data()?;
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Ok(median(times))
}
