//! Errors in the API's one shape, and extractors that fail in it.

use std::fmt::Display;

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use serde::de::DeserializeOwned;
use zpu_api::{ErrorCode, ErrorDetail, ErrorReply};
use zpu_consensus::RuleError;
use zpu_storage::StoreError;

use crate::{Refusal, chain::Chain, ledger::ChainError};

pub(super) struct ApiError {
    pub(super) status: StatusCode,
    pub(super) detail: ErrorDetail,
    store: Option<Box<StoreError>>,
}

/// The errors that any route may give, for the OpenAPI document.
#[derive(utoipa::IntoResponses)]
#[expect(dead_code, reason = "only described, never made")]
pub(super) enum Errors {
    /// The request is refused.
    #[response(status = "4XX")]
    Refused(ErrorReply),
    /// The node is not ready, or its database has failed.
    #[response(status = "5XX")]
    Unavailable(ErrorReply),
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: ErrorCode, message: impl Display) -> Self {
        Self { status, detail: ErrorDetail::new(code, message.to_string()), store: None }
    }

    pub(super) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, ErrorCode::BadRequest, message)
    }

    pub(super) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, ErrorCode::NotFound, message)
    }

    pub(super) fn pruned(what: impl Display, earliest_body: u64) -> Self {
        let message = format!(
            "{what} is pruned: this node has the blocks from height {earliest_body}. Ask an archive node"
        );
        let mut error = Self::new(StatusCode::GONE, ErrorCode::Pruned, message);
        error.detail.earliest_body = Some(earliest_body);
        error
    }

    pub(super) fn not_synced(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, ErrorCode::NotSynced, message)
    }

    /// A failure of the database stops the node, wherever it is met.
    pub(super) fn report_to(&self, chain: &Chain) {
        if let Some(error) = &self.store {
            chain.ledger.stop_on_failure::<()>(Err((**error).clone())).ok();
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorReply { error: self.detail })).into_response()
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        let reply = Self::new(StatusCode::INTERNAL_SERVER_ERROR, ErrorCode::Internal, &error);
        Self { store: Some(error.into()), ..reply }
    }
}

impl From<RuleError> for ApiError {
    fn from(error: RuleError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error.code().into(), error)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self::new(StatusCode::BAD_REQUEST, refusal.code().into(), refusal)
    }
}

impl From<ChainError> for ApiError {
    fn from(error: ChainError) -> Self {
        match error {
            ChainError::Rule(error) => error.into(),
            ChainError::Store(error) => error.into(),
            ChainError::Stopping => Self::not_synced(error),
        }
    }
}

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
        Json::from_request(request, state).await.map(|json| Self(json.0)).map_err(|rejection| {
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
    let size = Some(given.unwrap_or(default)).filter(|size| (1..=most).contains(size));
    size.ok_or_else(|| ApiError::bad_request(format!("`limit` must be from 1 to {most}")))
}
