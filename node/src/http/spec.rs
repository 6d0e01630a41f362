//! The spec with which a newcomer joins.

use std::sync::Arc;

use axum::{body::Bytes, extract::State, http::header, response::IntoResponse};
use zpu_consensus::{ChainSpec, Params, SpecError};
use zpu_p2p::PeerAddress;

use super::{api::Api, error::Errors};

/// The node's spec as TOML, with its external addresses first among the bootnodes. They are those
/// that the operator has named, so the route shows no address that was meant to stay private.
pub(crate) fn public_spec(params: &Params, external: &[PeerAddress]) -> Result<Bytes, SpecError> {
    let mut bootnodes: Vec<String> = external.iter().map(ToString::to_string).collect();
    for entry in &params.bootnodes {
        if !entry.parse().is_ok_and(|address| external.contains(&address)) {
            bootnodes.push(entry.clone());
        }
    }
    let params = Params::new(ChainSpec { bootnodes, ..(**params).clone() })?;
    Ok(zpu_genesis::to_toml(&params).into())
}

/// The chain's spec, by which `zpu-node --chain URL` joins
///
/// The node's `--external-address` is among its bootnodes.
#[utoipa::path(
    get, path = "/v1/spec", tag = "node",
    responses((status = 200, description = "The spec, as TOML", body = String, content_type = "application/toml"), Errors),
)]
pub(super) async fn spec(State(api): State<Arc<Api>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/toml")], api.spec.clone())
}
