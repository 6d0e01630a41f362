//! Server-sent events.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Extension,
    body::{Body, Bytes},
    extract::State,
    response::IntoResponse,
};
use futures::{StreamExt, stream};
use serde::Deserialize;
use tokio::{
    sync::{OwnedSemaphorePermit, broadcast},
    time::timeout,
};
use utoipa::IntoParams;
use zpu_api::Event;

use super::{
    api::Api,
    error::{ApiError, Errors},
    extract::Options,
    feed::{Feed, Subscription},
    frames::{Frame, Kind, Kinds},
    summary,
};
use crate::chain::{ChainReader, Notice};

/// A stream that has been quiet for this long sends a comment, so that nothing on the way closes it.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct EventOptions {
    /// The names of the events that are wanted, with commas between them; all by default.
    only: Option<String>,
}

/// Where one stream's events come from.
enum Source {
    /// Each one at once, from the chain.
    Own(ChainReader, broadcast::Receiver<Notice>),
    /// In the explorer's batches.
    Shared(Subscription),
}

struct Stream {
    source: Source,
    wanted: Kinds,
    _place: OwnedSemaphorePermit,
}

/// Tips, reorganisations and transactions as they happen
///
/// The stream starts with the present tip. It ends if the client falls 4,096 events behind, so
/// that none is ever missed unnoticed. The explorer's listener sends at most 8 transactions in each
/// quarter of a second, and leaves out the others.
#[utoipa::path(
    get, path = "/v1/events", tag = "node", params(EventOptions),
    responses((status = 200, description = "The events", body = Event, content_type = "text/event-stream"), Errors),
)]
pub(super) async fn events(
    State(api): State<Arc<Api>>,
    feed: Option<Extension<Feed>>,
    Options(options): Options<EventOptions>,
) -> Result<impl IntoResponse, ApiError> {
    let wanted = Kinds::parse(options.only.as_deref())?;
    let place = api.limits.streams.clone().try_acquire_owned();
    let _place = place.map_err(|_| ApiError::too_many("too many event streams are open"))?;
    let chain = &api.chain;
    // Before the snapshot, so that no tip falls between the two.
    let source = match feed {
        Some(Extension(feed)) => Source::Shared(feed.subscribe()),
        None => Source::Own(chain.clone(), chain.notices()),
    };
    let snapshot = chain.snapshot();
    let tip = Event::Tip(summary::of_stored(chain, &snapshot, snapshot.tip())?);
    let first = wanted.contains(Kind::Tip).then(|| Frame::new(Kind::Tip, &tip).text);
    let later = stream::unfold(Stream { source, wanted, _place }, |mut stream| async move {
        let text = match timeout(KEEP_ALIVE, stream.next_text()).await {
            Ok(text) => text?,
            Err(_) => Bytes::from_static(b":\n\n"),
        };
        Some((text, stream))
    });
    let body = Body::from_stream(stream::iter(first).chain(later).map(Ok::<_, Infallible>));
    // Without the second header, nginx would hold events back until its buffer is full.
    Ok(([("content-type", "text/event-stream"), ("x-accel-buffering", "no")], body))
}

impl Stream {
    /// `None` once the client has fallen too far behind.
    async fn next_text(&mut self) -> Option<Bytes> {
        match &mut self.source {
            Source::Shared(subscription) => subscription.next(&self.wanted).await,
            Source::Own(chain, notices) => loop {
                let notice = notices.recv().await.ok()?;
                if self.wanted.contains(Kind::of(&notice)) {
                    return Some(Frame::of_notice(chain, notice).text);
                }
            },
        }
    }
}
