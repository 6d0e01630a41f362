//! The supply, series over time, miners' shares and the largest accounts.

use std::sync::Arc;

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use zpu_api::{
    AccountShare, Coverage, LargestAccounts, MinerShare, MinerShares, Period, RuleChange, Series,
    SeriesPoint, Stats,
};
use zpu_consensus::Params;
use zpu_storage::{
    StoreError,
    statistics::{self, Figures, Point},
};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Options, page_size},
    statistics_csv,
};
use crate::services::LISTED;

const DEFAULT_LISTED: usize = 20;

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PeriodOption {
    /// `day` by default.
    #[param(inline)]
    period: Option<Period>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct LimitOption {
    /// How many to list, up to 100; 20 by default.
    #[param(minimum = 1, maximum = 100)]
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct FormatOption {
    /// `json` by default. In `csv`, amounts are in ZPU.
    #[param(inline)]
    format: Option<Format>,
}

/// The supply, the number of accounts, and the next halving and upgrade
#[utoipa::path(get, path = "/v1/stats", tag = "statistics", responses((status = 200, description = "The figures", body = Stats), Errors))]
pub(super) async fn stats(State(api): State<Arc<Api>>) -> Reply<Stats> {
    let figures = api.statistics.figures().await;
    api.reply(move |api| {
        let params = api.chain.params();
        let height = figures.view().tip().height();
        let change_at = |height| RuleChange {
            height,
            reward: params.reward(height),
            block_time_s: f64::from(params.rules(height).block_time_ms) / 1e3,
        };
        let RuleChange { reward, block_time_s, .. } = change_at(height + 1);
        Ok(Stats {
            height,
            supply: params.supply(height),
            accounts: figures.richest().map(|richest| richest.accounts),
            reward,
            block_time_s,
            next_halving: params.next_halving(height + 1).map(change_at),
            next_upgrade: params.next_upgrade(height).map(change_at),
            coverage: coverage(&figures)?,
        })
    })
    .await
}

/// The network's rate, difficulty, block time, payments, fees and supply over a period
#[utoipa::path(
    get, path = "/v1/stats/series", tag = "statistics", params(PeriodOption, FormatOption),
    responses((status = 200, description = "A point for each step", content((Series = "application/json"), (String = "text/csv"))), Errors),
)]
pub(super) async fn series(
    State(api): State<Arc<Api>>,
    Options(PeriodOption { period }): Options<PeriodOption>,
    Options(FormatOption { format }): Options<FormatOption>,
) -> Result<Response, ApiError> {
    let period = period.unwrap_or_default();
    let figures = api.statistics.figures().await;
    let build = move |api: &Api| {
        let (step_ms, points) = figures.series(stored(period))?;
        let points = points.iter().map(|point| describe(api.chain.params(), point)).collect();
        Ok(Series { period, step_ms, points, coverage: coverage(&figures)? })
    };
    let reply = api.reply(build).await?;
    Ok(match format.unwrap_or_default() {
        Format::Json => reply.into_response(),
        Format::Csv => statistics_csv::series(&reply.0),
    })
}

/// Who mined the blocks of a period
#[utoipa::path(
    get, path = "/v1/stats/miners", tag = "statistics", params(PeriodOption, LimitOption, FormatOption),
    responses((status = 200, description = "The miners with the most blocks", content((MinerShares = "application/json"), (String = "text/csv"))), Errors),
)]
pub(super) async fn miners(
    State(api): State<Arc<Api>>,
    Options(PeriodOption { period }): Options<PeriodOption>,
    Options(LimitOption { limit }): Options<LimitOption>,
    Options(FormatOption { format }): Options<FormatOption>,
) -> Result<Response, ApiError> {
    let period = period.unwrap_or_default();
    let limit = page_size(limit, DEFAULT_LISTED, LISTED)?;
    let figures = api.statistics.figures().await;
    let build = move |_: &Api| {
        let counted = figures.miners(stored(period));
        let total = counted.map_or(0, |counted| counted.blocks);
        let leaders = counted.into_iter().flat_map(|counted| &counted.leaders).take(limit);
        let share = |&(address, blocks)| MinerShare {
            address,
            blocks,
            share: blocks as f64 / total as f64,
            majority: 2 * blocks > total,
        };
        let listed: Vec<MinerShare> = leaders.map(share).collect();
        Ok(MinerShares {
            period,
            start_ms: counted.map(|counted| counted.start_ms),
            blocks: total,
            other_blocks: total.saturating_sub(listed.iter().map(|miner| miner.blocks).sum()),
            miners: listed,
            coverage: coverage(&figures)?,
        })
    };
    let reply = api.reply(build).await?;
    Ok(match format.unwrap_or_default() {
        Format::Json => reply.into_response(),
        Format::Csv => statistics_csv::miners(&reply.0),
    })
}

