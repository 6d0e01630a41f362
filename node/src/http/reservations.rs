//! Reserving a nonce before signing for it.

use std::sync::Arc;

use axum::extract::State;
use zpu_api::{RESERVATION_SECONDS, Raw, ReservationReceipt};
use zpu_consensus::Transaction;

use super::{
    api::{Api, Reply},
    error::Errors,
    extract::Body,
};

/// Reserve a nonce, and learn whether a payment would be taken
///
/// The body is a trial: the payment, signed with SHA3-256 of `zpu/trial/` and the genesis hash in
/// place of that hash. It is refused as the payment would be with `new=true`, or if another trial has its nonce.
#[utoipa::path(
    post, path = "/v1/reservations", tag = "payments", request_body = Raw,
    responses((status = 200, description = "No other trial gets the nonce for a while", body = ReservationReceipt), Errors),
)]
pub(super) async fn reserve(
    State(api): State<Arc<Api>>,
    Body(body): Body<Raw>,
) -> Reply<ReservationReceipt> {
    let trial = Transaction::decode(&body.raw)?;
    api.reply(move |api| {
        api.submitter.reserve_nonce(trial)?;
        Ok(ReservationReceipt { seconds: RESERVATION_SECONDS })
    })
    .await
}
