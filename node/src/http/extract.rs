//! Reads a request's path, query and body, and fails in the API's one shape of error.

use std::{fmt::Display, time::Duration};

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
};
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use zpu_api::ErrorCode;

use super::error::ApiError;

/// How long a connection may idle, a request's headers or its body take to arrive, or a reply go
/// unread. Event streams write twice as often.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// A route's one path parameter.
pub(super) struct Segment<T>(pub(super) T);
/// A route's query.
pub(super) struct Options<T>(pub(super) T);
/// A route's JSON body.
pub(super) struct Body<T>(pub(super) T);

impl<S: Sync + Send, T: std::str::FromStr<Err: Display>> FromRequestParts<S> for Segment<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let text = axum::extract::Path::<String>::from_request_parts(parts, state).await;
        text.map_err(ApiError::bad_request)?.parse().map(Self).map_err(ApiError::bad_request)
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Options<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|rejection| ApiError::bad_request(rejection.body_text()))
    }
}

impl<S: Sync + Send, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let Ok(read) = timeout(PATIENCE, Json::from_request(request, state)).await else {
            let message = format!("the body did not arrive within {} s", PATIENCE.as_secs());
            return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, ErrorCode::BadRequest, message));
        };
        read.map(|json| Self(json.0)).map_err(|rejection| {
            let status = match rejection.status() {
                StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
                other => other,
            };
            ApiError::new(status, ErrorCode::BadRequest, rejection.body_text())
        })
    }
}

/// A page's size: `default` unless given, and refused above `most`.
pub(super) fn page_size(
    given: Option<usize>,
    default: usize,
    most: usize,
) -> Result<usize, ApiError> {
    let size = given.unwrap_or(default);
    if !(1..=most).contains(&size) {
        return Err(ApiError::bad_request(format!("`limit` must be from 1 to {most}")));
    }
    Ok(size)
}
