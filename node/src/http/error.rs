//! Errors in the API's one shape.

use std::fmt::Display;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use zpu_api::{ErrorCode, ErrorDetail, ErrorReply};
use zpu_consensus::RuleError;
use zpu_storage::StoreError;

use crate::{chain::ChainReader, ledger::ChainError, mempool::Refusal, submitter::PaymentError};

#[derive(Clone)]
pub(super) struct ApiError {
    pub(super) status: StatusCode,
    pub(super) detail: ErrorDetail,
    /// The failure of the database that is behind it, if any.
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

    pub(super) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, ErrorCode::Internal, message)
    }

    pub(super) fn too_many(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, ErrorCode::RateLimited, message)
    }

    pub(super) fn not_synced(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, ErrorCode::NotSynced, message)
    }

    /// A failure of the database stops the node, wherever it is met.
    pub(super) fn report_to(&self, chain: &ChainReader) {
        if let Some(error) = &self.store {
            chain.report_failure(StoreError::clone(error));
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
        let reply = Self::internal(&error);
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

impl From<PaymentError> for ApiError {
    fn from(error: PaymentError) -> Self {
        match error {
            PaymentError::Refused(refusal) => refusal.into(),
            PaymentError::NonceTaken { nonce } => {
                let message = format!("another payment has nonce {nonce}, or needs the same money");
                Self::new(StatusCode::CONFLICT, ErrorCode::NonceTaken, message)
            }
            PaymentError::DiskFull => {
                let message = "the node's disk is full or cannot be written, so the payment is not \
                               taken: try later, or use another node";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, ErrorCode::DiskFull, message)
            }
            PaymentError::Chain(error) => error.into(),
        }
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