/// The largest accounts, and how many there are
#[utoipa::path(
    get, path = "/v1/stats/accounts", tag = "statistics", operation_id = "largest_accounts", params(LimitOption, FormatOption),
    responses((status = 200, description = "The largest first", content((LargestAccounts = "application/json"), (String = "text/csv"))), Errors),
)]
pub(super) async fn accounts(
    State(api): State<Arc<Api>>,
    Options(LimitOption { limit }): Options<LimitOption>,
    Options(FormatOption { format }): Options<FormatOption>,
) -> Result<Response, ApiError> {
    let limit = page_size(limit, DEFAULT_LISTED, LISTED)?;
    let figures = api.statistics.figures().await;
    let build = move |api: &Api| {
        let height = figures.view().tip().height();
        let supply = api.chain.params().supply(height);
        let richest = figures.richest();
        let largest = richest.into_iter().flat_map(|richest| &richest.largest).take(limit);
        let share = |&(address, balance): &(_, u64)| AccountShare {
            address,
            balance,
            share: balance as f64 / supply as f64,
        };
        Ok(LargestAccounts {
            height,
            supply,
            accounts: richest.map(|richest| richest.accounts),
            largest: largest.map(share).collect(),
            coverage: coverage(&figures)?,
        })
    };
    let reply = api.reply(build).await?;
    Ok(match format.unwrap_or_default() {
        Format::Json => reply.into_response(),
        Format::Csv => statistics_csv::accounts(&reply.0),
    })
}

fn stored(period: Period) -> statistics::Period {
    match period {
        Period::Hour => statistics::Period::Hour,
        Period::Day => statistics::Period::Day,
        Period::Week => statistics::Period::Week,
        Period::Month => statistics::Period::Month,
        Period::All => statistics::Period::All,
    }
}

fn describe(params: &Params, point: &Point) -> SeriesPoint {
    // Block 1 has no block time, because genesis may be stamped long before it.
    let has_first_block = point.blocks > 0 && point.blocks == point.height;
    let gaps = point.blocks - u64::from(has_first_block);
    let difficulty = (point.blocks > 0).then(|| point.work as f64 / point.blocks as f64);
    let block_time_s = (gaps > 0).then(|| point.gaps_ms as f64 / 1e3 / gaps as f64);
    SeriesPoint {
        start_ms: point.start_ms,
        blocks: point.blocks,
        height: point.height,
        work: point.work,
        attempts_per_s: difficulty.zip(block_time_s).map(|(attempts, seconds)| attempts / seconds),
        difficulty,
        block_time_s,
        payments: point.payments.map(|(count, _)| count),
        fees: point.payments.map(|(_, fees)| fees.to_string()),
        supply: params.supply(point.height),
    }
}

fn coverage(figures: &Figures) -> Result<Coverage, StoreError> {
    let view = figures.view();
    let tip = view.tip().height();
    let to_height = figures.counted_height();
    let payments_from_height = figures.payments_from();
    let mut payments_from_ms = None;
    if payments_from_height <= tip {
        payments_from_ms = Some(view.best_entry(payments_from_height)?.header.timestamp_ms);
    }
    Ok(Coverage {
        building: !figures.is_complete(),
        progress: if to_height >= tip { 1.0 } else { to_height as f64 / tip as f64 },
        to_height,
        payments_from_height,
        payments_from_ms,
    })
}
