//! The routes that only `regtest` has.

use std::sync::Arc;

use axum::extract::State;
use tokio::sync::Mutex;
use zpu_api::{RegtestMine, RegtestReorg, RegtestTip};
use zpu_consensus::Address;

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::Body,
};
use crate::ledger::ChainError;

const MAX_BLOCKS: u64 = 10_000;

/// One order at a time, so that each reply is of its own blocks.
static TURN: Mutex<()> = Mutex::const_new(());

/// Mine blocks now, with everything pending
#[utoipa::path(post, path = "/v1/regtest/mine", tag = "regtest", request_body = RegtestMine, responses((status = 200, description = "The new tip", body = RegtestTip), Errors))]
pub(super) async fn mine(
    State(api): State<Arc<Api>>,
    Body(order): Body<RegtestMine>,
) -> Reply<RegtestTip> {
    if !(1..=MAX_BLOCKS).contains(&order.blocks) {
        return Err(ApiError::bad_request(format!("`blocks` must be from 1 to {MAX_BLOCKS}")));
    }
    if order.address == Some(Address::default()) {
        return Err(ApiError::bad_request("the all-zero address can never spend"));
    }
    let turn = TURN.lock().await;
    api.reply(move |api| {
        let _turn = turn;
        tip_after(api, api.work.mine_now(order.blocks, order.address.unwrap_or(payee(api))))
    })
    .await
}

/// Replace the latest blocks with a longer, empty branch
#[utoipa::path(post, path = "/v1/regtest/reorg", tag = "regtest", request_body = RegtestReorg, responses((status = 200, description = "The new tip", body = RegtestTip), Errors))]
pub(super) async fn reorg(
    State(api): State<Arc<Api>>,
    Body(order): Body<RegtestReorg>,
) -> Reply<RegtestTip> {
    let turn = TURN.lock().await;
    api.reply(move |api| {
        let _turn = turn;
        let snapshot = api.chain.snapshot();
        let held = snapshot.tip().height() - snapshot.earliest_body().saturating_sub(1);
        if !(1..=held.min(MAX_BLOCKS)).contains(&order.depth) {
            return Err(ApiError::bad_request(format!(
                "`depth` must be from 1 to {MAX_BLOCKS}, and the node holds {held} blocks after genesis"
            )));
        }
        tip_after(api, api.work.replace_blocks(order.depth, payee(api)))
    })
    .await
}

fn payee(api: &Api) -> Address {
    api.coinbase.unwrap_or_else(|| zpu_genesis::dev_key(0).address())
}

fn tip_after(api: &Api, outcome: Result<(), ChainError>) -> Result<RegtestTip, ApiError> {
    outcome?;
    let tip = *api.chain.snapshot().tip();
    Ok(RegtestTip { height: tip.height(), best_hash: tip.hash })
}
