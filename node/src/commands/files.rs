//! `import` and `export`, which read and write the best chain as one file.

use std::{
    fs::File,
    io::{BufReader, BufWriter},
    path::Path,
    time::Instant,
};

use anyhow::{Context, anyhow, ensure};
use serde_json::json;
use zpu_consensus::{ChainIndex, Hash};
use zpu_storage::{
    View,
    chain_file::{self, ReadError, Reader},
};
use zpu_support::durable;

use super::{Report, complain, stored::Stored};
use crate::{
    chain::ImportError,
    clock,
    folder::{CatchUp, Folder},
    ledger::ChainError,
    services::Meter,
    settings::Settings,
    stop::Stop,
};

pub(crate) fn import(settings: &Settings, path: &Path, stop: &Stop) -> anyhow::Result<Report> {
    let began = Instant::now();
    let params = settings.params()?;
    let open =
        || anyhow::Ok(Reader::new(BufReader::new(File::open(path)?), &params.genesis().hash)?);
    let mut reader = open().with_context(|| format!("cannot import {}", path.display()))?;
    let folder = Folder::new(settings, &settings.data_dir()?, &params);
    let _lock = folder.lock()?;
    let chain = folder.open_with_pins(params, settings, stop)?;

    let mut meter = Meter::new("importing", chain.snapshot().tip().height());
    let result =
        chain.import(|| reader.next_block(), clock::unix_ms(), |height| meter.report(height, None));
    let closed = chain.close();
    let refused = match result {
        Ok(()) => None,
        Err(
            ImportError::Source(height, ReadError::Block(error))
            | ImportError::Block(height, ChainError::Rule(error)),
        ) => Some((height, error)),
        Err(ImportError::Source(height, error)) => {
            return Err(anyhow!("cannot read block {height}: {error}"));
        }
        Err(ImportError::Block(_, error)) => return Err(folder.explain(error)),
    };
    closed.map_err(|error| folder.explain(error))?;
    let Some((height, error)) = refused else {
        folder.save_catch_up(CatchUp::Done);
        return Ok(Report::of_tip("imported", chain.snapshot().tip(), began));
    };
    let message = format!("block {height} is refused with {}: {error}", error.code());
    complain(format_args!("{message}. The blocks before it are kept"));
    let report = Report::of_tip("imported in part", chain.snapshot().tip(), began);
    let error = json!({ "height": height, "code": error.code(), "message": message });
    Ok(Report { passed: false, ..report.with("error", error) })
}

/// Which earlier export of the same chain a new one may take the place of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replace {
    /// One whose blocks the new one has too.
    IfNothingIsLost,
    Any,
}

pub(crate) fn export(
    settings: &Settings,
    path: &Path,
    replace: Replace,
    stop: &Stop,
) -> anyhow::Result<Report> {
    let began = Instant::now();
    let Stored { params, folder, view, .. } = &Stored::open(settings)?;
    ensure!(
        view.earliest_body() == 0,
        "this node has no bodies below block {}, as it is pruned or is still verifying a snapshot: export from an archive node",
        view.earliest_body()
    );
    check_replaceable(path, &params.genesis().hash, view, replace)?;
    let write = || {
        let mut file = BufWriter::new(durable::readable_draft(path)?);
        chain_file::write_start(&mut file, &params.genesis().hash)?;
        let mut meter = Meter::new("exporting", 0);
        for height in 1..=view.tip().height() {
            stop.check()?;
            let block = view.best_entry(height).and_then(|entry| view.block(&entry));
            chain_file::write_block(&mut file, &block.map_err(|error| folder.explain(error))?)?;
            meter.report(height, Some(view.tip().height()));
        }
        let file = file.into_inner().map_err(|error| error.into_error())?;
        anyhow::Ok(durable::install(file, path)?)
    };
    write().with_context(|| format!("cannot export to {}", path.display()))?;
    Ok(Report::of_tip(&format!("exported to {}", path.display()), view.tip(), began))
}

/// Only an earlier export may be replaced, and no other file.
fn check_replaceable(
    path: &Path,
    genesis: &Hash,
    view: &View,
    replace: Replace,
) -> anyhow::Result<()> {
    let name = path.display();
    let Ok(metadata) = path.metadata() else { return Ok(()) };
    ensure!(metadata.is_file(), "{name} exists and is not a file: choose another name");
    if metadata.len() == 0 {
        return Ok(());
    }
    let existing = File::open(path).with_context(|| format!("{name} exists and cannot be read"))?;
    let mut reader = Reader::new(BufReader::new(existing), genesis).map_err(|_| {
        anyhow!("{name} exists and is not a chain file of this chain: choose another name")
    })?;
    if replace == Replace::Any {
        return Ok(());
    }
    const NEXT_STEP: &str = "Choose another name, or replace it with --force";
    let mut blocks = 0;
    let mut first_other = None;
    while let Some(block) = reader.next_block().map_err(|error| {
        anyhow!("{name} cannot be read after block {blocks}: {error}. {NEXT_STEP}")
    })? {
        blocks += 1;
        if first_other.is_none() && view.best_hash(blocks)? != Some(block.header.hash()) {
            first_other = Some(blocks);
        }
    }
    let height = view.tip().height();
    ensure!(
        blocks <= height,
        "{name} has {blocks} blocks, and this chain only {height}: check --data-dir, or replace it with --force"
    );
    match first_other {
        Some(first) => Err(anyhow!(
            "{name} has blocks {first} to {blocks} of a branch that this chain has left, and may be \
             their only copy. {NEXT_STEP}"
        )),
        None => Ok(()),
    }
}
