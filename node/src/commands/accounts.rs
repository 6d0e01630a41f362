//! `accounts export`, whose file `genesis new --allocations` reads.

use std::{
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, ensure};
use zpu_consensus::amount;
use zpu_storage::{StoreError, View};
use zpu_support::durable;
use zpu_wallet::sheet::MAX_BALANCES;

use super::{Report, stored::Stored};
use crate::{settings::Settings, stop::Stop};

#[derive(clap::Subcommand)]
pub(crate) enum Accounts {
    /// Write every balance as CSV, with the columns address and amount in ZPU; works while the node runs
    Export {
        /// The CSV file
        file: PathBuf,
        /// The balances after this block of the best chain [default: the tip]
        #[arg(long)]
        height: Option<u64>,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
}

/// What a file of balances holds.
#[derive(Default)]
struct Totals {
    accounts: usize,
    supply: u128,
}

impl Accounts {
    pub(crate) fn run(self, settings: &Settings, stop: &Stop) -> anyhow::Result<Report> {
        let began = Instant::now();
        let Self::Export { file, height, force } = self;
        let name = file.display();
        let Stored { folder, view, .. } = &Stored::open(settings)?;
        let tip = view.tip().height();
        let height = height.unwrap_or(tip);
        ensure!(height <= tip, "there is no block {height}: the tip is at height {tip}");
        let lowest = view.earliest_body().saturating_sub(1);
        ensure!(
            height >= lowest,
            "this node has the balances only from height {lowest} on, as it is pruned or is still \
             verifying a snapshot: export from an archive node"
        );
        if let Ok(metadata) = file.metadata() {
            ensure!(metadata.is_file(), "{name} exists and is not a file: choose another name");
            let is_free = force || metadata.len() == 0;
            ensure!(is_free, "{name} exists: choose another name, or replace it with --force");
        }

        let block = view.best_entry(height).map_err(|error| folder.explain(error))?;
        let Totals { accounts, supply } = write_balances(view, height, &file, stop)
            .with_context(|| format!("cannot export to {name}"))?;
        if accounts > MAX_BALANCES {
            tracing::warn!(
                "`genesis new` takes {MAX_BALANCES} balances at most: delete the smallest first"
            );
        }
        let report = Report::of_tip(&format!("wrote {accounts} balances to {name}"), &block, began);
        Ok(report.with("accounts", accounts).with("supply", supply.to_string()))
    }
}

/// An account that has only a nonce is left out, as a new chain has no use for it.
fn write_balances(view: &View, height: u64, path: &Path, stop: &Stop) -> anyhow::Result<Totals> {
    let mut draft = BufWriter::new(durable::readable_draft(path)?);
    writeln!(draft, "address,amount")?;
    let mut totals = Totals::default();
    let mut failure = None;
    let visited = view.accounts_at(height, |address, account| {
        if account.balance == 0 {
            return Ok(());
        }
        totals.accounts += 1;
        totals.supply += u128::from(account.balance);
        let mut write = || {
            stop.check()?;
            anyhow::Ok(writeln!(draft, "{address},{}", amount::format(account.balance))?)
        };
        failure = write().err();
        // Only an error ends the visit. The one in `failure` is reported in place of this.
        if failure.is_some() { Err(StoreError::Io(String::new())) } else { Ok(()) }
    });
    if let Some(failure) = failure {
        return Err(failure);
    }
    visited?;
    durable::install(draft.into_inner().map_err(|error| error.into_error())?, path)?;
    Ok(totals)
}
