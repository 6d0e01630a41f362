//! Server-sent events.

use std::sync::Arc;

use axum::{
    extract::State,
    http::StatusCode,
    response::{
        IntoResponse,
        sse::{self, KeepAlive, Sse},
    },
};
use futures::{StreamExt, stream};
use zpu_api::{ErrorCode, Event, Reorganised, Transfer};

use super::{
    api::Api,
    error::{ApiError, Errors},
    summary,
};
use crate::chain::{ChainReader, Notice};

/// Tips, reorganisations and transactions as they happen
///
/// The stream starts with the present tip. It ends if the client falls 4,096 events behind, so
/// that none is ever missed unnoticed.
#[utoipa::path(
    get, path = "/v1/events", tag = "node",
    responses((status = 200, description = "The events", body = Event, content_type = "text/event-stream"), Errors),
)]
pub(super) async fn events(State(api): State<Arc<Api>>) -> Result<impl IntoResponse, ApiError> {
    let place = api.limits.streams.clone().try_acquire_owned().map_err(|_| {
        ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            ErrorCode::RateLimited,
            "too many event streams are open",
        )
    })?;
    let chain = api.chain.clone();
    // Before the snapshot, so that no tip falls between the two.
    let notices = chain.notices();
    let snapshot = chain.snapshot();
    let first = Event::Tip(summary::of_stored(&chain, &snapshot, snapshot.tip())?);
    let later = stream::unfold((notices, place), async |(mut notices, place)| {
        Some((notices.recv().await.ok()?, (notices, place)))
    });
    let later = later.map(move |notice| event(&chain, notice));
    let events = stream::iter([first]).chain(later).map(|event| {
        let name = match event {
            Event::Tip(_) => "tip",
            Event::Reorganisation(_) => "reorganisation",
            Event::Transaction(_) => "transaction",
        };
        sse::Event::default().event(name).json_data(event)
    });
    // nginx would hold events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())))
}

fn event(chain: &ChainReader, notice: Notice) -> Event {
    match notice {
        Notice::Tip { tip, transaction_count } => {
            Event::Tip(summary::of_tip(chain, &tip, transaction_count))
        }
        Notice::Reorganisation { old_tip, new_tip, fork_height, reverted } => {
            Event::Reorganisation(Reorganised { old_tip, new_tip, fork_height, reverted })
        }
        Notice::Transaction(added) => Event::Transaction(Transfer::new(added.id(), &added)),
    }
}
