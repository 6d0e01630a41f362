//! Server-sent events.

use axum::{
    extract::State,
    http::StatusCode,
    response::sse::{self, KeepAlive, Sse},
};
use futures::{Stream, StreamExt, stream};
use zpu_api::Event;

use super::{Api, ApiError, error::Errors};

pub(super) const MAX_STREAMS: usize = 64;

/// Tips, reorganisations and transactions as they happen
///
/// The stream starts with the present tip. It ends if the client falls 4,096 events behind, so
/// that none is ever missed unnoticed.
#[utoipa::path(
    get, path = "/v1/events", tag = "node",
    responses((status = 200, description = "The events", body = Event, content_type = "text/event-stream"), Errors),
)]
pub(super) async fn events(
    State(api): State<Api>,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, axum::Error>>>, ApiError> {
    let place = api.streams.clone().try_acquire_owned().map_err(|_| {
        ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "rate_limited",
            "too many event streams are open",
        )
    })?;
    let (chain, snapshot) = (&api.node.chain, api.node.chain.snapshot());
    let later = stream::unfold((chain.events(), place), async |(mut events, place)| {
        Some((events.recv().await.ok()?, (events, place)))
    });
    let first = Event::Tip(snapshot.summary(chain.params(), snapshot.tip())?);
    let events = stream::iter([first]).chain(later).map(|event| {
        let name = match event {
            Event::Tip(_) => "tip",
            Event::Reorganisation(_) => "reorganisation",
            Event::Transaction(_) => "transaction",
        };
        sse::Event::default().event(name).json_data(event)
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
