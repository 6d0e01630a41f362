//! The record of reorganisations, and the stale blocks that it shows.

use std::sync::Arc;

use axum::extract::State;
use prometheus_client::{
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::Reorganisations;
use zpu_consensus::{ChainIndex, Hash};
use zpu_storage::StoreError;

use super::{
    api::{Api, Reply},
    error::Errors,
    extract::{Options, page_size},
};
use crate::chain::ChainReader;

const MAX_RECORDS: usize = 100;
/// Stale blocks are counted over this many heights.
const STALE_WINDOW: u64 = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ListOptions {
    /// How many of the newest to skip.
    offset: Option<usize>,
    /// How many to list, up to 100, which is the default.
    #[param(minimum = 1, maximum = 100)]
    limit: Option<usize>,
}

/// The latest thousand reorganisations
#[utoipa::path(
    get, path = "/v1/reorganisations", tag = "blocks", operation_id = "reorganisations", params(ListOptions),
    responses((status = 200, description = "A page of them", body = Reorganisations), Errors),
)]
pub(super) async fn list(
    State(api): State<Arc<Api>>,
    Options(options): Options<ListOptions>,
) -> Reply<Reorganisations> {
    let limit = page_size(options.limit, MAX_RECORDS, MAX_RECORDS)?;
    api.reply(move |api| Ok(read(&api.chain, options.offset.unwrap_or(0), limit)?)).await
}

pub(super) fn register_metrics(
    registry: &mut Registry,
    chain: &ChainReader,
) -> Result<(), StoreError> {
    let sums = read(chain, 0, 0)?;
    registry.register(
        "reorganisations",
        "Times that blocks left the best chain, over all runs",
        ConstCounter::new(sums.total),
    );
    registry.register(
        "reorganisation_deepest_blocks",
        "The most blocks that one of the latest thousand reverted",
        ConstGauge::new(sums.deepest as f64),
    );
    registry.register(
        "stale_block_ratio",
        "The share of stale blocks over the latest thousand heights",
        ConstGauge::new(sums.stale_rate),
    );
    Ok(())
}

fn read(chain: &ChainReader, offset: usize, limit: usize) -> Result<Reorganisations, StoreError> {
    let stale_window = STALE_WINDOW.min(chain.snapshot().tip().height());
    let stale_blocks = count_stale(chain, stale_window)?;
    let log = chain.reorganisation_log();
    Ok(Reorganisations {
        reorganisations: log.newest_first().skip(offset).take(limit).cloned().collect(),
        total: log.total(),
        kept: log.newest_first().len(),
        deepest: log.deepest(),
        stale_blocks,
        stale_rate: stale_blocks as f64 / (stale_blocks + stale_window).max(1) as f64,
        stale_window,
    })
}

/// A branch that a reorganisation has left.
struct LeftBranch {
    old_height: u64,
    old_tip: Hash,
    blocks_in_window: u64,
}

/// The reverted blocks of the latest `window` heights.
fn count_stale(chain: &ChainReader, window: u64) -> Result<u64, StoreError> {
    let snapshot = chain.snapshot();
    let top = snapshot.tip().height();
    let bottom = top.saturating_sub(window);
    // The log is locked only while it is copied, and not while the database is read.
    let mut branches = Vec::new();
    for record in chain.reorganisation_log().newest_first() {
        let old_height = record.fork_height.saturating_add(record.reverted);
        let blocks_in_window = old_height.min(top).saturating_sub(record.fork_height.max(bottom));
        if blocks_in_window > 0 {
            branches.push(LeftBranch { old_height, old_tip: record.old_tip, blocks_in_window });
        }
    }
    let mut count = 0;
    for LeftBranch { old_height, old_tip, blocks_in_window } in branches {
        let has_returned = snapshot.best_hash(old_height)? == Some(old_tip);
        if !has_returned {
            count += blocks_in_window;
        }
    }
    Ok(count)
}
